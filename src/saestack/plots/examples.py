"""Pictures of single rows: a unit's strongest, a model's worst, and some beside their rebuilds."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from saestack.compute.arrays import Floats
from saestack.compute.rows import Positions
from saestack.data.inputs import Encoded
from saestack.estimators.stacked import StackedAutoencoder
from saestack.plots.drawing import LITERAL, Drawing, axes_or_new, bare, draw_tiles, legend, shorten
from saestack.plots.features import ImageShape, Kind, Model
from saestack.plots.gallery import Units, choose_units
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_BLOCK_ROWS, _BLOCK_CELLS = 16_384, 2**23
_N_WORST, _MOST_COLUMNS = 18, 16


def strongest_rows(
    model: Model,
    X: object,
    *,
    layer: int = -1,
    units: Units = None,
    n_rows: int | None = None,
    row_names: object = None,
    image_shape: ImageShape = None,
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
    scene, ax = Scene.of(model, X, None, image_shape, kind, row_names), axes_or_new(ax)
    chosen = choose_units(scene.model, layer, 8 if units is None else units)
    n_rows = _count(n_rows, 10 if scene.features.kind == "tiles" else 3)
    best, lines = find_strongest(scene, layer, chosen, n_rows)[0], [f"unit {n}" for n in chosen]
    if scene.features.kind == "tiles":
        tiles = scene.as_tiles(scene.rows(best.ravel().clip(0)))
        tiles[best.ravel() < 0] = 1
        draw_tiles(ax, tiles, n_rows, lines)
    else:
        for line, place in np.argwhere(best >= 0):
            name = shorten(scene.name(best[line, place]), max(54 // n_rows, 6))
            ax.text(place + 0.05, line, name, va="center", **LITERAL)
        bare(ax, lines)
        ax.set(xlim=(0, n_rows), ylim=(len(chosen) - 0.5, -0.5))
    caption = "Each line holds the rows that excite one unit most, the strongest first."
    return Drawing(ax, caption, best, chosen)


def find_strongest(
    scene: Scene, layer: int, units: Positions, n_rows: int
) -> tuple[Positions, Floats, Positions, Floats]:
    """Each unit's strongest rows (−1: none) and its codes there; its count and sum of all codes.

    One pass over blocks, in which sparse codes stay sparse.
    """
    best = np.full((len(units), n_rows), -1, np.intp)
    strength = np.full(best.shape, -np.inf)
    n_active, total = np.zeros(len(units), np.intp), np.zeros(len(units))
    width = max(scene.n_columns, 0 if scene.is_top_k else max(scene.model.hidden_layer_sizes_))
    for start in range(0, scene.n_rows, size := np.clip(_BLOCK_CELLS // width, 1, _BLOCK_ROWS)):
        block = Encoded(scene.model.inputs_.filled(scene.matrix[start : start + size]), None)
        found = sparse.coo_array(scene.model.transform(block, layer)[:, units])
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


def worst_rows(
    model: Model,
    X: object,
    y: object = None,
    *,
    image_shape: ImageShape = None,
    ax: Axes | None = None,
) -> Drawing:
    """For pictures, draw a classifier's surest mistakes, or a detector's farthest rows.

    Returns
    -------
    Drawing
        ``values`` are the probabilities of the wrong classes, or the distances, and ``index``
        their rows.
    """
    scene, ax = Scene.of(model, X, y, image_shape, "tiles"), axes_or_new(ax)
    if scene.task == "outliers":
        index = scene.farthest(_N_WORST)
        values, labels = scene.predictions[index], [shorten(scene.name(row), 11) for row in index]
        caption = "The rows that lie farthest from normal, the farthest first."
    else:
        scene.require("classify", "AutoencoderClassifier or outlier detector")
        (names, true, predicted), rows = scene.classes, np.flatnonzero(scene.is_labelled)
        wrong, sureness = np.flatnonzero(true != predicted), scene.probabilities[rows].max(axis=1)
        surest = wrong[np.argsort(-sureness[wrong], kind="stable")[:_N_WORST]]
        index, values = rows[surest], sureness[surest]
        gap = " " if max(map(len, names)) < 4 else "\n"
        pairs = ((names[true[row]], names[predicted[row]]) for row in surest)
        labels = [f"{shorten(right, 11)}{gap}→ {shorten(given, 9)}" for right, given in pairs]
        caption = f"Of {count(len(wrong), 'mistake')}, those that the model was surest of, as "
        caption += "true → predicted. Wrong labels tend to turn up here."
    shown = scene.rows(index) if len(index) else scene.sample[:0]
    draw_tiles(ax, scene.as_tiles(shown), 6, below=labels)
    return Drawing(ax, caption, values, index)


def reconstructions(
    model: Model,
    X: object,
    *,
    n_rows: int | None = None,
    image_shape: ImageShape = None,
    kind: Kind = "auto",
    ax: Axes | None = None,
) -> Drawing:
    """Draw rows chosen at random beside their reconstructions.

    A classifier or regressor has no decoders, so its pre-trained layers are shown.

    Parameters
    ----------
    model : fitted estimator, or a Pipeline that ends in one
    X : array or DataFrame
    n_rows : int, optional
        By default 32 pictures, 4 curves, or 3 rows of a table.
    image_shape, kind, ax
        As in `filters`.

    Returns
    -------
    Drawing
        ``values`` are the reconstructions, in the data's own units, and ``index`` their rows.
    """
    scene, ax = Scene.of(model, X, None, image_shape, kind), axes_or_new(ax)
    model, caption = scene.model, "Rows chosen at random, and what the model rebuilds of them."
    if not hasattr(model, "reconstruct"):
        if not model.layers_:
            raise ValueError("This model has no decoders: it had no unsupervised pre-training.")
        model = StackedAutoencoder.from_layers(model.layers_)
        caption = "Rows chosen at random, and what the pre-trained layers rebuild of them."
    kinds = {"tiles": (_tiles, 32), "curves": (_curves, 4), "columns": (_columns, 3)}
    draw, usual = kinds[scene.features.kind]
    rows = scene.sample[: _count(n_rows, usual)]
    rebuilt = model.reconstruct(Encoded(rows, None))
    caption += draw(ax, scene, rows, rebuilt)
    return Drawing(ax, caption, rebuilt, scene.sample_index[: len(rows)])


def _count(n_rows: int | None, usual: int) -> int:
    if n_rows is not None and n_rows < 1:
        raise ValueError(f"n_rows must be at least 1; got {n_rows}.")
    return n_rows or usual


def _tiles(ax: Axes, scene: Scene, rows: Floats, rebuilt: Floats) -> str:
    per_line = min(len(rows), 8)
    spare = [(0, 0), (0, -len(rows) % per_line), (0, 0)]
    both = np.pad([rows, rebuilt], spare, constant_values=np.inf)  # which is drawn white
    lines = both.reshape(2, -1, per_line * scene.n_columns).swapaxes(0, 1)
    draw_tiles(ax, scene.as_tiles(lines), per_line, ["input", "rebuilt"] * len(lines))
    return ""


def _curves(ax: Axes, scene: Scene, rows: Floats, rebuilt: Floats) -> str:
    # Spectra differ little beside what they share, so any model would look perfect on raw ones.
    mean, (positions, label) = scene.sample.mean(axis=0), scene.features.axis()
    step = np.ptp(rows - mean) * np.arange(len(rows))
    given = ax.plot(positions, (rows - mean).T - step, color="C0", linewidth=2.6, alpha=0.4)
    made = ax.plot(positions, (rebuilt - mean).T - step, color="C1", linewidth=0.9)
    legend(ax, {"input": given[0], "rebuilt": made[0]})
    ax.set(xlabel=label, xmargin=0, yticks=[])
    return " Each curve is a difference from the average row."


def _columns(ax: Axes, scene: Scene, rows: Floats, rebuilt: Floats) -> str:
    mean, spread = scene.sample.mean(axis=0), scene.sample.std(axis=0)
    columns = scene.model.columns_
    is_dull = (spread == 0) | (columns is not None and columns.indicator_mask)
    shown = np.sort(np.argsort(is_dull, kind="stable")[:_MOST_COLUMNS])
    given, made = (((x - mean) / np.where(spread, spread, 1))[:, shown] for x in (rows, rebuilt))
    reach, lines = 1.25 * max(abs(given).max(), abs(made).max(), 1), np.arange(len(shown))
    centres = 2 * reach * np.arange(len(rows))
    for centre, tips, dots in zip(centres, given, made, strict=True):
        bars = ax.barh(lines, tips, 0.7, centre, color="C0", alpha=0.4)
        handles = {"input": bars[0], "rebuilt": ax.plot(centre + dots, lines, "C1.")[0]}
        ax.axvline(centre, color="grey", linewidth=0.6)
    legend(ax, handles)
    bare(ax, [shorten(scene.features.names[column], 20) for column in shown])
    names = (shorten(scene.name(row), 20) for row in scene.sample_index[: len(rows)])
    ax.set_xticks(centres, [textwrap.fill(name, 11) for name in names], **LITERAL)
    ax.set(xlim=(-reach, centres[-1] + reach), ylim=(len(shown) - 0.4, -0.6))
    some = f" Shown: {len(shown)} of {scene.n_columns:,} columns." * (len(shown) < scene.n_columns)
    return f" A bar is the distance from the column's mean, in standard deviations.{some}"
