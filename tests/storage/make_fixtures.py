"""Write the small model files that pin the present format version, with what each must predict.

    python tests/storage/make_fixtures.py

A released version's folder is never rewritten: its files stand for every user's saved model.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import saestack
from saestack.cli import main as command_line

FOLDER = Path(__file__).with_name("format_3")
N_COUNTS = 16
METHODS = ("transform", "reconstruct", "predict", "predict_proba", "decision_function")


def table(n_rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 2)).round(2), columns=["flow", "heat"])
    frame.insert(0, "id", [f"row {n}" for n in range(n_rows)])
    frame["site"] = rng.choice(["north", "south"], n_rows)
    frame["load"] = [f"{value} kg" for value in rng.integers(1000, size=n_rows)]
    frame["state"] = np.where(frame["flow"] > 0, "high", "low")
    frame["yield"] = (3 * frame["heat"] + 100).round(2)
    frame.loc[1, "heat"] = np.nan
    return frame.join(pd.DataFrame(rng.poisson(3, (n_rows, N_COUNTS))).add_prefix("count "))


def fit_all(frame):
    X, common = frame.drop(columns=["state", "yield"]), {"random_state": 0}
    yield "sparse", saestack.SparseAutoencoder(3, scaling="zca", **common).fit(X)
    yield "stacked", saestack.StackedAutoencoder((4, 2), fine_tune=True, **common).fit(X)
    yield "classifier", saestack.AutoencoderClassifier((4, 3), **common).fit(X, frame["state"])
    yield "regressor", saestack.AutoencoderRegressor((4,), **common).fit(X, frame["yield"])
    yield "detector", saestack.AutoencoderOutlierDetector((3,), **common).fit(X)
    yield "topk", saestack.TopKAutoencoder(8, k=2, **common).fit(X)
    nested = saestack.TopKAutoencoder(8, k=2, selection="batch", nested=(4, 8), **common)
    yield "nested", nested.fit(X)
    yield "committee", saestack.AutoencoderRegressor(**common).fit(X, frame["yield"])
    yield "imputer", saestack.AutoencoderImputer((4,), **common).fit(X)
    X, shaped = frame.filter(like="count"), common | {"signal_shape": (N_COUNTS,)}
    yield "counts", saestack.SparseAutoencoder(3, scaling="counts", **common).fit(X)
    yield "patches", saestack.PatchAutoencoder(4, **shaped).fit(X)
    yield "signals", saestack.AutoencoderClassifier((4,), **shaped).fit(X, frame["state"])
    yield "vibration", saestack.AutoencoderOutlierDetector((3,), **shaped).fit(X)


def outputs(model, X):
    results = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    return {name: as_array(result).tolist() for name, result in results.items()}


def as_array(result):
    if isinstance(result, pd.DataFrame):
        return result.select_dtypes("number").to_numpy()
    return result.toarray() if sparse.issparse(result) else result


if __name__ == "__main__":
    FOLDER.mkdir()
    frame = table(60)
    frame.to_csv(FOLDER / "table.csv", index=False)
    for name, model in fit_all(frame):
        saestack.save(model, FOLDER / f"{name}.safetensors")
    options = ["--target", "state", "--window", "2", "--layers", "3"]
    command_line(["fit", str(FOLDER / "table.csv"), *options, "-o", f"{FOLDER}/cli.safetensors"])
    expected = {
        path.stem: outputs(saestack.load(path), frame[:4])
        for path in sorted(FOLDER.glob("*.safetensors"))
    }
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
