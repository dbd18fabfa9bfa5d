"""Top-k autoencoders against sparsify and SAELens: quality and time, and planted atoms."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from safetensors import safe_open

from benchmarks.measure import SEEDS, duration, print_table, ratio, save_figure, timed
from saestack import TopKAutoencoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
UNITS = {MINILM: 2048, MPNET: 2048}
K, HELD_OUT = 32, 3000
OURS, REFERENCE = "saestack", "sparsify"
# A name to print, then the package, the adapter and its settings.
RIVALS = {
    REFERENCE: ("sparsify", "sparsify_coder", {}),
    "sparsify, falling rate": ("sparsify", "sparsify_coder", {"decay": True}),
    "SAELens": ("sae_lens", "saelens_trainer", {}),
}


class Run(NamedTuple):
    epochs: int | float | str
    seconds: float
    unexplained: float
    dead: float


def embeddings(name):
    """A model's word embeddings: the rows to train on, and those held out."""
    from huggingface_hub import hf_hub_download

    with safe_open(hf_hub_download(name, "model.safetensors"), "np") as file:
        X = file.get_tensor("embeddings.word_embeddings.weight")
    X = X[np.random.default_rng(0).permutation(len(X))]
    return X[HELD_OUT:], X[:HELD_OUT]


def fit(X, n_units, k, epochs, seed):
    model = TopKAutoencoder(n_units, k, n_epochs=epochs, random_state=seed).fit(X)
    return lambda rows: (model.transform(rows).toarray(), model.reconstruct(rows))


def installed_rivals():
    found = {}
    for name, (package, adapter, settings) in RIVALS.items():
        if find_spec(package):
            found[name] = partial(import_module(f"benchmarks.rivals.{adapter}").fit, **settings)
        else:
            print(f"Left out {name}, which is not installed.\n")
    return found


def measure(method, X, held_out, n_units, epochs):
    apply, seconds = timed(method, X, n_units, K, epochs, 0)
    codes, rebuilt = apply(held_out)
    variance = np.square(held_out - held_out.mean(axis=0), dtype=float).sum()
    unexplained = np.square(rebuilt - held_out, dtype=float).sum() / variance
    return Run(epochs, seconds, unexplained, np.mean(~codes.any(axis=0)))


def race(name, rivals, quick):
    """Each point is a run of its own, since the schedules depend on a run's length."""
    X, held_out = embeddings(name)
    X, n_units = (X[:2048], 256) if quick else (X, UNITS[name])
    curves = {}
    for label, method in ({OURS: fit} | rivals).items():
        method(X[:1024], n_units, K, 1, 0)  # warms up threads and memory
        lengths = (0.5, 1, "auto", 10) if label == OURS else (1, 3, 10)
        curves[label] = [measure(method, X, held_out, n_units, epochs) for epochs in lengths]
    default = next(run for run in curves[OURS] if run.epochs == "auto")
    print_table(
        f"{name}: {len(X):,} × {X.shape[1]}, {n_units:,} units, k = {K}. Unexplained variance and "
        f"dead units are those of {HELD_OUT:,} held-out rows.",
        [
            {
                "Method": label,
                "Epochs": run.epochs,
                "Unexplained": f"{run.unexplained:.4f}",
                "Dead": f"{run.dead:.1%}",
                "Time": duration(run.seconds),
                "Over the default's": ratio(run.seconds, default.seconds),
            }
            for label, runs in curves.items()
            for run in runs
        ],
    )
    return curves


def draw(races, quick):
    figure = Figure(figsize=(5 * len(races), 3.8), layout="constrained")
    for ax, (name, curves) in zip(figure.subplots(1, len(races)), races.items(), strict=True):
        for label, runs in curves.items():
            points = [(run.seconds, run.unexplained) for run in runs]
            ax.plot(*zip(*points, strict=True), "o-", label=label)
        default = next(run for run in curves[OURS] if run.epochs == "auto")
        place = (default.seconds, default.unexplained)
        ax.annotate("default", place, (0, -16), textcoords="offset points", ha="center")
        ax.set(title=name.partition("/")[2], xscale="log", xlabel="seconds to fit")
        ax.set_ylabel("held-out unexplained variance")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("")
        ax.legend(frameon=False)
    save_figure(figure, "topk", quick)


def planted(n_rows, draw_weights, rng):
    """Rows that each mix 8 of 512 random atoms in 128 dimensions, with 1% noise; and the atoms."""
    atoms = rng.standard_normal((512, 128), np.float32)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    chosen = rng.random((n_rows, 512), np.float32).argpartition(8)[:, :8]
    X = np.einsum("ij,ijk->ik", draw_weights(rng, chosen.shape).astype(np.float32), atoms[chosen])
    return X + 0.01 * X.std() * rng.standard_normal(X.shape, np.float32), atoms


def recovery(quick):
    weights = {
        "uniform, 0.5 to 1.5": lambda rng, shape: rng.uniform(0.5, 1.5, shape),
        "exponential": lambda rng, shape: rng.exponential(size=shape),
    }
    n_rows, rows = 10_000 if quick else 100_000, []
    for name, draw_weights in weights.items():
        for n_units in (512, 1024):
            shares, times = [], []
            for seed in SEEDS[: 1 if quick else None]:
                X, atoms = planted(n_rows, draw_weights, np.random.default_rng(seed))
                model, seconds = timed(TopKAutoencoder(n_units, 8, random_state=seed).fit, X)
                shares.append(np.mean((atoms @ model.coefs_[1].T).max(axis=1) > 0.95))
                times.append(seconds)
            found = {"Recovered, worst seed": f"{min(shares):.1%}", "Time": duration(min(times))}
            rows.append({"Weights": name, "Units": n_units} | found)
    print_table(f"Atoms recovered at a cosine above 0.95, from {n_rows:,} rows with k = 8.", rows)


def main(quick):
    recovery(quick)
    if not find_spec("huggingface_hub"):
        print("Left out the embeddings, which need huggingface-hub.\n")
        return
    rivals = installed_rivals()
    draw({name: race(name, rivals, quick) for name in UNITS}, quick)
