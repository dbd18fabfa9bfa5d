"""Pictures of a classifier's or a regressor's errors."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from numpy.typing import NDArray
from scipy import sparse

from saestack.data.names import list_names
from saestack.plots.drawing import (
    BLUE,
    INK,
    LITERAL,
    ORANGE,
    Drawing,
    axes_or_new,
    label_rows,
    legend,
    shorten,
)
from saestack.plots.features import Model
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_MOST_CLASSES, _MOST_WITH_COUNTS, _MOST_POINTS = 30, 14, 20_000


def confusion(model: Model, X: Any, y: Any, *, ax: Axes | None = None) -> Drawing:
    """Draw a classifier's confusion matrix. Of more than 30 classes, the 14 most confused.

    Returns
    -------
    Drawing
        ``values[i, j]`` counts the rows of class ``index[i]`` that were taken for ``index[j]``.
    """
    scene = Scene.of(model, X, y)
    scene.require("classify", "AutoencoderClassifier", labelled=True)
    names, true, predicted = scene.classes
    table = sparse.csr_array((np.ones(len(true), int), (true, predicted)), (len(names),) * 2)
    shown = np.arange(len(names)) if len(names) <= _MOST_CLASSES else _most_confused(table)
    counts, totals = table[shown][:, shown].toarray(), table.sum(axis=1)[shown]
    shares, ax = counts / np.maximum(totals, 1)[:, None], axes_or_new(ax)
    edges = np.arange(len(shown) + 1) - 0.5
    ax.pcolormesh(edges, edges, shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1.2))
    if len(shown) <= _MOST_WITH_COUNTS:
        size = min(10, 310 / (len(shown) * max(len(str(counts.max())), 3)))
        for i, j in np.argwhere(counts):
            colour = "white" if shares[i, j] > 0.4 else INK
            ax.text(j, i, str(counts[i, j]), ha="center", va="center", color=colour, size=size)
    labels = [shorten(names[place], 16) for place in shown]
    text: dict[str, Any] = {"size": 7 if len(shown) > 20 else "small"} | LITERAL
    is_crowded = max(map(len, labels)) * len(shown) > 46
    slant = {"rotation": 90 if len(shown) > 20 else 40, "ha": "right", "rotation_mode": "anchor"}
    below: dict[str, Any] = text | slant if is_crowded else text
    ax.set_xticks(edges[1:] - 0.5, labels, **below)
    ax.set_yticks(edges[1:] - 0.5, labels, **text)
    ax.set(xlabel="predicted", ylabel="true", ylim=(edges[-1], edges[0]), frame_on=False)
    ax.tick_params(length=0)
    caption = "What each class was taken for. Everything off the diagonal is a mistake."
    if len(shown) < len(names):
        caption += f" Shown: the {len(shown)} most confused of {len(names):,} classes."
    return Drawing(ax, caption, counts, np.array(names, dtype=object)[shown])


def predictions(
    model: Model, X: Any, y: Any, *, target: int | str = 0, ax: Axes | None = None
) -> Drawing:
    """Draw a regressor's predictions of one target, by name or position, against the true values.

    Returns
    -------
    Drawing
        ``values`` are the predictions, and ``index`` their rows: at most 20,000, at random.
    """
    name, true, predicted, index, note = _points(Scene.of(model, X, y), target)
    ax = axes_or_new(ax)
    _dots(ax, true, predicted)
    ends = min(true.min(), predicted.min()), max(true.max(), predicted.max())
    ax.plot(ends, ends, color=INK, linewidth=0.8)
    ax.set_xlabel(f"true {name}", **LITERAL)
    ax.set_ylabel("predicted")
    return Drawing(ax, f"Each dot is a row. Perfect ones lie on the line.{note}", predicted, index)


def residuals(
    model: Model, X: Any, y: Any, *, target: int | str = 0, ax: Axes | None = None
) -> Drawing:
    """Draw a regressor's errors in one target, by name or position, against its predictions.

    Returns
    -------
    Drawing
        ``values`` are true less predicted, and ``index`` their rows: at most 20,000, at random.
    """
    name, true, predicted, index, note = _points(Scene.of(model, X, y), target)
    ax = axes_or_new(ax)
    _dots(ax, predicted, true - predicted)
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.set_xlabel(f"predicted {name}", **LITERAL)
    ax.set_ylabel("true − predicted")
    caption = f"A curve or a slope here is a pattern that was missed.{note}"
    return Drawing(ax, caption, true - predicted, index)


def trend(
    model: Model, X: Any, y: Any, *, target: int | str = 0, ax: Axes | None = None
) -> Drawing:
    """Draw one target of a regressor, true and predicted, along a log's times or rows.

    Returns
    -------
    Drawing
        As from `predictions`.
    """
    scene = Scene.of(model, X, y)
    name, true, predicted, index, note = _points(scene, target)
    ax, x = axes_or_new(ax), scene.row_names.along(index)
    order = np.argsort(x, kind="stable")
    lines = ax.plot(x[order], true[order], color=BLUE, linewidth=2.2, alpha=0.45)
    lines += ax.plot(x[order], predicted[order], color=ORANGE, linewidth=0.9)
    legend(ax, lines, ["true", "predicted"])
    label_rows(ax, x)
    ax.set_ylabel(name, **LITERAL)
    caption = f"A gap that grows along the log means that the process has drifted.{note}"
    return Drawing(ax, caption, predicted, index)


def _most_confused(table: Any) -> NDArray[np.intp]:
    """The classes of the commonest mistakes, and then the first others."""
    cells = table.tocoo()
    order = np.argsort(-cells.data * (cells.row != cells.col), kind="stable")[:1000]
    pairs = np.column_stack([cells.row[order], cells.col[order]])
    return np.sort(list(dict.fromkeys(pairs.ravel().tolist()))[:_MOST_WITH_COUNTS])


def _points(scene: Scene, target: int | str) -> tuple[str, Any, Any, NDArray[np.intp], str]:
    scene.require("regress", "AutoencoderRegressor", labelled=True)
    names, true, predicted = scene.targets
    if target not in [*names, *range(len(names))]:
        raise ValueError(
            f"target must be from 0 to {len(names) - 1}, or among {list_names(names)}; "
            f"got {target!r}."
        )
    target = names.index(target) if isinstance(target, str) else target
    size = min(len(true), _MOST_POINTS)
    kept = np.sort(np.random.default_rng(0).choice(len(true), size, replace=False))
    note = f" Shown: {count(size, 'row')}, chosen at random." * (size < len(true))
    index = np.flatnonzero(scene.is_labelled)[kept]
    return shorten(names[target], 40), true[kept, target], predicted[kept, target], index, note


def _dots(ax: Axes, x: Any, y: Any) -> None:
    size, alpha = np.clip(8000 / len(x), 4, 24), float(np.clip(1500 / len(x), 0.2, 0.7))
    ax.scatter(x, y, s=size, color=BLUE, alpha=alpha, linewidths=0, rasterized=True)
