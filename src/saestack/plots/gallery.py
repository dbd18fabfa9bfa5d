"""The filter gallery: what each unit looks for."""

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase

from saestack.compute.arrays import Floats
from saestack.compute.rows import Positions
from saestack.estimators.base import Estimator
from saestack.plots import drawing
from saestack.plots.drawing import LITERAL, Drawing, shorten
from saestack.plots.features import Features, ImageShape, Kind, Model, estimator_of
from saestack.storage.atomic import atomic_write
from saestack.workflow.messages import count

Units = int | Sequence[int] | Positions | None

_TOP_COLUMNS = 4


def filters(
    model: Model,
    layer: int = 0,
    *,
    image_shape: ImageShape = None,
    kind: Kind = "auto",
    units: Units = None,
    ax: Axes | None = None,
) -> Drawing:
    """Draw the change of input that excites each unit most.

    For the first layer that is the unit's weights. For a deeper one it is the filters below, mixed
    by its weights, which is a linear approximation. Tiles and curves are in the data's own units;
    named columns stay scaled, so that they can be compared. Whitened data is shown as ZCA leaves
    it: in its own columns, with coarse and fine detail equally strong.

    Parameters
    ----------
    model : fitted estimator, or a Pipeline that ends in one
    layer : int, default=0
        0 is the first hidden layer, and -1 the deepest. For a `PatchAutoencoder`, 0 is the finest
        scale.
    image_shape : (height, width) or (height, width, channels), optional
        Square pictures, grey or colour, are usually recognised without it.
    kind : {"auto", "tiles", "curves", "columns"}, default="auto"
        For pictures, spectra and tables.
    units : int or sequence of int, optional
        How many of the units with the largest weights, or which. By default 100 tiles, or 8.
    ax : Axes, optional

    Returns
    -------
    Drawing
        ``values`` are the filters, of shape (n_drawn, n_features), and ``index`` their units.
    """
    fitted, ax, caption = estimator_of(model), drawing.axes_or_new(ax), ""
    if banks := getattr(fitted, "filters_", None):
        if not -len(banks) <= layer < len(banks):
            raise ValueError(f"layer must be a scale from 0 to {len(banks) - 1}; got {layer}.")
        kind, n_units = "tiles" if banks[layer].ndim == 4 else "curves", len(banks[layer])
        chosen = _strongest(np.ones(n_units), _how_many(units, kind))
        shown = banks[layer][chosen]
        patterns = shown.reshape(len(chosen), -1)
        # Channels that aren't colours lie end to end in a curve, and side by side in a tile.
        if kind == "curves" or shown.shape[-1] != 3:
            shown = shown.swapaxes(-1, -2).reshape(*shown.shape[:-2], -1, 1)
        features = Features(kind, list(map(str, range(patterns.shape[1]))), shown.shape[1:])
    else:
        features, depth = Features.of(model, image_shape, kind), fitted._depth(layer)
        n_units = fitted.hidden_layer_sizes_[depth - 1]
        chosen = choose_units(fitted, layer, _how_many(units, features.kind))
        shown = patterns = _patterns(fitted, layer, chosen, features.kind)
        caption = " Above the first layer this is a linear approximation." * (depth > 1)
    shown = shown.reshape(len(chosen), -1)
    peaks = abs(shown).max(axis=1, keepdims=True)
    draw = {"tiles": _tiles, "curves": _curves, "columns": _columns}[features.kind]
    caption = draw(ax, features, shown / np.where(peaks > 0, peaks, 1), chosen) + caption
    if len(chosen) < n_units:
        caption += f" Shown: {len(chosen):,} of {count(n_units, 'unit')}."
    return Drawing(ax, caption, patterns, chosen)


def save_filters(
    model: Model,
    path: str | os.PathLike[str],
    *,
    layer: int = 0,
    image_shape: ImageShape = None,
    kind: Kind = "auto",
    units: Units = None,
) -> None:
    """Write the picture that `filters` draws, in the format of the suffix, such as .png or .pdf."""
    if (suffix := Path(path).suffix[1:].lower()) not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"Can't write {path} as a picture. End its name in .png or .pdf.")
    picture = io.BytesIO()  # on a full disk, the PDF writer would hide the cause
    with drawing.offscreen_axes(height=4.4) as ax:
        drawn = filters(model, layer, image_shape=image_shape, kind=kind, units=units, ax=ax)
        drawn.figure.savefig(picture, format=suffix, bbox_inches="tight", pad_inches=0.04)
    with atomic_write(path) as temporary:
        temporary.write_bytes(picture.getbuffer())


def choose_units(model: Estimator, layer: int, units: Units) -> Positions:
    """The units named, or that many whose weights in and out are largest."""
    depth = model._depth(layer)
    strength = np.ones(model.hidden_layer_sizes_[depth - 1])
    for axis, each in enumerate(model.network_.layers[depth - 1 : depth + 1]):
        strength *= np.linalg.norm(each.weight, axis=axis) if hasattr(each, "weight") else 1
    return _strongest(strength, units)


def _how_many(units: Units, kind: Kind) -> Units:
    return units if units is not None else 100 if kind == "tiles" else 8


def _strongest(strength: Floats, units: Units) -> Positions:
    n_units, chosen = len(strength), np.asarray(units)
    if chosen.dtype.kind in "iu" and chosen.ndim == 0 and chosen > 0:
        return np.argsort(-strength, kind="stable")[:chosen]
    if chosen.dtype.kind in "iu" and chosen.ndim == 1 and np.isin(chosen, range(n_units)).all():
        return chosen.astype(np.intp)
    raise ValueError(
        f"units must be a count above 0, or a list of units from 0 to {n_units - 1}; got {units!r}."
    )


def _patterns(model: Estimator, layer: int, units: Positions, kind: Kind) -> Floats:
    scaling, (*below, own) = model.scaling_, model.coefs_[: model._depth(layer)]
    patterns: Floats = own[:, units].T.astype(np.float64)
    for weight in reversed(below):
        patterns = patterns @ weight.T
    # Undo whitening's turn but not its stretch, under which the mean colour would drown edges.
    if scaling.unrotation is not None and scaling.method != "zca":
        patterns = patterns / np.linalg.norm(scaling.unrotation, axis=1) @ scaling.unrotation
    return patterns if kind == "columns" else patterns * scaling.scale


def _tiles(ax: Axes, features: Features, patterns: Floats, units: Positions) -> str:
    height, width, _ = shape = features.image_shape
    per_line = min(len(units), math.ceil(math.sqrt(len(units) * height / width)))
    drawing.draw_tiles(ax, (patterns.reshape(-1, *shape) + 1) / 2, per_line)
    return "Each tile is the pattern that excites one unit. Mid-grey pixels don't matter to it."


def _curves(ax: Axes, features: Features, patterns: Floats, units: Positions) -> str:
    (positions, label), levels = features.axis(), -2.0 * np.arange(len(units))
    ax.hlines(levels, positions.min(), positions.max(), "grey", linewidth=0.5)
    ax.plot(positions, 0.95 * patterns.T + levels, color="C0", linewidth=1)
    ax.set_yticks(levels, [f"unit {unit}" for unit in units])
    ax.set(xlabel=label, xmargin=0, ymargin=0.01)
    return "Each curve is the shape that excites one unit. Its grey line is zero."


def _columns(ax: Axes, features: Features, patterns: Floats, units: Positions) -> str:
    tops = np.argsort(-abs(patterns), axis=1, kind="stable")[:, :_TOP_COLUMNS]
    pitch = tops.shape[1] + 1.6
    for position, (unit, pattern, top) in enumerate(zip(units, patterns, tops, strict=True)):
        left, heading = position % 2 * 1.06, position // 2 * pitch
        lines, weights = heading + 1 + np.arange(len(top)), pattern[top]
        ax.text(left, heading, f"unit {unit}", va="center", weight="bold", size="small")
        ax.barh(lines, abs(weights), 0.88, left, color=np.where(weights < 0, "C1", "C0"), alpha=0.2)
        for line, column, weight in zip(lines, top, weights, strict=True):
            name = f"{'+' if weight >= 0 else '−'} {shorten(features.names[column], 26)}"
            ax.text(left + 0.015, line, name, va="center", **LITERAL)
    ax.set(xlim=(0, 2.06), ylim=(max(math.ceil(len(units) / 2), 2) * pitch - 1, -0.6))
    drawing.bare(ax)
    return "The columns that each unit weighs most. High values excite it (+) or quieten it (−)."
