"""Inputs beside their reconstructions."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from saestack.compute.arrays import Floats
from saestack.data.inputs import Encoded
from saestack.estimators.stacked import StackedAutoencoder
from saestack.plots.drawing import (
    BLUE,
    GREY,
    LITERAL,
    ORANGE,
    Drawing,
    axes_or_new,
    draw_tiles,
    legend,
    shorten,
)
from saestack.plots.features import Kind, Model
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_USUAL_ROWS = {"tiles": 32, "curves": 4, "columns": 3}
_TILES_A_LINE, _MOST_COLUMNS = 8, 16


def reconstructions(
    model: Model,
    X: Any,
    *,
    n_rows: int | None = None,
    image_shape: Sequence[int] | None = None,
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
    scene = Scene.of(model, X, image_shape=image_shape, kind=kind)
    model, kind, note = scene.model, scene.features.kind, ""
    if not hasattr(model, "reconstruct"):
        if not model.layers_:
            raise ValueError("This model has no decoders: it had no unsupervised pre-training.")
        model = StackedAutoencoder.from_layers(model.layers_)
        note = " These come from the layers as pre-training left them."
    if n_rows is not None and n_rows < 1:
        raise ValueError(f"n_rows must be at least 1; got {n_rows}.")
    rows = scene.sample[: n_rows or _USUAL_ROWS[kind]]
    rebuilt, ax = model.reconstruct(Encoded(rows, None)), axes_or_new(ax)
    caption = {"tiles": _tiles, "curves": _curves, "columns": _columns}[kind](
        ax, scene, rows, rebuilt
    )
    return Drawing(ax, caption + note, rebuilt, scene.sample_index[: len(rows)])


def _tiles(ax: Axes, scene: Scene, rows: Floats, rebuilt: Floats) -> str:
    per_line = min(len(rows), _TILES_A_LINE)
    n_lines, shape = -(-len(rows) // per_line), scene.features.image_shape
    tiles = np.ones((2, n_lines * per_line, *shape))
    tiles[:, : len(rows)] = scene.as_pictures(rows), scene.as_pictures(rebuilt)
    paired = tiles.reshape(2, n_lines, per_line, *shape).swapaxes(0, 1)
    down, _ = draw_tiles(ax, paired.reshape(-1, *shape), per_line)
    lines = np.arange(2 * n_lines) * down + (shape[0] - 1) / 2
    ax.set_yticks(lines, ["input", "rebuilt"] * n_lines, size="small")
    return "Rows chosen at random, each above what the model rebuilds from its codes."


def _curves(ax: Axes, scene: Scene, rows: Floats, rebuilt: Floats) -> str:
    # Spectra differ little beside what they share, so any model would look perfect on raw ones.
    mean, (positions, label) = scene.sample.mean(axis=0), scene.features.axis()
    given = ax.plot(positions, (rows - mean).T, color=BLUE, linewidth=2.6, alpha=0.4)
    made = ax.plot(positions, (rebuilt - mean).T, color=ORANGE, linewidth=0.9)
    legend(ax, [given[0], made[0]], ["input", "rebuilt"])
    ax.set(xlabel=label, ylabel="difference from the average row")
    ax.margins(x=0)
    return (
        f"{count(len(rows), 'row')} chosen at random, and what the model rebuilds from the codes."
    )


def _columns(ax: Axes, scene: Scene, rows: Floats, rebuilt: Floats) -> str:
    mean, spread = scene.sample.mean(axis=0), scene.sample.std(axis=0)
    is_dull = spread == 0
    if scene.model.columns_ is not None:
        is_dull |= scene.model.columns_.indicator_mask
    shown = np.sort(np.argsort(is_dull, kind="stable")[:_MOST_COLUMNS])
    given, made = (((x - mean) / np.where(spread, spread, 1))[:, shown] for x in (rows, rebuilt))
    reach = 1.25 * max(abs(given).max(), abs(made).max(), 1)
    centres = 2 * reach * np.arange(len(rows))
    lines = np.broadcast_to(np.arange(len(shown)), given.shape)
    starts = centres.repeat(len(shown))
    bars = ax.barh(lines.ravel(), given.ravel(), 0.7, starts, color=BLUE, alpha=0.4)
    dots = ax.scatter(made + centres[:, None], lines, s=14, color=ORANGE, zorder=3)
    ax.vlines(centres, -0.6, len(shown) - 0.4, GREY, linewidth=0.6)
    legend(ax, [bars[0], dots], ["input", "rebuilt"])
    names = [shorten(scene.row_names[row], 20) for row in scene.sample_index[: len(rows)]]
    ax.set_xticks(centres, [textwrap.fill(name, 11) for name in names], size="small", **LITERAL)
    names = [shorten(scene.features.names[column], 20) for column in shown]
    ax.set_yticks(lines[0], names, size="small", **LITERAL)
    ax.set(xlim=(-reach, centres[-1] + reach), ylim=(len(shown) - 0.4, -0.6), frame_on=False)
    ax.tick_params(length=0)
    some = f" Shown: {len(shown)} of {scene.n_columns:,} columns." * (len(shown) < scene.n_columns)
    return (
        "Rows chosen at random. A bar is the distance from the column's mean, in standard "
        f"deviations. A perfect reconstruction puts the dot at its tip.{some}"
    )
