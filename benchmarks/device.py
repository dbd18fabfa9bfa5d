"""Fits on a CUDA device, beside the same machine's CPU and plain PyTorch on that device."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import datasets
from benchmarks.measure import SEEDS, duration, print_table, ratio, timed
from benchmarks.problem import LAYER_1_GOALS, Problem, Race, shortest_schedule
from benchmarks.rivals import ADAM, TORCH, pytorch_loops, rival
from saestack import AutoencoderClassifier, TopKAutoencoder

DEVICE = "cuda"


def measured(fit, judge, seeds=SEEDS):
    """The median result and time of `fit(seed)`. The median leaves out CUDA's start."""

    def finished(seed):
        fitted = fit(seed)
        torch.cuda.synchronize()
        return fitted

    runs = [timed(finished, seed) for seed in seeds]
    return np.median([judge(fitted) for fitted, _ in runs]), np.median([time for _, time in runs])


def show(caption, heading, results):
    ours = next(iter(results.values()))[1]
    rows = [
        {"fit": name, heading: f"{value:.4f}", "time": duration(time), "over": ratio(time, ours)}
        for name, (value, time) in results.items()
    ]
    print_table(caption, rows)


def layer(X, goal):
    problem = Problem(X)
    results = {
        "saestack": measured(partial(problem.fit, device=DEVICE), problem.value),
        "saestack, CPU": measured(problem.fit, problem.value, [0]),
    }
    goal = goal or 1.002 * results["saestack"][0]
    races = {
        TORCH: Race(20, goal).run(rival(TORCH, device=DEVICE), problem, 0),
        ADAM: shortest_schedule(rival(ADAM, device=DEVICE, n_looks=1), problem, goal, 4, 20),
    }
    results |= {name: (race.values[-1], race.times[-1]) for name, race in races.items()}
    show(f"The tutorial's first layer. Rivals stop at J ≤ {goal:.3f}.", "J", results)


def classifier(X, y, X_test, y_test):
    def accuracy(predict):
        return np.mean(predict(X_test) == y_test)

    def ours(device, seed):
        return AutoencoderClassifier((256, 256), device=device, random_state=seed).fit(X, y).predict

    results = {
        "saestack": measured(partial(ours, DEVICE), accuracy),
        "saestack, CPU": measured(partial(ours, None), accuracy, [0]),
    }
    for epochs in (10, 30):
        fit = partial(pytorch_loops.classifier, X, y, epochs, DEVICE)
        results[f"PyTorch, {epochs} epochs"] = measured(fit, accuracy)
    show("A classifier with two layers of 256 units, on Fashion-MNIST.", "accuracy", results)


def mixtures(n_rows, n_columns, n_atoms, k):
    """Rows that each mix k random atoms, of which some are far commoner than others."""
    torch.manual_seed(0)
    atoms = torch.randn(n_atoms, n_columns, device=DEVICE) / k**0.5
    chosen = (torch.rand(n_rows, k, device=DEVICE) ** 2 * n_atoms).long().clamp(max=n_atoms - 1)
    weights = torch.empty(n_rows, k, device=DEVICE).exponential_()
    X = torch.nn.functional.embedding_bag(chosen, atoms, per_sample_weights=weights, mode="sum")
    return (X + 0.1 * torch.randn_like(X)).cpu().numpy()


def dictionary(n_rows, n_columns, n_units, k=32):
    held_out, X = np.split(mixtures(4096 + n_rows, n_columns, n_units, k // 2), [4096])

    def unexplained(rebuild):
        return np.mean(np.square(rebuild(held_out) - held_out)) / held_out.var(axis=0).mean()

    def ours(source, seed, **settings):
        model = TopKAutoencoder(n_units, k, n_epochs=2, device=DEVICE, random_state=seed)
        return model.set_params(**settings).fit(source).reconstruct

    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), X)
        results = {
            "saestack, 2 epochs": measured(partial(ours, X), unexplained),
            "saestack, from a file": measured(partial(ours, path), unexplained, [0]),
            "saestack, bfloat16": measured(
                partial(ours, X, mixed_precision=True), unexplained, [0]
            ),
        }
    fit = partial(pytorch_loops.dictionary, X, n_units, k, 2, DEVICE)
    results["PyTorch, 2 epochs"] = measured(fit, unexplained, [1, 2, 3])  # 0 draws the true atoms
    caption = f"A dictionary of {n_units:,} units, k = {k}, on {n_rows:,} × {n_columns} mixtures."
    show(caption, "unexplained", results)


def main(quick):
    if not torch.cuda.is_available():
        print("Left out, since there is no CUDA device.\n")
        return
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. Times include uploads.\n")
    n_rows = 2000 if quick else None
    layer(datasets.mnist(n_rows)[0], None if quick else LAYER_1_GOALS["mnist"])
    classifier(*datasets.mnist(n_rows, "fashion_mnist"))
    dictionary(*(20_000, 64, 512) if quick else (500_000, 768, 16_384))
