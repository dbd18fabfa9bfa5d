"""Time to the optimum of the tutorial's first layer, and J against time."""

import numpy as np
from matplotlib.figure import Figure

from benchmarks import datasets
from benchmarks.measure import SEEDS, best_time, duration, print_table, ratio, save_figure, timed
from benchmarks.problem import LAYER_1_GOALS, Problem, Race, shortest_schedule
from benchmarks.rivals import ADAM, NUMPY, TORCH_COMPILE, evaluating, rival
from saestack import SparseAutoencoder

N_EVALUATIONS = 408  # those of the 400 iterations of plain L-BFGS that set the goals
FASTEST = "torch.compile, oneDNN"  # of the rivals in the suite `evaluation`
# The rate and batch size that a search found, and the first schedule to try, in exact passes.
TUNED_ADAM = {"mnist": (0.06, 512, 48), "fashion_mnist": (0.03, 512, 30)}
CAPTION = (
    f"saestack's time is the median of three seeds. L-BFGS is {N_EVALUATIONS} evaluations by "
    f"{FASTEST}, with no compilation and no optimiser. Adam ran until it reached the goal."
)


def compare(name, problem, goal, quick):
    """A row of the table, and the run of Adam that reached the goal."""
    fits = [timed(problem.fit, seed) for seed in SEEDS]
    ours = np.median([seconds for _, seconds in fits])
    one_pass = best_time(problem.value, fits[0][0])
    lbfgs = N_EVALUATIONS * best_time(evaluating(FASTEST).evaluator(problem, problem.start(0)))
    rate, batch_size, n_passes = TUNED_ADAM[name]
    first, most = (1, 1) if quick else (n_passes * one_pass, 300 * one_pass)
    tuned = rival(ADAM, rate=rate, batch_size=batch_size, n_looks=8)
    adam = shortest_schedule(tuned, problem, goal, first, most)
    row = {
        "data": name,
        "goal": f"{goal:.3f}",
        "worst J": f"{max(problem.value(model) for model, _ in fits):.3f}",
        "saestack": duration(ours),
        "in passes": ratio(ours, one_pass),
        "L-BFGS": f"{duration(lbfgs)} ({ratio(lbfgs, ours)})",
        "tuned Adam": f"{duration(adam.seconds_to_goal)} ({ratio(adam.times[-1], ours)})",
    }
    return row, adam


def default_fit(X, X_test):
    model, seconds = timed(SparseAutoencoder(random_state=0).fit, X)
    print(
        f"A default SparseAutoencoder on MNIST takes {duration(seconds)}, or "
        f"{ratio(seconds, best_time(model.objective, X))} an exact pass, and explains "
        f"{model.score(X_test):.4f} of the test images' variance.\n"
    )


def our_curve(problem):
    """A fit's own history is estimated from a sample, so each point is a fit of its own."""
    fits = [timed(problem.fit, SEEDS[0], max_iter=limit) for limit in (2, 6, 12, 400)]
    return np.transpose([(seconds, problem.value(model)) for model, seconds in fits])


def draw(ours, races, goal):
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    ax = figure.subplots()
    ax.axhline(goal, color="0.4", linestyle=":", label="400 iterations of L-BFGS")
    ax.plot(*ours, "o-", color="black", linewidth=2.2, markersize=4, label="saestack", zorder=3)
    for name, race in races.items():
        lowest = np.minimum.accumulate(race.values)  # a line search also tries worse points
        ax.plot(race.times, lowest, marker="x", markevery=[-1], label=name)
    ax.set(xscale="log", yscale="log", ylim=(0.96 * min(goal, *ours[1]), 5 * goal))
    ax.set_yticks([12, 15, 20, 30, 40, 50], [12, 15, 20, 30, 40, 50])
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.set_xlabel("seconds, without compilation (×: stopped)")
    ax.set_ylabel("objective J on all rows")
    ax.set_title("A sparse autoencoder of 200 units on MNIST", loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def main(quick):
    n_rows = 1000 if quick else None
    X, _, X_test, _ = datasets.mnist(n_rows)
    default_fit(X, X_test)
    for name, goal in LAYER_1_GOALS.items():
        problem = Problem(datasets.mnist(n_rows, name)[0])
        row, adam = compare(name, problem, goal, quick)
        print_table(CAPTION, [row])
        if name == "mnist":
            limit = 1 if quick else 8
            races = {
                each: Race(limit).run(rival(each), problem, 0) for each in (NUMPY, TORCH_COMPILE)
            }
            save_figure(draw(our_curve(problem), races | {ADAM: adam}, goal), "optimum", quick)
