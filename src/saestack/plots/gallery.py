"""The filter gallery: what each unit looks for."""

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from saestack.compute.arrays import Floats
from saestack.data.scaling import Scaling
from saestack.estimators.base import Estimator
from saestack.estimators.patches import PatchAutoencoder
from saestack.plots.drawing import (
    BLUE,
    GREY,
    LITERAL,
    ORANGE,
    Drawing,
    axes_or_new,
    bare,
    draw_tiles,
    offscreen_axes,
    shorten,
)
from saestack.plots.features import Features, Kind, Model, estimator_of, weights_of
from saestack.storage.atomic import atomic_write
from saestack.workflow.messages import count

Units = int | Sequence[int] | NDArray[np.intp] | None

_USUAL_UNITS = {"tiles": 100, "curves": 8, "columns": 8}
_TOP_COLUMNS = 4


def filters(
    model: Model,
    layer: int = 0,
    *,
    image_shape: Sequence[int] | None = None,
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
    if isinstance(last := estimator_of(model), PatchAutoencoder):
        return _patch_filters(last, layer, units, axes_or_new(ax))
    features, model = Features.of(model, image_shape, kind), estimator_of(model)
    depth = model._depth(layer)
    chosen = choose_units(model, depth, _USUAL_UNITS[features.kind] if units is None else units)
    if not has_filters(model, depth):
        raise ValueError("Filters can be drawn only for layers that are a matrix of weights.")
    *below, own = (weight for weight in weights_of(model)[:depth] if weight is not None)
    patterns: Floats = own[:, chosen].T.astype(np.float64)
    for weight in reversed(below):
        patterns = patterns @ weight.T
    patterns = _in_columns(model.scaling_, patterns)
    if features.kind != "columns":
        patterns = patterns * model.scaling_.scale
    peaks = abs(patterns).max(axis=1, keepdims=True)
    relative = patterns / np.where(peaks > 0, peaks, 1)
    draw = {"tiles": _tiles, "curves": _curves, "columns": _columns}[features.kind]
    ax = axes_or_new(ax)
    caption = draw(ax, features, relative, chosen)
    n_units = model.hidden_layer_sizes_[depth - 1]
    if len(chosen) < n_units:
        caption += f" Shown: {len(chosen):,} of {count(n_units, 'unit')}"
        caption += "." if np.iterable(units) else ", those with the largest weights."
    if depth > 1:
        caption += " Above the first layer this is a linear approximation."
    return Drawing(ax, caption, patterns, chosen)


def save_filters(
    model: Model,
    path: str | os.PathLike[str],
    *,
    layer: int = 0,
    image_shape: Sequence[int] | None = None,
    kind: Kind = "auto",
    units: Units = None,
) -> None:
    """Write the picture that `filters` draws, in the format of the suffix, such as .png or .pdf."""
    with offscreen_axes(height=4.4) as ax:
        figure: Any = ax.figure
        suffix, known = Path(path).suffix[1:].lower(), figure.canvas.get_supported_filetypes()
        if suffix not in known:
            raise ValueError(f"Can't write {path} as a picture. End its name in .png or .pdf.")
        filters(model, layer, image_shape=image_shape, kind=kind, units=units, ax=ax)
        picture = io.BytesIO()  # on a full disk, the PDF writer would hide the cause
        figure.savefig(picture, format=suffix, bbox_inches="tight", pad_inches=0.04)
    with atomic_write(path) as temporary:
        temporary.write_bytes(picture.getbuffer())


def has_filters(model: Estimator, depth: int) -> bool:
    are_matrices = all(weight is not None for weight in weights_of(model)[:depth])
    return are_matrices or isinstance(model, PatchAutoencoder)


def choose_units(model: Estimator, depth: int, units: Units) -> NDArray[np.intp]:
    """The units named, or that many whose weights in and out are largest."""
    strength = np.ones(model.hidden_layer_sizes_[depth - 1])
    for axis, weight in enumerate(weights_of(model)[depth - 1 : depth + 1]):
        strength *= 1 if weight is None else np.linalg.norm(weight, axis=axis)
    return _strongest(strength, units)


def _strongest(strength: Floats, units: Units) -> NDArray[np.intp]:
    n_units, chosen = len(strength), np.asarray(units)
    if chosen.dtype.kind in "iu" and chosen.ndim == 0 and chosen > 0:
        return np.argsort(-strength, kind="stable")[:chosen]
    if chosen.dtype.kind in "iu" and chosen.ndim == 1 and np.isin(chosen, range(n_units)).all():
        return chosen.astype(np.intp)
    raise ValueError(
        f"units must be a count above 0, or a list of units from 0 to {n_units - 1}; got {units!r}."
    )


def _patch_filters(model: PatchAutoencoder, scale: int, units: Units, ax: Axes) -> Drawing:
    """Channels that aren't colours lie end to end in a curve, and side by side in a tile."""
    if not -len(model.filters_) <= scale < len(model.filters_):
        raise ValueError(f"layer must be a scale from 0 to {len(model.filters_) - 1}; got {scale}.")
    bank = model.filters_[scale]
    kind: Kind = "tiles" if bank.ndim == 4 else "curves"
    chosen = _strongest(np.ones(len(bank)), _USUAL_UNITS[kind] if units is None else units)
    shown = bank[chosen]
    if kind == "curves" or bank.shape[-1] != 3:
        shown = shown.swapaxes(-1, -2).reshape(*shown.shape[:-2], -1, 1)
    flat = shown.reshape(len(chosen), -1)
    features = Features(kind, list(map(str, range(flat.shape[1]))), shown.shape[1:])
    draw = _tiles if kind == "tiles" else _curves
    caption = draw(ax, features, flat / (abs(flat).max(axis=1, keepdims=True) + 1e-30), chosen)
    caption += f" Shown: {len(chosen):,} of {count(len(bank), 'filter')} at this scale."
    return Drawing(ax, caption, bank[chosen].reshape(len(chosen), -1), chosen)


def _in_columns(scaling: Scaling, patterns: Floats) -> Floats:
    """Undo whitening's turn but not its stretch, under which the mean colour would drown edges."""
    if scaling.unrotation is None or scaling.method == "zca":
        return patterns
    lengths = np.linalg.norm(scaling.unrotation, axis=1)
    return np.asarray(patterns / lengths @ scaling.unrotation)


def _tiles(ax: Axes, features: Features, patterns: Floats, units: NDArray[np.intp]) -> str:
    height, width, _ = features.image_shape
    per_row = min(len(units), math.ceil(math.sqrt(len(units) * height / width)))
    draw_tiles(ax, features.tiles((patterns + 1) / 2), per_row)
    return "Each tile is the pattern that excites one unit. Mid-grey pixels don't matter to it."


def _curves(ax: Axes, features: Features, patterns: Floats, units: NDArray[np.intp]) -> str:
    positions, label = features.axis()
    levels = -2.0 * np.arange(len(units))
    ax.hlines(levels, positions.min(), positions.max(), GREY, linewidth=0.5)
    ax.plot(positions, 0.95 * patterns.T + levels, color=BLUE, linewidth=1)
    ax.set_yticks(levels, [f"unit {unit}" for unit in units])
    ax.set_xlabel(label)
    ax.margins(0, 0.01)
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    return "Each curve is the shape that excites one unit. Its grey line is zero."


def _columns(ax: Axes, features: Features, patterns: Floats, units: NDArray[np.intp]) -> str:
    tops = np.argsort(-abs(patterns), axis=1, kind="stable")[:, :_TOP_COLUMNS]
    pitch = tops.shape[1] + 1.6
    for position, (unit, pattern, top) in enumerate(zip(units, patterns, tops, strict=True)):
        left, heading = position % 2 * 1.06, position // 2 * pitch
        lines, weights = heading + 1 + np.arange(len(top)), pattern[top]
        ax.text(left, heading, f"unit {unit}", va="center", weight="bold", size="small")
        colours = [BLUE if weight >= 0 else ORANGE for weight in weights]
        ax.barh(lines, abs(weights), 0.88, left, color=colours, alpha=0.22)
        for line, column, weight in zip(lines, top, weights, strict=True):
            name = f"{'+' if weight >= 0 else '−'} {shorten(features.names[column], 26)}"
            ax.text(left + 0.015, line, name, va="center", size="small", **LITERAL)
    ax.set(xlim=(0, 2.06), ylim=(max(math.ceil(len(units) / 2), 2) * pitch - 1, -0.6))
    bare(ax)
    return "The columns that each unit weighs most. High values excite it (+) or quieten it (−)."
