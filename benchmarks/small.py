"""Time to the optimum on small problems, with nothing tuned."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale

from benchmarks import datasets
from benchmarks.measure import SEEDS, duration, print_table, ratio, timed
from benchmarks.problem import Problem, Race
from benchmarks.rivals import ADAM, JAX, NUMPY, TORCH, TORCH_COMPILE, rival
from saestack.data import edge_patches

PATIENCE = 12  # rivals are stopped at this multiple of saestack's time
ADAM_SETTINGS = [(0.1, 1024), (0.1, 256), (0.01, 1024)]  # rate and batch size


def problems(quick):
    def table(X):
        return Problem(np.asarray(scale(X), np.float32, "C"), 64, 0.1, 1e-3, 1.0, "linear")

    yield "digits", Problem(np.asarray(load_digits().data / 16, np.float32, "C"), 64)
    if not quick:
        yield "edges", Problem(edge_patches(random_state=0), 25, 0.01, 1e-4, 3.0)
        yield "digits, standardised", table(load_digits().data)
    for name in ["red wine"] if quick else datasets.NUMERIC:
        yield name, table(datasets.NUMERIC[name]()[0])


def fastest_rival(problem, goal, limit):
    """The name and time of the first to reach `goal`. Each is stopped once it can't be that."""
    winner = None
    for name in (NUMPY, JAX, TORCH_COMPILE, TORCH):
        seconds = Race(limit, goal).run(rival(name), problem, SEEDS[0]).seconds_to_goal
        if seconds < limit:
            winner, limit = name, seconds
    for rate, batch_size in ADAM_SETTINGS:
        adam = rival(ADAM, rate=rate, batch_size=batch_size, n_looks=1)
        # Adam's schedule needs its length in advance, so shorten it for as long as it gets there.
        while (seconds := Race(0.7 * limit, goal).run(adam, problem, 0).seconds_to_goal) < limit:
            winner, limit = ADAM, seconds
    return winner, limit


def main(quick):
    rows = []
    for name, problem in problems(quick):
        plain, seconds = timed(problem.fit, SEEDS[0], solver="lbfgs", max_iter=50 if quick else 400)
        reference = problem.value(plain)
        fits = [timed(problem.fit, seed) for seed in SEEDS]
        excess = [problem.value(model) / reference - 1 for model, _ in fits]
        ours = np.median([each for _, each in fits])
        limit = min(3 * seconds, PATIENCE * ours)
        winner, theirs = fastest_rival(problem, 1.005 * reference, limit)
        bound = "" if winner else "over "
        rows.append(
            {
                "data": name,
                "shape": "{:,} × {:,}".format(*problem.X.shape),
                "plain J": f"{reference:.5g}",
                "J above it": f"{min(excess):+.2%} to {max(excess):+.2%}",
                "saestack": duration(ours),
                "fastest rival": winner or "all stopped short",
                "its time": bound + duration(theirs),
                "sooner by": bound + ratio(theirs, ours),
            }
        )
    print_table(
        "Plain J is what 400 iterations of plain L-BFGS reach. saestack's J is the range, and its "
        "time the median, of three seeds. A rival's time is to 0.5% above plain J, for one seed, "
        "without compilation or Adam's tuning.",
        rows,
    )
