"""Pictures of which rows are unusual, and in which columns."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from saestack.data.inputs import Encoded
from saestack.plots import drawing
from saestack.plots.drawing import Drawing, axes_or_new, shorten
from saestack.plots.features import ImageShape, Kind, Model
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_MOST_POINTS, _MOST_COLUMNS = 20_000, 12


def outlier_scores(model: Model, X: object, y: object = None, *, ax: Axes | None = None) -> Drawing:
    """Draw each row's distance from normal, in the order of the rows, with the threshold.

    ``y`` marks the known outliers, with True or 1 among False or 0, or with −1 among 1. If a
    DataFrame's ID column or index holds times, they make the horizontal axis.

    Returns
    -------
    Drawing
        ``values`` are the distances (minus ``score_samples``), and ``index`` their rows. Of more
        than 20,000 rows, each short run is shown by its farthest row and its first.
    """
    scene, ax = Scene.of(model, X, y), axes_or_new(ax)
    scene.require("outliers", "AutoencoderOutlierDetector")
    distances, index, threshold = scene.predictions, np.arange(scene.n_rows), -scene.model.offset_
    caption = "Rows above the dashed line are flagged."
    if scene.n_rows > _MOST_POINTS:
        run = -(-2 * scene.n_rows // _MOST_POINTS)
        runs = np.pad(distances, (0, -scene.n_rows % run)).reshape(-1, run)
        index = np.union1d(index[::run], index[::run] + runs.argmax(axis=1))
        caption += f" Of every {run:,} rows, the first and the farthest are shown."
    is_marked, names = scene.is_flagged, ["normal", "flagged"]
    if scene.main_score is not None:
        is_marked, names = np.zeros(scene.n_rows, bool), ["other rows", "known outliers"]
        is_marked[scene.is_labelled] = scene.is_outlier
    x, heights, handles = scene.along(index), distances[index], {}
    for kind, name in enumerate(names):
        part = is_marked[index] == kind
        handles[name] = drawing.scatter(ax, x[part], heights[part], color=f"C{kind}")
    drawing.legend(ax, handles | {"threshold": ax.axhline(threshold, c="k", ls="--", lw=1)})
    if distances.max() > 10 * min(np.median(distances), threshold) > 0:
        drawing.log_scale(ax)
    ax.set_ylabel("distance from normal")
    drawing.label_rows(ax, x)
    return Drawing(ax, caption, heights, index)


def outlier_columns(
    model: Model,
    X: object,
    *,
    image_shape: ImageShape = None,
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
    scene, ax = Scene.of(model, X, None, image_shape, kind), axes_or_new(ax)
    scene.require("outliers", "AutoencoderOutlierDetector")
    rows, features = np.flatnonzero(scene.is_flagged), scene.features
    which = count(len(rows), "flagged row") if len(rows) else "farthest rows, as none is flagged"
    rows = np.random.default_rng(0).permutation(rows if len(rows) else scene.farthest(10))
    each = scene.model.column_shares(Encoded(scene.rows(rows[: len(scene.sample)]), None))
    shares = pd.Series(each.mean(axis=0, dtype=float), pd.Index(features.names, object))
    if features.kind == "tiles":
        pixels = shares.to_numpy().reshape(features.image_shape).sum(axis=2)
        heat = ax.imshow(pixels, cmap="Oranges", vmin=0)
        ax.figure.colorbar(heat, ax=ax, aspect=30, format=PercentFormatter(1))
        drawing.bare(ax)
    elif features.kind == "curves":
        positions, label = features.axis()
        ax.fill_between(positions, shares, color="C1", linewidth=0.6)
        ax.set(xlabel=label, ylabel="share of the distance", xmargin=0, ylim=(0, None))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        shares = shares.groupby(np.array(features.sources, object), sort=False).sum()
        top = shares.nlargest(_MOST_COLUMNS)
        ax.bar_label(ax.barh(range(len(top)), top, 0.7, color="C1"), fmt="{:.1%}", padding=3)
        drawing.bare(ax, list(map(shorten, top.index)))
        ax.set(xlim=(0, 1.2 * top.max()), ylim=(max(len(top), 5) - 0.5, -0.5))
    caption = f"Each column's share of the distance from normal, averaged over the {which}."
    shares = shares.sort_values(ascending=False, kind="stable")
    return Drawing(ax, caption, shares.to_numpy(), shares.index.to_numpy(object))
