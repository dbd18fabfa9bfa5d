"""One loss and gradient of MNIST's first layer, and the memory of a fit."""

from functools import partial

from benchmarks import datasets
from benchmarks.measure import (
    best_time,
    duration,
    in_own_process,
    matmul_peak,
    print_table,
    ratio,
    resident_memory,
)
from benchmarks.problem import Problem
from benchmarks.rivals import EVALUATORS, evaluating


def evaluate(name, n_rows):
    problem = Problem(datasets.mnist(n_rows)[0])
    weights, adapter = problem.start(0), None if name == "saestack" else evaluating(name)
    with resident_memory() as peak:
        if adapter is None:
            call = partial(problem.value, problem.autoencoder(weights))
            value = call()
        else:
            call = adapter.evaluator(problem, weights)
            value = float(call()[0])
        return best_time(call, budget=0.3 if n_rows else 2), peak.megabytes, value


def fit_memory(n_rows):
    problem = Problem(datasets.mnist(n_rows)[0])
    with resident_memory() as peak:
        problem.fit(0)
    return peak.megabytes


def main(quick):
    n_rows = 2000 if quick else None
    names = ("saestack", *EVALUATORS)
    results = {name: in_own_process(evaluate, name, n_rows) for name in names}
    at_peak = Problem(datasets.mnist(n_rows)[0]).operations / matmul_peak()
    print_table(
        f"Float32 matmul peaks at {matmul_peak() / 1e9:.0f} GFLOP/s, at which an evaluation takes "
        f"{duration(at_peak)}. Times leave out compilation. Memory is the peak beyond the data, "
        "compilation included. PyTorch multiplies with BLAS, as nn.Linear does, or with oneDNN, by "
        "way of 1×1 convolutions.",
        [
            {
                "evaluation": name,
                "time": duration(seconds),
                "of matmul peak": f"{at_peak / seconds:.0%}",
                "saestack is faster by": ratio(seconds, results["saestack"][0]),
                "memory": f"{megabytes:.0f} MB",
                "J": f"{value:.4f}",
            }
            for name, (seconds, megabytes, value) in results.items()
        ],
    )
    print(f"A whole fit takes {in_own_process(fit_memory, n_rows):.0f} MB beyond the data.\n")
