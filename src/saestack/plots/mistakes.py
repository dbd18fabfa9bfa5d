"""The pictures that a model gets most wrong, or finds most unusual."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from saestack.plots.drawing import LITERAL, Drawing, axes_or_new, count, draw_tiles, shorten
from saestack.plots.features import Model
from saestack.plots.outliers import farthest_rows
from saestack.plots.trial import Trial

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
    trial = Trial.of(model, X, y, image_shape=image_shape, kind="tiles")
    if trial.task == "outliers":
        index = farthest_rows(trial, _TILES)
        values, labels = trial.predictions[index], [shorten(trial.row_names[i], 11) for i in index]
        caption = "The rows that lie farthest from normal, the farthest first."
    else:
        index, values, labels, caption = _surest_mistakes(trial)
    ax, (height, width, _) = axes_or_new(ax), trial.features.image_shape
    tiles = np.ones((_TILES, *trial.features.image_shape))
    if len(index):
        tiles[: len(index)] = trial.as_pictures(trial.rows(index))
    n_lines = max(-(-len(index) // _TILES_A_LINE), 1)
    down, across = draw_tiles(ax, tiles[: n_lines * _TILES_A_LINE], _TILES_A_LINE, room=0.45)
    for position, label in enumerate(labels):
        line, place = divmod(position, _TILES_A_LINE)
        left, top = place * across + (width - 1) / 2, line * down + 1.06 * height - 0.5
        ax.text(
            left, top, label, ha="center", va="top", size=8.5 if len(label) < 10 else 7.5, **LITERAL
        )
    return Drawing(ax, caption, values, index)


def _surest_mistakes(trial: Trial) -> tuple[NDArray[np.intp], NDArray[Any], list[str], str]:
    trial.require("classify", "AutoencoderClassifier or outlier detector", labelled=True)
    names, true, predicted = trial.classes
    wrong, rows = np.flatnonzero(true != predicted), np.flatnonzero(trial.is_labelled)
    caption = f"Of {count(len(wrong), 'mistake')}, those that the model was surest of"
    if len(wrong) > len(trial.sample):
        wrong = np.random.default_rng(0).choice(wrong, len(trial.sample), replace=False)
        caption += f" among {len(wrong):,} chosen at random"
    sureness = np.empty(0)
    if len(wrong):
        sureness = trial.network.predict_proba(trial.rows(rows[wrong])).max(axis=1)
    surest = np.argsort(-sureness, kind="stable")[:_TILES]
    pairs = [(names[true[i]], names[predicted[i]]) for i in wrong[surest]]
    gap = " " if all(len(a + b) < 8 for a, b in pairs) else "\n"
    labels = [f"{shorten(a, 11)}{gap}→ {shorten(b, 9)}" for a, b in pairs]
    caption += ", as true → predicted. Wrong labels tend to turn up here."
    return rows[wrong[surest]], sureness[surest], labels, caption
