"""Folders of recordings become rows of segments."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat, wavfile

from saestack.data import read_chunks, read_table
from saestack.errors import ParameterError

SOUND = np.random.default_rng(0).integers(-30000, 30000, (2500, 2)).astype(np.int16)
SIGNAL = SOUND / 2**15


def write(file, number):
    file.parent.mkdir(exist_ok=True)
    if file.suffix == ".wav":
        wavfile.write(file, 8000, SOUND)
    elif file.suffix == ".npy":
        np.save(file, SIGNAL.T if number else SIGNAL)
    elif file.suffix == ".mat":
        names = f"X{number}_FE", f"X{number}_DE", "RPM"
        savemat(file, dict(zip(names, [SIGNAL[:, 1:], SIGNAL[:, 0], 1797], strict=True)))
    else:
        columns = {"t": np.arange(2500) / 8000, "y": SIGNAL[:, 1], "x": SIGNAL[:, 0]}
        pd.DataFrame(columns | {"fault": number, "note": "run"}).to_csv(file, index=False)


@pytest.fixture
def folder(tmp_path, request):
    for number, name in enumerate(["good", "worn"]):
        write(tmp_path / name / f"run{getattr(request, 'param', '.mat')}", number)
    return tmp_path


@pytest.mark.parametrize("folder", [".wav", ".npy", ".mat", ".csv"], indirect=True)
def test_every_format_gives_the_same_segments_which_never_overlap(folder):
    table = read_table(folder)
    assert table.signal_shape == (1024, 2)
    assert table.labels["label"].tolist() == ["good", "good", "worn", "worn"]
    assert table.frame["recording_id"].str[:8].tolist() == ["good/run"] * 2 + ["worn/run"] * 2
    assert np.allclose(table.frame.iloc[:, 1:], np.tile(SIGNAL[:2048].reshape(2, -1), (2, 1)))
    chunks = [chunk.frame for chunk in read_chunks(folder, chunk_cells=2048)]
    assert len(chunks) == 4
    assert pd.concat(chunks).equals(table.frame)


def test_a_pattern_picks_the_variable_and_one_file_can_be_cut(folder):
    table = read_table(folder / "worn" / "run.mat", variable="*_FE", segment=500)
    assert table.signal_shape == (500, 1)
    assert table.labels is None
    assert np.allclose(table.frame.iloc[:, 1:], SIGNAL[:, 1].reshape(5, 500))


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"variable": "*_BA"}, "variable"),
        ({"segment": 3000}, "segment"),
        ({"segment": 0}, "segment"),
    ],
)
def test_a_refusal_names_the_option_that_mends_it(folder, options, parameter):
    with pytest.raises(ParameterError) as error:
        read_table(folder, **options)
    assert error.value.parameter == parameter


def test_recordings_must_share_their_channels_and_rate(tmp_path):
    write(tmp_path / "a.wav", 0)
    wavfile.write(tmp_path / "b.wav", 16000, SOUND)
    with pytest.raises(ValueError, match="16000 Hz"):
        read_table(tmp_path)
    (tmp_path / "b.wav").unlink()
    np.save(tmp_path / "c.npy", SIGNAL[:, 0])
    with pytest.raises(ValueError, match="same channels"):
        read_table(tmp_path, segment=1024)
