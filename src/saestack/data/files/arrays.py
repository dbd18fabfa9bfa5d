"""Arrays as tables: a matrix as it is, a cube one row a pixel, a stack one row an image."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.compute.chunked import chunk_spans
from saestack.data.files.stores import HDF5_SUFFIXES
from saestack.data.files.stream import Piece, as_frame
from saestack.data.files.table import Layout, ReadOptions, Table, rows_in_chunk
from saestack.data.files.variables import Variable, list_variables
from saestack.data.names import list_names
from saestack.errors import ParameterError

_DATA_NAMES = ("x", "data", "fea", "features")
_LABEL_NAMES = ("y", "label", "labels", "gnd", "gt", "target", "targets")
# No spectrometer has more bands than this, so a longer last axis may count images.
_MOST_BANDS = 512


def read(path: Path, options: ReadOptions, chunk_cells: int | None) -> Iterator[Table]:
    """Yield an array's rows in chunks."""
    about, variable, axis = _survey(path, options)
    if variable.shape and (n_cells := prod(variable.shape)):
        length = variable.shape[axis]
        step = rows_in_chunk(length, n_cells // length, chunk_cells)
        for start in range(0, length, step):
            rows = _rows(variable, axis, about.layout, slice(start, start + step))
            yield replace(about, frame=as_frame(rows))


def pieces(path: Path, options: ReadOptions) -> tuple[Table, list[Piece]]:
    """Return what is known of an array, and its pieces: none if it can only be loaded whole."""
    about, variable, axis = _survey(path, options)
    if not variable.chunks or not (n_cells := prod(variable.shape)):
        return about, []
    length = variable.shape[axis]
    width = variable.shape[-1] if about.layout == "cube" else n_cells // length
    return about, [
        Piece(
            (span.stop - span.start) * n_cells // (length * width),
            width,
            partial(_rows, variable, axis, about.layout, span),
        )
        for span in chunk_spans(length, n_cells // length, variable.chunks[axis])
    ]


def _rows(
    variable: Variable, axis: int, layout: Layout | None, span: slice, only: Sequence[str] = ()
) -> NDArray[np.generic]:
    index = [slice(None)] * len(variable.shape)
    index[axis] = span
    block = np.moveaxis(variable.load(tuple(index)), axis, 0)
    return block.reshape((-1, block.shape[-1]) if layout == "cube" else (len(block), -1))


def _survey(path: Path, options: ReadOptions) -> tuple[Table, Variable, int]:
    """What is known of the array, the array, and the axis along which its rows lie."""
    variables = list_variables(path)
    name = _choose(variables, options.variable, _DATA_NAMES)
    variable, shape = variables[name], variables[name].shape
    about = Table(pd.DataFrame(), variables=[other for other in variables if other != name])
    about.notes = [f"variable {name!r}"] * (len(variables) > 1)
    axis = int(options.transpose and len(shape) == 2)
    if len(shape) > 2:
        if options.transpose:
            raise ParameterError(f"an array of shape {shape} can't be transposed.", "layout")
        known = (".npy", ".npz", ".mat", ".safetensors", *HDF5_SUFFIXES)
        is_idx = path.is_file() and path.suffix.lower() not in known
        about.layout = options.layout or ("stack" if is_idx else _guess_layout(shape))
        if about.layout == "cube":
            about.grid_shape = shape[:-1]
        else:
            axis = 0 if about.layout == "stack" else len(shape) - 1
            about.image_shape = shape[:axis] + shape[axis + 1 :]
        unit = "a pixel" if about.layout == "cube" else "an image"
        about.notes.append(f"{' × '.join(map(str, shape))} array, one row {unit}")
    return about, variable, axis


def estimate(path: Path, options: ReadOptions) -> int:
    """Return how many bytes the array takes in memory."""
    variables = list_variables(path)
    variable = variables[_choose(variables, options.variable, _DATA_NAMES)]
    return prod(variable.shape) * variable.itemsize


def layout_for(path: Path, options: ReadOptions, labels: tuple[int, ...]) -> Layout | None:
    """Return the one layout, if any, that gives a row for each of labels of this shape."""
    variables = list_variables(path)
    shape = variables[_choose(variables, options.variable, _DATA_NAMES)].shape
    if len(shape) < 3:
        return None
    if labels == shape[:-1]:
        return "cube"
    rows: dict[Layout, int] = {"cube": prod(shape[:-1]), "stack": shape[0], "stack-last": shape[-1]}
    fitting = [layout for layout, n_rows in rows.items() if n_rows == max(labels)]
    return fitting[0] if len(fitting) == 1 else None


def read_label_array(path: Path, wanted: str | None) -> NDArray[np.generic]:
    """Return the array of labels in a file."""
    variables = list_variables(path)
    variable = variables[_choose(variables, wanted, _LABEL_NAMES, is_labels=True)]
    return np.atleast_1d(variable.load((slice(None),) * len(variable.shape)))


def _choose(
    variables: dict[str, Variable],
    wanted: str | None,
    usual_names: tuple[str, ...],
    *,
    is_labels: bool = False,
) -> str:
    if not variables:
        raise ValueError("it holds no array. Save MATLAB tables with writetable or table2array.")
    if wanted is not None and wanted.strip("/") in variables:
        return wanted.strip("/")
    if wanted is None:
        n_axes = {name: sum(n > 1 for n in array.shape) for name, array in variables.items()}
        for candidates in (
            list(variables),
            [name for name in variables if re.split("[./]", name.lower())[-1] in usual_names],
            [name for name in variables if (n_axes[name] == 1 if is_labels else n_axes[name] > 1)],
        ):
            if len(candidates) == 1:
                return candidates[0]
    listed = [f"{name} {variable.shape}".strip() for name, variable in variables.items()]
    problem = "it holds several arrays" if wanted is None else f"it has no variable {wanted!r}"
    raise ParameterError(
        f"{problem}. Name one variable of {list_names(listed, 12)}.",
        "label_variable" if is_labels else "variable",
    )


def _guess_layout(shape: tuple[int, ...]) -> Layout:
    first, second, third = shape[:3]
    if len(shape) == 4 and (shape[3] in (1, 3, 4) or second in (1, 3)):
        return "stack"
    if len(shape) == 3 and second == third != first:
        return "stack"
    if len(shape) == 3 and first == second != third and third <= _MOST_BANDS:
        return "cube"
    raise ParameterError(
        f"an array of shape {shape} could be a data cube or a stack of images. Set the layout: "
        "'cube' (bands last), 'stack' (images first) or 'stack-last'.",
        "layout",
    )
