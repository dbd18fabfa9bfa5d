"""How fast `saestack fit` reads a CSV file, and how little memory `saestack predict` needs."""

import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.measure import duration, print_table, ratio, timed
from saestack.workflow.loading import Source

COMMAND = Path(sysconfig.get_path("scripts"), "saestack")


def numbers(rng, n_rows):
    return pd.DataFrame(rng.normal(size=(n_rows, 50)).round(6)).add_prefix("x")


def mixed(rng, n_rows):
    """An ID, numbers, a category, and a label that most rows lack."""
    frame = numbers(rng, n_rows).iloc[:, :20]
    frame.insert(0, "id", "")
    frame["site"] = rng.choice(["north", "south", "east"], n_rows)
    frame["label"] = rng.choice(["good", "bad", "", ""], n_rows)
    return frame


def write_csv(path, make, megabytes):
    """Repeat one block of rows, giving each row its own ID."""
    frame = make(np.random.default_rng(0), 10_000)
    header, *rows = frame.to_csv(index=False, lineterminator="\n").splitlines(keepends=True)
    with path.open("w") as stream:
        stream.write(header)
        n_rows = 0
        while stream.tell() < megabytes * 1e6:
            numbered = (f"s{number:08}{row}" for number, row in enumerate(rows, n_rows))
            stream.write("".join(numbered if "id" in frame else rows))
            n_rows += len(rows)


def compare_reading(path):
    """What `fit` runs to read a file, memory check included, in turns with pandas."""
    readers = {"pandas": pd.read_csv, "saestack": lambda path: Source(path).read().frame}
    seconds, frames = dict.fromkeys(readers, np.inf), {}
    for _ in range(3):
        for name, read in readers.items():
            frames.pop(name, None)
            frames[name], took = timed(read, path)
            seconds[name] = min(seconds[name], took)
    assert frames["saestack"].astype(frames["pandas"].dtypes).equals(frames["pandas"])
    return {
        "pandas.read_csv": duration(seconds["pandas"]),
        "saestack fit": duration(seconds["saestack"]),
        "ratio": ratio(seconds["saestack"], seconds["pandas"]),
    }


def measure_predict(path, megabytes):
    """The time and peak memory of the whole command, in a process of its own."""
    model = path.with_suffix(".safetensors")
    write_csv(path, mixed, 1)
    fit = [COMMAND, "fit", path, "--target", "label", "--holdout", "0", "--max-iter", "5"]
    subprocess.run([*fit, "-o", model], check=True, capture_output=True)
    write_csv(path, mixed, megabytes)
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([COMMAND, "predict", model, path], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    assert process.returncode == 0
    return {
        "file": f"mixed, {megabytes:,} MB",
        "time": duration(time.perf_counter() - began),
        "peak memory": f"{peak / 1e6:,.0f} MB",
    }


def main(quick: bool) -> None:
    megabytes = 10 if quick else 200
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "table.csv"), []
        for make in [numbers, mixed]:
            write_csv(path, make, megabytes)
            rows.append({"file": f"{make.__name__}, {megabytes} MB", **compare_reading(path)})
        print_table("Reading a CSV file (target: at most 1.5× pandas).", rows)
        row = measure_predict(path, 10 * megabytes)
        print_table("`saestack predict` on a CSV file (target: under 1,000 MB).", [row])
