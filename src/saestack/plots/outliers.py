"""Pictures of which rows are unusual, and in which columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from saestack.data.inputs import Encoded
from saestack.plots.drawing import (
    BLUE,
    INK,
    LITERAL,
    ORANGE,
    Drawing,
    axes_or_new,
    bare,
    label_rows,
    legend,
    legend_dot,
    log_scale,
    shorten,
)
from saestack.plots.features import Kind, Model
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_MOST_POINTS, _MOST_COLUMNS = 20_000, 12


def outlier_scores(model: Model, X: Any, y: Any = None, *, ax: Axes | None = None) -> Drawing:
    """Draw each row's distance from normal, in the order of the rows, with the threshold.

    ``y`` marks the known outliers, with True or 1 among False or 0, or with −1 among 1. If a
    DataFrame's ID column or index holds times, they make the horizontal axis.

    Returns
    -------
    Drawing
        ``values`` are the distances (minus ``score_samples``), and ``index`` their rows. Of more
        than 20,000 rows, each short run is shown by its farthest row and its first.
    """
    scene = Scene.of(model, X, y)
    scene.require("outliers", "AutoencoderOutlierDetector")
    distances, index = scene.predictions, np.arange(scene.n_rows)
    caption = "Rows above the dashed line are flagged."
    if scene.n_rows > _MOST_POINTS:
        run = -(-2 * scene.n_rows // _MOST_POINTS)
        runs = np.pad(distances, (0, -scene.n_rows % run)).reshape(-1, run)
        index = np.union1d(index[::run], index[::run] + runs.argmax(axis=1))
        caption += f" Of every {run:,} rows, the first and the farthest are shown."
    is_marked, names = scene.is_flagged, ["normal", "flagged"]
    if scene.is_outlier is not None:
        is_marked, names = np.zeros(scene.n_rows, bool), ["other rows", "known outliers"]
        is_marked[scene.is_labelled] = scene.is_outlier
    ax, size = axes_or_new(ax), float(np.clip(6000 / len(index), 3, 20))
    x, marked = scene.row_names.along(index), is_marked[index]
    handles: list[Any] = []
    for part, colour in ((~marked, BLUE), (marked, ORANGE)):
        heights = distances[index[part]]
        ax.scatter(x[part], heights, s=size, color=colour, linewidths=0, rasterized=True)
        handles.append(legend_dot(colour))
    handles.append(ax.axhline(-scene.model.offset_, color=INK, linestyle="--", linewidth=1))
    legend(ax, handles, [*names, "threshold"])
    if distances.max() > 10 * min(np.median(distances), -scene.model.offset_) > 0:
        log_scale(ax)
    ax.set_ylabel("distance from normal")
    label_rows(ax, x)
    return Drawing(ax, caption, distances[index], index)


def outlier_columns(
    model: Model,
    X: Any,
    *,
    image_shape: Sequence[int] | None = None,
    kind: Kind = "auto",
    ax: Axes | None = None,
) -> Drawing:
    """Draw the columns to blame: each one's mean share of the flagged rows' distance.

    Pass one row to explain that row. If no row is flagged, the ten farthest stand in. Where
    several sensors were cut into windows, each sensor's moments are added up.

    Returns
    -------
    Drawing
        ``values`` are the shares of all columns, the largest first, and ``index`` their names.
    """
    scene = Scene.of(model, X, image_shape=image_shape, kind=kind)
    scene.require("outliers", "AutoencoderOutlierDetector")
    rows = np.flatnonzero(scene.is_flagged)
    which = f"the {count(len(rows), 'flagged row')}"
    if not len(rows):
        rows = farthest_rows(scene, 10)
        which = f"the {count(len(rows), 'farthest row')} (none is flagged)"
    elif len(rows) > len(scene.sample):
        rows = np.random.default_rng(0).choice(rows, len(scene.sample), replace=False)
        which = f"{len(rows):,} of {which}"
    shares = scene.model.column_shares(Encoded(scene.rows(rows), None)).mean(
        axis=0, dtype=np.float64
    )
    features, ax = scene.features, axes_or_new(ax)
    caption = f"Each column's share of the distance from normal, averaged over {which}."
    names = np.array(features.names, dtype=object)
    if features.kind == "columns" and features.sources != features.names:
        places, names = pd.factorize(np.array(features.sources, dtype=object))
        shares = np.bincount(places, shares)
        caption += " A window's moments are added up."
    order = np.argsort(-shares, kind="stable")
    if features.kind == "tiles":
        heat = ax.imshow(shares.reshape(features.image_shape).sum(axis=2), cmap="Oranges", vmin=0)
        ax.figure.colorbar(heat, ax=ax, aspect=30, format=PercentFormatter(1))
        bare(ax)
    elif features.kind == "curves":
        positions, label = features.axis()
        ax.fill_between(positions, shares, color=ORANGE, linewidth=0.6)
        ax.set(xlabel=label, ylabel="share of the distance", xmargin=0, ylim=(0, None))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        top = order[:_MOST_COLUMNS]
        bars = ax.barh(np.arange(len(top)), shares[top], 0.7, color=ORANGE)
        ax.bar_label(bars, [f"{share:.1%}" for share in shares[top]], padding=3, size="small")
        bare(ax)
        ax.set_yticks(np.arange(len(top)), list(map(shorten, names[top])), size="small", **LITERAL)
        ax.set(xlim=(0, 1.15 * shares.max()), ylim=(max(len(top), 5) - 0.5, -0.5))
    return Drawing(ax, caption, shares[order], names[order])


def farthest_rows(scene: Scene, n_rows: int) -> NDArray[np.intp]:
    return np.argsort(-scene.predictions, kind="stable")[:n_rows]
