"""Pictures of the codes: a map of the rows, and the rows that excite each unit most."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS, to_rgba_array
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from saestack.compute.arrays import Floats
from saestack.plots.drawing import (
    BLUE,
    COLOURS,
    GREY,
    LITERAL,
    Drawing,
    axes_or_new,
    bare,
    draw_tiles,
    legend,
    legend_dot,
    shorten,
)
from saestack.plots.features import Kind, Model
from saestack.plots.gallery import Units, choose_units
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_MOST_COLOURS = 10


def code_map(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    layer: int = -1,
    reducer: Any = None,
    ax: Axes | None = None,
) -> Drawing:
    """Draw the codes of up to 2,000 rows, chosen at random, in two dimensions.

    Parameters
    ----------
    model : fitted estimator, or a Pipeline that ends in one
    X : array or DataFrame
    y : array, optional
        Labels or numbers to colour the rows by. The default is the model's predictions, if any.
    layer : int, default=-1
    reducer : optional
        Anything with ``fit_transform``, such as ``TSNE()``. The default is principal components.
    ax : Axes, optional

    Returns
    -------
    Drawing
        ``values`` are the points, of shape (n_drawn, 2), and ``index`` their rows.
    """
    scene = Scene.of(model, X, y)
    codes, index = scene.codes(scene.sample, layer), scene.sample_index
    points = _principal_plane(codes) if reducer is None else reducer.fit_transform(codes)
    points, ax = np.asarray(points), axes_or_new(ax)
    colouring = _scatter(ax, points, scene)
    ax.set(xticks=[], yticks=[])
    how = "their two principal components" if reducer is None else type(reducer).__name__
    shown = count(len(index), "row") + " chosen at random" * (len(index) < scene.n_rows)
    caption = f"The codes of {shown}, flattened to {how}{colouring}. Similar rows lie together."
    return Drawing(ax, caption, points, index)


def strongest_rows(
    model: Model,
    X: Any,
    *,
    layer: int = -1,
    units: Units = None,
    n_rows: int | None = None,
    row_names: Any = None,
    image_shape: Sequence[int] | None = None,
    kind: Kind = "auto",
    ax: Axes | None = None,
) -> Drawing:
    """Draw the rows that excite each unit most: as tiles, or else by name.

    Parameters
    ----------
    model : fitted estimator, or a Pipeline that ends in one
    X : array or DataFrame
    layer : int, default=-1
    units : int or sequence of int, default=8
        As in `filters`.
    n_rows : int, optional
        Rows for each unit. By default 10 tiles, or 3 names.
    row_names : sequence, optional
        By default a DataFrame's ID column or index, or else each row's position.
    image_shape, kind, ax
        As in `filters`.

    Returns
    -------
    Drawing
        ``values`` are positions in X, of shape (n_units, n_rows), the strongest first, and −1
        where too few rows excite a unit. ``index`` are the units.
    """
    scene = Scene.of(model, X, image_shape=image_shape, row_names=row_names, kind=kind)
    chosen = choose_units(scene.model, scene.model._depth(layer), 8 if units is None else units)
    is_pictures = scene.features.kind == "tiles"
    if n_rows is None:
        n_rows = 10 if is_pictures else 3
    if n_rows < 1:
        raise ValueError(f"n_rows must be at least 1; got {n_rows}.")
    best, *_ = find_strongest(scene, layer, chosen, n_rows)
    ax, lines = axes_or_new(ax), np.arange(len(chosen), dtype=float)
    if is_pictures:
        tiles = scene.as_pictures(scene.rows(best.ravel().clip(0)))
        tiles[best.ravel() < 0] = 1
        down, _ = draw_tiles(ax, tiles, n_rows)
        lines = lines * down + (tiles.shape[1] - 1) / 2
    else:
        for line, place in np.argwhere(best >= 0):
            name = shorten(scene.row_names[best[line, place]], max(48 // n_rows, 6))
            ax.text(place + 0.05, line, name, va="center", size="small", **LITERAL)
        ax.set(xlim=(0, n_rows), ylim=(len(chosen) - 0.5, -0.5))
        bare(ax)
    ax.set_yticks(lines, [f"unit {unit}" for unit in chosen], size="small")
    caption = "Each line holds the rows that excite one unit most, the strongest first."
    return Drawing(ax, caption, best, chosen)


def find_strongest(
    scene: Scene, layer: int, units: NDArray[np.intp], n_rows: int
) -> tuple[NDArray[np.intp], Floats, NDArray[np.intp], Floats]:
    """Each unit's strongest rows (−1: none) and its codes there; its count and sum of all codes.

    One pass over blocks, in which sparse codes stay sparse.
    """
    best = np.full((len(units), n_rows), -1, np.intp)
    strength = np.full(best.shape, -np.inf)
    n_active, total = np.zeros(len(units), np.intp), np.zeros(len(units))
    for start, block in scene.blocks(0 if scene.is_top_k else max(scene.model.hidden_layer_sizes_)):
        codes = scene.codes(block, layer)[:, units]
        found = sparse.coo_array(codes)
        found.eliminate_zeros()
        n_active += np.bincount(found.col, minlength=len(units))
        total += np.bincount(found.col, found.data, len(units))
        beats = found.data > strength[found.col, -1]
        unit = np.concatenate([np.repeat(np.arange(len(units)), n_rows), found.col[beats]])
        row = np.concatenate([best.ravel(), start + found.row[beats].astype(np.intp)])
        value = np.concatenate([strength.ravel(), found.data[beats]])
        order = np.lexsort((-value, unit))
        firsts = np.searchsorted(unit[order], np.arange(len(units)))
        kept = order[firsts[:, None] + np.arange(n_rows)]
        best, strength = row[kept], value[kept]
    return best, strength, n_active, total


def _principal_plane(codes: Any) -> Floats:
    """Sparse codes can't be centred, so they are first reduced to a few directions that can."""
    if sparse.issparse(codes):
        left, lengths, _ = randomized_svd(codes, min(32, *codes.shape), random_state=0)
        codes = left * lengths
    left, lengths, _ = randomized_svd(codes - codes.mean(axis=0), 2, random_state=0)
    return np.pad(left * lengths, ((0, 0), (0, 2 - len(lengths))))


def _scatter(ax: Axes, points: Floats, scene: Scene) -> str:
    """Draw the points, and say what their colours mean."""
    size = float(np.clip(9000 / len(points), 7, 26))
    style: dict[str, Any] = {"s": size, "linewidths": 0, "alpha": 0.8, "rasterized": True}
    (x, y), (values, name) = points.T[:2], _colour_values(scene)
    if values is None:
        ax.scatter(x, y, color=BLUE, **style)
        return ""
    commonest = values.value_counts(sort=True).index
    is_amount = values.dtype.kind in "iuf" and len(commonest) > _MOST_COLOURS
    if scene.task == "regress" or (is_amount and scene.task != "classify"):
        dots = ax.scatter(x, y, c=values.astype(float), **style)
        ax.figure.colorbar(dots, ax=ax, aspect=30)
        return f" and coloured by {name}"
    shown = commonest[:_MOST_COLOURS].sort_values(key=_text_or_number)
    if name == "verdict":
        shown = pd.Index(["normal", "flagged"])
    colours = COLOURS if len(shown) <= len(COLOURS) else list(TABLEAU_COLORS)
    places, palette = shown.get_indexer(values), to_rgba_array(colours[: len(shown)])
    is_shown = places >= 0
    ax.scatter(x[~is_shown], y[~is_shown], color=GREY, **style).set_alpha(0.2)
    ax.scatter(x[is_shown], y[is_shown], color=palette[places[is_shown]], **style)
    labels = [shorten(label, 18) for label in shown]
    handles = [legend_dot(colour) for colour in palette]
    legend(ax, handles, labels, max(50 // (max(map(len, labels)) + 4), 1))
    rest = f" (the {_MOST_COLOURS} commonest)" * (len(commonest) > _MOST_COLOURS)
    return f" and coloured by {name}{rest}"


def _text_or_number(labels: Any) -> Any:
    return labels if labels.dtype.kind in "iufb" else labels.astype(str)


def _colour_values(scene: Scene) -> tuple[Any, str]:
    index, noun = scene.sample_index, "target" if scene.task == "regress" else "label"
    if scene.y is not None and scene.is_labelled[index].any():
        table = scene.y.reshape(scene.n_rows, -1)[index]
        values = pd.Series(table[:, 0]).infer_objects()
        if values.dtype.kind in "iub":
            values = values.convert_dtypes()  # so that a gap doesn't turn 3 into 3.0
        first = "the first " * (table.shape[1] > 1)
        return values.where(scene.is_labelled[index]), first + noun
    if scene.task == "outliers":
        return pd.Series(np.where(scene.is_flagged[index], "flagged", "normal")), "verdict"
    if scene.task == "features":
        return None, ""
    return pd.Series(scene.predictions.reshape(scene.n_rows, -1)[index, 0]), f"predicted {noun}"
