"""Folders of recordings and of pictures get their shape without being told."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat, wavfile

import saestack


@pytest.fixture
def recordings():
    """Two machines that hum at different pitches, each recorded twice under other names."""
    rng = np.random.default_rng(0)
    for folder, number in ("early", 1), ("late", 2):
        for state, pitch in ("good", 0.5), ("worn", 0.8):
            Path(folder, state).mkdir(parents=True)
            hum = np.sin(pitch * np.arange(2600) + number) + rng.normal(0, 0.3, 2600)
            other = rng.normal(size=2600)
            savemat(f"{folder}/{state}/run.mat", {f"X{number}_DE": hum, f"X{number}_FE": other})


def test_a_classifier_is_scored_on_later_segments_and_judges_whole_recordings(
    recordings, run, refuse
):
    out = run("fit early --segment 128 --variable *_DE -o m.safetensors").out
    assert "held out from the end of each class" in out
    verdicts = run("predict m.safetensors late --per-recording --scores").table
    assert verdicts["recording_id"].tolist() == ["good/run.mat", "worn/run.mat"]
    assert verdicts["prediction"].tolist() == ["good", "worn"]
    segments = run("predict m.safetensors late/worn/run.mat --scores").table
    assert len(segments) == 20
    assert verdicts["probability_worn"][1] == pytest.approx(segments["probability_worn"].mean())
    assert "only --scores" in refuse("predict m.safetensors late --per-recording --threshold 0.2")


def test_a_detector_judges_whole_recordings(recordings, run):
    run("fit early/good --task outliers --segment 64 --variable *_DE -o m.safetensors")
    assert run("predict m.safetensors late --per-recording").table["outlier"].tolist() == [0, 1]


def test_features_of_recordings_come_from_filters(recordings, run):
    run("fit early/good --segment 128 --layers 8 -o m.safetensors --report m.html")
    model = saestack.load("m.safetensors")
    assert model.signal_shape == (128, 2)
    assert sum(map(len, model.filters_)) == 8
    assert run("encode m.safetensors late").table.shape == (40, 1 + 8 * 5)


def test_a_patch_size_learns_filters_from_a_folder_of_pictures(run):
    Path("scans").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(12, 9, 10))):
        Image.fromarray(pixels.astype(np.uint8)).save(f"scans/{number}.png")
    run("fit scans --patch-size 3 --layers 6 -o m.safetensors --report m.html")
    assert saestack.load("m.safetensors").filters_[0].shape == (6, 3, 3, 1)
    run("reconstruct m.safetensors scans --pictures clean")
    assert len(list(Path("clean").iterdir())) == 12


def test_later_recordings_give_the_channels_of_training_by_name(recordings, run, refuse):
    run("fit early --segment 128 --holdout 0 -o m.safetensors")
    own = {k: v for k, v in loadmat("early/worn/run.mat").items() if k.startswith("X")}
    savemat("more.mat", own | {"X1_BA": own["X1_FE"]})
    found, expected = (
        run("predict m.safetensors --scores", path).table["probability_worn"]
        for path in ("more.mat", "early/worn/run.mat")
    )
    assert found.tolist() == expected.tolist()
    savemat("shifted.mat", {"X1_BA": own["X1_FE"], "X1_DE": own["X1_DE"]})
    assert "training has 'X1_DE', 'X1_FE'" in refuse("predict m.safetensors shifted.mat")


def test_sound_at_another_rate_is_refused(run, refuse):
    sound = np.random.default_rng(0).normal(size=2000).astype(np.float32)
    wavfile.write("slow.wav", 8000, sound)
    wavfile.write("fast.wav", 16000, sound)
    run("fit slow.wav --segment 64 --layers 4 -o m.safetensors")
    assert "training has 'sound at 8000 Hz'" in refuse("encode m.safetensors fast.wav")
