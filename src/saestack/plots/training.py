"""Pictures of how training went. They need no data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from saestack.plots.drawing import Drawing, axes_or_new, legend, log_scale
from saestack.plots.features import Model, estimator_of
from saestack.workflow.messages import count


def loss(model: Model, *, ax: Axes | None = None) -> Drawing:
    """Draw each term of J after each iteration, with the stages of training side by side.

    Returns
    -------
    Drawing
        ``values`` are J at the end of each stage, and ``index`` the stages' names.
    """
    if not (stages := [stage for stage in estimator_of(model).stages_ if stage.n_iter]):
        raise ValueError("This model has no record of training: it was built from given weights.")
    ax, lines, usual = axes_or_new(ax), dict[str, Line2D](), []
    for place, stage in enumerate(stages):
        x = place + np.linspace(0.04, 0.96, stage.n_iter)
        for term, values in stage.history.items():
            if (is_shown := values > 0).any():
                usual.append(np.median(values[is_shown]))
                name = term.replace("_", " ")
                colour = lines[name].get_color() if name in lines else f"C{len(lines)}"
                marker = "." * (len(x) == 1)
                (lines[name],) = ax.plot(x[is_shown], values[is_shown], c=colour, marker=marker)
    if lines:
        legend(ax, lines)
    if lines and ax.dataLim.ymax > 10 * min(usual):
        log_scale(ax)
        # Early on, a penalty may be all but zero, which would squash everything else.
        ax.set_ylim(bottom=max(ax.get_ylim()[0], min(usual) / 10))
    labels = [f"{stage.name}\n{count(stage.n_iter, 'iteration')}" for stage in stages]
    ax.set_xticks(
        np.arange(0.5, len(stages)), labels, size="small", rotation=90 * (len(stages) > 5)
    )
    ax.vlines(range(len(stages)), 0, 1, "grey", linewidth=0.5, transform=ax.get_xaxis_transform())
    ax.set_xlim(0, len(stages))
    final = [sum(values[-1] for values in stage.history.values()) for stage in stages]
    caption = "The terms that each stage minimised. On large data they are estimates, and can jump."
    return Drawing(ax, caption, np.array(final), np.array([stage.name for stage in stages]))


def activations(model: Model, *, ax: Axes | None = None) -> Drawing:
    """Draw each unit's mean activation ρ̂ on the training rows, against the target ρ.

    Returns
    -------
    Drawing
        ``values`` are ρ̂ for the units of every layer in turn, and ``index`` each one's layer.
    """
    if not (layers := (model := estimator_of(model)).diagnostics_):
        raise ValueError("This model has no record of how active its units were in training.")
    ax, is_top_k, lines = axes_or_new(ax), hasattr(model, "k_"), {}
    levels = [found.mean_activation for found in layers]
    for depth, level in enumerate(levels, 1):
        x, marker = np.arange(0.5, len(level)) / len(level), "." * (len(level) <= 64)
        (lines[f"layer {depth}"],) = ax.plot(x, np.sort(level), marker=marker)
    for target in filter(None, (found.sparsity_target for found in layers)):
        label = "even use" if is_top_k else f"target ρ = {target:g}"
        lines[label] = ax.axhline(target, color="k", linestyle="--", linewidth=1)
    legend(ax, lines)
    ax.set(xlim=(0, 1), xlabel="units, from the quietest to the busiest")
    ax.set_ylabel("share of rows that use the unit" if is_top_k else "mean activation")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    values, caption = np.concatenate(levels), "How active each unit is, from 0 (silent) to 1."
    if is_top_k and values.any():
        log_scale(ax)
    else:
        ax.set_ylim(0, 1.25 * ax.get_ylim()[1])
    if any(stage.name == "fine-tuning" for stage in model.stages_):
        caption += " Fine-tuning has no sparsity penalty, so units may leave the target."
    return Drawing(ax, caption, values, np.repeat(range(len(levels)), list(map(len, levels))))
