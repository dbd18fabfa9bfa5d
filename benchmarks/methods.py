"""Each public method and command, on small and large inputs, beside a peer or its matmul time."""

import io
import operator
import pickle
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from copy import deepcopy
from functools import partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from threadpoolctl import threadpool_limits

import saestack
from benchmarks.measure import best_time, duration, print_table, ratio, timed
from benchmarks.rivals.scikit_learn import classifiers, mlp_with, regressors
from saestack import cli

SHAPES = {
    "Tall": [(60, 8), (3000, 40), (30_000, 40)],
    "Wide": [(30, 100), (100, 1500), (100, 15_000)],
}


def make_table(n_rows, n_columns):
    """Columns in mixed units, driven by five hidden factors; a class and a value for each row."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n_rows, 5))
    X = np.tanh(factors @ rng.normal(size=(5, n_columns)) / 2)
    X = (X + 0.1 * rng.normal(size=X.shape)) * rng.lognormal(size=n_columns)
    return X.astype(np.float32), factors[:, :3].argmax(axis=1), factors[:, 0] * factors[:, 1]


def seconds(function, *args):
    return best_time(function, *args, budget=0.03, at_least=1)


def matmuls(X, weights):
    threaded = seconds(reduce, operator.matmul, weights, X)
    with threadpool_limits(1):  # BLAS's threads sometimes stall, which would flatter us
        return "its matmuls", min(threaded, seconds(reduce, operator.matmul, weights, X))


def autoencoder(model, X):
    """This and the next generators yield a call, its seconds, a yardstick, and its seconds."""
    ours, depth = seconds(model.fit, X), len(model.hidden_layer_sizes_)
    codes, (_, one_pass) = model.transform(X), matmuls(X, model.coefs_)
    # A gradient costs about three forward passes.
    yield "fit", ours, "100 gradients' matmuls", 300 * one_pass
    if hasattr(model, "partial_fit"):
        yield "partial_fit", seconds(deepcopy(model).partial_fit, X), "a gradient's", 3 * one_pass
    if hasattr(model, "objective"):
        yield "objective", seconds(model.objective, X), "a gradient's", 3 * one_pass
    if hasattr(model, "check_gradient"):
        yield "check_gradient", seconds(model.check_gradient, X), "a gradient's", 3 * one_pass
    yield "transform", seconds(model.transform, X), *matmuls(X, model.coefs_[:depth])
    decoding = matmuls(codes, model.coefs_[depth:])
    yield "inverse_transform", seconds(model.inverse_transform, codes), *decoding
    for method in "reconstruct", "score":
        yield method, seconds(getattr(model, method), X), "its matmuls", one_pass


def supervised(model, peer, X, y):
    yield "fit", seconds(model.fit, X, y), "default MLP", seconds(peer.fit, X, y)
    twin = mlp_with(model.coefs_, model.intercepts_, X, getattr(model, "classes_", None))
    for method, args in {"predict": [X], "predict_proba": [X], "score": [X, y]}.items():
        if hasattr(model, method):
            ours, theirs = (seconds(getattr(each, method), *args) for each in (model, twin))
            yield method, ours, "MLP of its size", theirs
    ours, theirs = (seconds(deepcopy(each).partial_fit, X, y) for each in (model, twin))
    yield "partial_fit", ours, "MLP of its size", theirs


def detector(model, X):
    forest = IsolationForest(random_state=0)
    for method in "fit", "score_samples", "decision_function", "predict":
        ours, theirs = (seconds(getattr(each, method), X) for each in (model, forest))
        yield method, ours, "IsolationForest", theirs
    yield "column_shares", seconds(model.column_shares, X), *matmuls(X, model.coefs_)


def files(model):
    path, pickled = "saved.safetensors", Path("saved.pickle")
    ours = seconds(saestack.save, model, path)
    yield "save", ours, "pickle", seconds(lambda: pickled.write_bytes(pickle.dumps(model)))
    theirs = seconds(lambda: pickle.loads(pickled.read_bytes()))
    yield "load", seconds(saestack.load, path), "pickle", theirs


def command(line):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
        status = cli.main(line.split())
    if status:
        raise RuntimeError(f"saestack {line}: {messages.getvalue()}")


def commands(classifier, features, X, y):
    """Each beside a script that reads with pandas, calls the library, and writes with pandas."""
    pd.DataFrame(X).add_prefix("x").assign(kind=np.array([*"abc"])[y]).to_csv("in.csv", index=False)
    command("fit in.csv --drop kind --holdout 0 -o features.safetensors")
    reading = seconds(pd.read_csv, "in.csv")

    def written(method):
        pd.DataFrame(method(X)).to_csv("out.csv")

    scripts = {
        "fit in.csv --target kind --holdout 0 -o kinds.safetensors": partial(classifier.fit, X, y),
        "predict kinds.safetensors in.csv -o out.csv": partial(written, classifier.predict),
        "encode features.safetensors in.csv -o out.csv": partial(written, features.transform),
        "reconstruct features.safetensors in.csv -o out.csv": partial(
            written, features.reconstruct
        ),
        "evaluate kinds.safetensors in.csv": partial(classifier.score, X, y),
        "report kinds.safetensors in.csv -o out.html": partial(classifier.score, X, y),
    }
    for line, script in scripts.items():
        yield line.split()[0], seconds(command, line), "pandas script", reading + seconds(script)
    saving = seconds(saestack.save, classifier, "saved.safetensors")
    for suffix in ".onnx", ".npz", ".mat":
        ours = seconds(command, f"export kinds.safetensors -o out{suffix}")
        yield f"export {suffix}", ours, "save", saving


def every_call(X, classes, values):
    stack = saestack.StackedAutoencoder(random_state=0)
    classifier = saestack.AutoencoderClassifier(random_state=0)
    regressor = saestack.AutoencoderRegressor(random_state=0)
    groups = {
        "sparse.": autoencoder(saestack.SparseAutoencoder(random_state=0), X),
        "stack.": autoencoder(stack, X),
        "top_k.": autoencoder(saestack.TopKAutoencoder(128, k=8, random_state=0), X),
        "classifier.": supervised(classifier, classifiers(0)["MLP"], X, classes),
        "regressor.": supervised(regressor, regressors(0, 1)["MLP"], X, values),
        "detector.": detector(saestack.AutoencoderOutlierDetector(random_state=0), X),
        "": files(classifier),
        "saestack ": commands(classifier, stack, X, classes),
    }
    with TemporaryDirectory() as folder, chdir(folder):
        return [(prefix + name, *rest) for prefix, calls in groups.items() for name, *rest in calls]


def start_up():
    def python(code):
        run = partial(subprocess.run, check=True, capture_output=True)
        return min(timed(run, [sys.executable, "-c", code])[1] for _ in range(2))

    peer = python("import pandas, sklearn.neural_network")
    calls = {
        "saestack --help": "from saestack.cli import main; main(['--help'])",
        "from saestack import AutoencoderClassifier": "from saestack import AutoencoderClassifier",
    }
    print_table(
        f"A fresh process, beside one that imports pandas and the MLP ({duration(peer)}).",
        [
            {
                "call": f"`{name}`",
                "time": duration(ours := python(code)),
                "ratio": ratio(ours, peer),
            }
            for name, code in calls.items()
        ],
    )


def main(quick):
    start_up()
    every_call(*make_table(30, 4))  # so that no time below includes an import
    for kind, shapes in SHAPES.items():
        rows = {}
        for shape in shapes[:1] if quick else shapes:
            for call, ours, beside, theirs in every_call(*make_table(*shape)):
                row = rows.setdefault(call, {"call": f"`{call}`", "beside": beside})
                row["{:,} × {:,}".format(*shape)] = f"{duration(ours)} ({ratio(ours, theirs)})"
        print_table(
            f"{kind} tables. In brackets is the time as a multiple of the yardstick's, so less is "
            "better. Commands leave out the start of the process.",
            list(rows.values()),
        )
