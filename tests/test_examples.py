import re
import runpy
import sys
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(data_dir, tmp_path, monkeypatch, capsys):
    def run(script, *files):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [script, *(str(data_dir / file) for file in files)])
        with threadpool_limits(1):  # on a busy machine, the baselines' BLAS threads only spin
            runpy.run_path(str(EXAMPLES / script))
        return capsys.readouterr().out

    return run


def test_soft_sensor(run):
    printed = run("soft_sensor.py", "tables/debutanizer_data.txt")
    ours, _ = map(float, re.findall(r"R² (\S+)", printed))
    assert ours > 0.3


def test_plant_faults(run):
    printed = run("plant_faults.py", "tennessee_eastman")
    faults = re.findall(r"(\d+)% of rows flagged, (\d+)% before.*look at (.*)", printed)
    assert [int(flagged) > 50 > 5 * int(before) for flagged, before, _ in faults] == [True] * 3
    assert faults[1][2] == "XMV(10)"  # the reactor's cooling water, which fault 4 warms


def test_hyperspectral(run, tmp_path):
    files = "tables/Indian_pines_corrected.npy", "tables/Indian_pines_gt.npy"
    ours, baseline = map(float, re.findall(r"accuracy (\S+)", run("hyperspectral.py", *files)))
    assert ours > baseline - 0.02
    assert (tmp_path / "crops.png").stat().st_size
