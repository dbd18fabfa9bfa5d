"""A map of the rows' codes."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.extmath import randomized_svd

from saestack.compute.arrays import Floats
from saestack.data.inputs import Encoded
from saestack.plots.drawing import Drawing, axes_or_new, legend, scatter, shorten
from saestack.plots.features import Model
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_COLOURS = colormaps["tab10"].with_extremes(under="lightgrey")


def code_map(
    model: Model,
    X: object,
    y: object = None,
    *,
    layer: int = -1,
    reducer: BaseEstimator | None = None,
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
    scene, ax = Scene.of(model, X, y), axes_or_new(ax)
    codes, index = scene.model.transform(Encoded(scene.sample, None), layer), scene.sample_index
    points = np.asarray(_plane(codes) if reducer is None else reducer.fit_transform(codes))
    values, name = _colouring(scene)
    classes = values.value_counts().index
    is_amount = values.dtype.kind in "iuf" and len(classes) > _COLOURS.N
    if scene.task == "regress" or (is_amount and scene.task != "classify"):
        ax.figure.colorbar(scatter(ax, *points.T[:2], c=values.astype(float)), ax=ax, aspect=30)
    else:
        shown = pd.Index(sorted(classes[: _COLOURS.N], key=None if is_amount else str))
        places = shown.get_indexer(values)
        dots = scatter(ax, *points.T[:2], c=places, cmap=_COLOURS, vmin=-0.5, vmax=_COLOURS.N - 0.5)
        handles = dots.legend_elements(num=None)[0][-len(shown) :]
        if name:
            legend(ax, dict(zip((shorten(each, 18) for each in shown), handles, strict=True)))
        name += f" (the {_COLOURS.N} commonest)" * (len(classes) > _COLOURS.N)
    ax.set(xticks=[], yticks=[])
    how = "their two principal components" if reducer is None else type(reducer).__name__
    how += name and f" and coloured by {name}"
    rows = count(len(index), "row") + " chosen at random" * (len(index) < scene.n_rows)
    caption = f"The codes of {rows}, flattened to {how}. Similar rows lie together."
    return Drawing(ax, caption, points, index)


def _plane(codes: Floats | sparse.csr_array) -> Floats:
    """Sparse codes can't be centred, so they are first reduced to a few directions that can."""
    if sparse.issparse(codes):
        left, lengths, _ = randomized_svd(codes, min(32, *codes.shape), random_state=0)
        codes = left * lengths
    left, lengths, _ = randomized_svd(codes - codes.mean(axis=0), 2, random_state=0)
    return np.pad(left * lengths, ((0, 0), (0, 2 - len(lengths))))


def _colouring(scene: Scene) -> tuple[pd.Series, str]:
    """A value for each row of the sample, and what those are."""
    index, noun = scene.sample_index, "target" if scene.task == "regress" else "label"
    if len(scene.y) and (is_labelled := scene.is_labelled[index]).any():
        values = scene.y.iloc[index, 0].astype(object).convert_dtypes()  # a gap leaves 3 as 3
        return values.where(is_labelled), "the first " * (scene.y.shape[1] > 1) + noun
    if scene.task == "outliers":
        return pd.Series(np.where(scene.is_flagged[index], "outlier", "normal")), "verdict"
    if scene.task == "features":
        return pd.Series([""] * len(index)), ""
    return pd.Series(scene.predictions.reshape(scene.n_rows, -1)[index, 0]), f"predicted {noun}"
