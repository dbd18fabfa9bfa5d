"""Pictures of a classifier's or a regressor's errors."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from scipy import sparse

from saestack.compute.arrays import Floats
from saestack.compute.rows import Positions
from saestack.data.names import list_names
from saestack.plots import drawing
from saestack.plots.drawing import LITERAL, Drawing, axes_or_new, shorten
from saestack.plots.features import Model
from saestack.plots.scene import Scene

_MOST_CLASSES, _MOST_WITH_COUNTS, _MOST_POINTS = 30, 14, 20_000


def confusion(model: Model, X: object, y: object, *, ax: Axes | None = None) -> Drawing:
    """Draw a classifier's confusion matrix. Of more than 30 classes, the 14 most confused.

    Returns
    -------
    Drawing
        ``values[i, j]`` counts the rows of class ``index[i]`` that were taken for ``index[j]``.
    """
    scene, ax = Scene.of(model, X, y), axes_or_new(ax)
    scene.require("classify", "AutoencoderClassifier")
    names, true, predicted = scene.classes
    table = sparse.csr_array((np.ones(len(true), int), (true, predicted)), (len(names),) * 2)
    caption = "What each class was taken for. Everything off the diagonal is a mistake."
    shown = np.arange(len(names))
    if len(names) > _MOST_CLASSES:
        cells = table.tocoo()
        order = np.argsort(-cells.data * (cells.row != cells.col), kind="stable")[:1000]
        confused = dict.fromkeys(np.column_stack(cells.coords)[order].ravel().tolist())
        shown = np.sort(list(confused)[:_MOST_WITH_COUNTS])
        caption += f" Shown: the {len(shown)} most confused of {len(names):,} classes."
    counts, totals = table[shown][:, shown].toarray(), table.sum(axis=1)[shown]
    shares, places = counts / np.maximum(totals, 1)[:, None], np.arange(len(shown))
    ax.pcolormesh(places, places, shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1.2))
    size = min(10, 310 / (len(shown) * max(len(str(counts.max())), 3)))
    for i, j in np.argwhere(counts) if len(shown) <= _MOST_WITH_COUNTS else ():
        colour = "white" if shares[i, j] > 0.4 else "black"
        ax.text(j, i, str(counts[i, j]), ha="center", va="center", color=colour, size=size)
    drawing.bare(ax, labels := [shorten(names[place], 16) for place in shown])
    slant: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
    is_crowded = max(map(len, labels)) * len(shown) > 46
    ax.set_xticks(places, labels, **LITERAL | slant if is_crowded else LITERAL)
    ax.set(xlabel="predicted", ylabel="true", ylim=(len(shown) - 0.5, -0.5))
    return Drawing(ax, caption, counts, np.array(names, dtype=object)[shown])


def predictions(
    model: Model, X: object, y: object, *, target: int | str = 0, ax: Axes | None = None
) -> Drawing:
    """Draw a regressor's predictions of one target, by name or position, against the true values.

    Returns
    -------
    Drawing
        ``values`` are the predictions, and ``index`` their rows: at most 20,000, at random.
    """
    (name, true, predicted, index), ax = _points(Scene.of(model, X, y), target), axes_or_new(ax)
    drawing.scatter(ax, true, predicted)
    ends = min(true.min(), predicted.min()), max(true.max(), predicted.max())
    ax.plot(ends, ends, color="k", linewidth=0.8)
    ax.set_xlabel(f"true {name}", **LITERAL)
    ax.set_ylabel("predicted", **LITERAL)
    return Drawing(ax, "Each dot is a row. Perfect ones lie on the line.", predicted, index)


def residuals(
    model: Model, X: object, y: object, *, target: int | str = 0, ax: Axes | None = None
) -> Drawing:
    """Draw a regressor's errors in one target, by name or position, against its predictions.

    Returns
    -------
    Drawing
        ``values`` are true less predicted, and ``index`` their rows: at most 20,000, at random.
    """
    (name, true, predicted, index), ax = _points(Scene.of(model, X, y), target), axes_or_new(ax)
    drawing.scatter(ax, predicted, errors := true - predicted)
    ax.axhline(0, color="k", linewidth=0.8)
    ax.set_xlabel(f"predicted {name}", **LITERAL)
    ax.set_ylabel("true − predicted", **LITERAL)
    return Drawing(ax, "A curve or a slope here is a pattern that was missed.", errors, index)


def trend(
    model: Model, X: object, y: object, *, target: int | str = 0, ax: Axes | None = None
) -> Drawing:
    """Draw one target of a regressor, true and predicted, along a log's times or rows.

    Returns
    -------
    Drawing
        As from `predictions`.
    """
    scene, ax = Scene.of(model, X, y), axes_or_new(ax)
    name, true, predicted, index = _points(scene, target)
    order = np.argsort(x := scene.along(index), kind="stable")
    (given,) = ax.plot(x[order], true[order], color="C0", linewidth=2.2, alpha=0.45)
    (made,) = ax.plot(x[order], predicted[order], color="C1", linewidth=0.9)
    drawing.legend(ax, {"true": given, "predicted": made})
    drawing.label_rows(ax, x)
    ax.set_ylabel(name, **LITERAL)
    return Drawing(ax, "A gap that grows means that the process has drifted.", predicted, index)


def _points(scene: Scene, target: int | str) -> tuple[str, Floats, Floats, Positions]:
    """A target's name, its true and predicted values in some rows, and those rows."""
    scene.require("regress", "AutoencoderRegressor")
    names, true, predicted = scene.targets
    if target not in [*names, *range(len(names))]:
        known = f"from 0 to {len(names) - 1}, or among {list_names(names)}"
        raise ValueError(f"target must be {known}; got {target!r}.")
    target = names.index(target) if isinstance(target, str) else target
    kept = np.sort(np.random.default_rng(0).permutation(len(true))[:_MOST_POINTS])
    index = np.flatnonzero(scene.is_labelled)[kept]
    return shorten(names[target], 40), true[kept, target], predicted[kept, target], index
