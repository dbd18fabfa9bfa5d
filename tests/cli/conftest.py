import io
import sysconfig
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from saestack.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Run a command in this process, and check its exit status."""

    def run(line, *more, status=0):
        found = main([*line.split(), *map(str, more)])
        result = Result(found, *capsys.readouterr())
        assert found == status, result.err
        return result

    return run


@pytest.fixture
def refuse(run):
    """Run a command that must fail, and return its one line of error."""

    def refuse(line, *more, status=1):
        *_, error = run(line, *more, status=status).err.splitlines()
        assert error.startswith("Error: ")
        assert "SAESTACK_TRACEBACK" not in error
        return error

    return refuse


@pytest.fixture(scope="session")
def command():
    return Path(sysconfig.get_path("scripts"), "saestack")


@pytest.fixture
def plant():
    """A table with an ID, numbers, a gap, text, a class and a quantity, saved as plant.csv."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 3)).round(3), columns=["flow", "heat", "speed"])
    frame.insert(0, "sample", [f"s{n:03}" for n in range(200)])
    frame["site"] = rng.choice(["north", "south"], 200)
    frame["state"] = np.where(frame["flow"] + frame["heat"] > 0, "high", "low")
    frame["output"] = (1000 + 30 * frame["flow"] - 20 * frame["speed"]).round(2)
    frame.loc[3, "speed"] = np.nan
    frame.to_csv("plant.csv", index=False)
    return frame
