"""Pictures of how training went. They need no data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from saestack.plots.drawing import (
    COLOURS,
    GREY,
    INK,
    Drawing,
    axes_or_new,
    legend,
    log_scale,
)
from saestack.plots.features import Model, estimator_of
from saestack.workflow.messages import count


def loss(model: Model, *, ax: Axes | None = None) -> Drawing:
    """Draw each term of J after each iteration, with the stages of training side by side.

    Returns
    -------
    Drawing
        ``values`` are J at the end of each stage, and ``index`` the stages' names.
    """
    model = estimator_of(model)
    stages = [stage for stage in model.stages_ if stage.n_iter]
    if not stages:
        raise ValueError("This model has no record of training: it was built from given weights.")
    ax = axes_or_new(ax)
    lines: dict[str, Line2D] = {}
    usual = []
    terms = list(dict.fromkeys(term for stage in stages for term in stage.history))
    for place, stage in enumerate(stages):
        x = place + np.linspace(0.04, 0.96, stage.n_iter)
        if place:
            ax.axvline(place, color=GREY, linewidth=0.5)
        for term, values in stage.history.items():
            if (values > 0).any():
                colour = COLOURS[terms.index(term) % len(COLOURS)]
                shown = np.where(values > 0, values, np.nan)
                usual.append(np.nanmedian(shown))
                (lines[term],) = ax.plot(x, shown, color=colour, marker="." * (len(x) == 1))
    if lines:
        if ax.dataLim.ymax > 10 * min(usual):
            # Early on, a penalty may be all but zero, which would squash everything else.
            log_scale(ax)
            ax.set_ylim(bottom=max(ax.get_ylim()[0], min(usual) / 10))
        legend(ax, list(lines.values()), [term.replace("_", " ") for term in lines])
    labels = [f"{stage.name}\n{count(stage.n_iter, 'iteration')}" for stage in stages]
    turn = 90 if len(stages) > 5 else 0
    ax.set_xticks(np.arange(len(stages)) + 0.5, labels, size="small", rotation=turn)
    ax.set_xlim(0, len(stages))
    ax.tick_params(axis="x", length=0)
    final = [sum(values[-1] for values in stage.history.values()) for stage in stages]
    caption = (
        "The terms that each stage minimised. On large data they are estimates, which can jump."
    )
    return Drawing(ax, caption, np.array(final), np.array([stage.name for stage in stages]))


def activations(model: Model, *, ax: Axes | None = None) -> Drawing:
    """Draw each unit's mean activation ρ̂ on the training rows, against the target ρ.

    Returns
    -------
    Drawing
        ``values`` are ρ̂ for the units of every layer in turn, and ``index`` each one's layer.
    """
    model = estimator_of(model)
    if not model.diagnostics_:
        raise ValueError("This model has no record of training: it was built from given weights.")
    ax, is_top_k = axes_or_new(ax), hasattr(model, "k_")
    levels = [found.mean_activation for found in model.diagnostics_]
    handles, labels = [], []
    for depth, level in enumerate(levels):
        x, marker = (np.arange(len(level)) + 0.5) / len(level), "." * (len(level) <= 64)
        handles += ax.plot(x, np.sort(level), color=COLOURS[depth % len(COLOURS)], marker=marker)
        labels.append(f"layer {depth + 1}")
    for target in dict.fromkeys(found.sparsity_target for found in model.diagnostics_):
        if target:
            handles.append(ax.axhline(target, color=INK, linestyle="--", linewidth=1))
            labels.append("even use" if is_top_k else f"target ρ = {target:g}")
    legend(ax, handles, labels)
    values = np.concatenate(levels)
    ax.set(xlim=(0, 1), xlabel="units, from the quietest to the busiest")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    if is_top_k:
        if values.any():
            log_scale(ax)
        ax.set_ylabel("share of rows that use the unit")
        caption = "How often each unit is active."
    else:
        ax.set(ylim=(0, max(1.25 * values.max(), ax.get_ylim()[1])), ylabel="mean activation")
        caption = "How active each unit is on average, from 0 (silent) to 1."
        if any(stage.name == "fine-tuning" for stage in model.stages_):
            caption += " Fine-tuning has no sparsity penalty, so units may leave the target."
    layers = np.repeat(np.arange(len(levels)), [len(level) for level in levels])
    return Drawing(ax, caption, values, layers)
