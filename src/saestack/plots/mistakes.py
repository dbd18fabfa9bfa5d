"""The pictures that a model gets most wrong, or finds most unusual."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from saestack.plots.drawing import LITERAL, Drawing, axes_or_new, draw_tiles, shorten
from saestack.plots.features import Model
from saestack.plots.outliers import farthest_rows
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_TILES, _TILES_A_LINE = 18, 6


def worst_rows(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    image_shape: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Drawing:
    """For pictures, draw a classifier's surest mistakes, or a detector's farthest rows.

    Returns
    -------
    Drawing
        ``values`` are the probabilities of the wrong classes, or the distances, and ``index``
        their rows.
    """
    scene = Scene.of(model, X, y, image_shape=image_shape, kind="tiles")
    if scene.task == "outliers":
        index = farthest_rows(scene, _TILES)
        values, labels = scene.predictions[index], [shorten(scene.row_names[i], 11) for i in index]
        caption = "The rows that lie farthest from normal, the farthest first."
    else:
        index, values, labels, caption = _surest_mistakes(scene)
    ax, (height, width, _) = axes_or_new(ax), scene.features.image_shape
    tiles = np.ones((_TILES, *scene.features.image_shape))
    if len(index):
        tiles[: len(index)] = scene.as_pictures(scene.rows(index))
    n_lines = max(-(-len(index) // _TILES_A_LINE), 1)
    down, across = draw_tiles(ax, tiles[: n_lines * _TILES_A_LINE], _TILES_A_LINE, room=0.45)
    for position, label in enumerate(labels):
        line, place = divmod(position, _TILES_A_LINE)
        left, top = place * across + (width - 1) / 2, line * down + 1.06 * height - 0.5
        ax.text(
            left, top, label, ha="center", va="top", size=8.5 if len(label) < 10 else 7.5, **LITERAL
        )
    return Drawing(ax, caption, values, index)


def _surest_mistakes(scene: Scene) -> tuple[NDArray[np.intp], NDArray[Any], list[str], str]:
    scene.require("classify", "AutoencoderClassifier or outlier detector", labelled=True)
    names, true, predicted = scene.classes
    wrong, rows = np.flatnonzero(true != predicted), np.flatnonzero(scene.is_labelled)
    sureness = scene.probabilities[rows[wrong]].max(axis=1)
    surest = np.argsort(-sureness, kind="stable")[:_TILES]
    pairs = [(names[true[i]], names[predicted[i]]) for i in wrong[surest]]
    gap = " " if all(len(a + b) < 8 for a, b in pairs) else "\n"
    labels = [f"{shorten(a, 11)}{gap}→ {shorten(b, 9)}" for a, b in pairs]
    caption = f"Of {count(len(wrong), 'mistake')}, those that the model was surest of, as true → "
    caption += "predicted. Wrong labels tend to turn up here."
    return rows[wrong[surest]], sureness[surest], labels, caption
