"""Arrays as tables: a matrix as it is, a cube one row a pixel, a stack one row an image."""

import re
from collections.abc import Sequence
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.data.files.formats import FORMATS
from saestack.data.files.stream import as_frame
from saestack.data.files.table import Contents, Layout, ReadOptions, Table, in_slices
from saestack.data.files.variables import Variable, list_variables
from saestack.data.names import list_names
from saestack.errors import ParameterError

_DATA_NAMES = ("x", "data", "fea", "features")
_LABEL_NAMES = ("y", "label", "labels", "gnd", "gt", "target", "targets")
# No spectrometer has more bands than this, so a longer last axis may count images.
_MOST_BANDS = 512


def contents(path: Path, options: ReadOptions) -> Contents:
    variables = list_variables(path)
    name = _choose(variables, options.variable)
    variable, shape = variables[name], variables[name].shape or (0,)
    about = Table(pd.DataFrame(), variables=[other for other in variables if other != name])
    about.notes = [f"variable {name!r}"] * (len(variables) > 1)
    axis = int(options.transpose and len(shape) == 2)
    if len(shape) > 2:
        if options.transpose:
            raise ParameterError(f"an array of shape {shape} can't be transposed.", "layout")
        is_idx = path.is_file() and path.suffix.lower() not in FORMATS["arrays"]
        about.layout = options.layout or ("stack" if is_idx else _guess_layout(shape))
        if about.layout == "cube":
            about.grid_shape = shape[:-1]
        else:
            axis = 0 if about.layout == "stack" else len(shape) - 1
            about.image_shape = shape[:axis] + shape[axis + 1 :]
    others = shape[:axis] + shape[axis + 1 :]
    n_rows, width = (prod(others[:-1]), shape[-1]) if about.grid_shape else (1, prod(others))
    if about.layout:
        size = f"{shape[axis] * n_rows:,} {'rows' if about.grid_shape else 'images'} of {width:,}"
        about.notes.append(f"{' × '.join(map(str, shape))} array, as {size} values")
    sizes = shape[axis] * (n_rows * width > 0), n_rows, width
    read, least = partial(_rows, variable, axis, width), variable.chunks and variable.chunks[axis]
    return in_slices(about, read, sizes, variable.itemsize, least or None)


def _rows(
    variable: Variable, axis: int, width: int, span: slice, only: Sequence[str] = ()
) -> NDArray[np.generic]:
    index = tuple(span if each == axis else slice(None) for each in range(len(variable.shape)))
    return np.moveaxis(variable.read(index), axis, 0).reshape(-1, width)


def layout_for(path: Path, options: ReadOptions, labels: tuple[int, ...]) -> Layout | None:
    """Return the one layout, if any, that gives a row for each of labels of this shape."""
    variables = list_variables(path)
    shape = variables[_choose(variables, options.variable)].shape
    if len(shape) < 3:
        return None
    if labels == shape[:-1]:
        return "cube"
    rows: dict[Layout, int] = {"cube": prod(shape[:-1]), "stack": shape[0], "stack-last": shape[-1]}
    fitting = [layout for layout, n_rows in rows.items() if n_rows == max(labels)]
    return fitting[0] if len(fitting) == 1 else None


def read_label_array(path: Path, wanted: str | None) -> Table:
    """Return the array of labels in a file, with its shape as `grid_shape`."""
    variables = list_variables(path)
    values = np.atleast_1d(variables[_choose(variables, wanted, is_labels=True)].load())
    rows = values.reshape(len(values), -1)
    return Table(as_frame(rows.T if len(rows) == 1 else rows), grid_shape=values.shape)


def _choose(variables: dict[str, Variable], wanted: str | None, *, is_labels: bool = False) -> str:
    if not variables:
        raise ValueError("it holds no array. Save MATLAB tables with writetable or table2array.")
    if wanted is not None and wanted.strip("/") in variables:
        return wanted.strip("/")
    if wanted is None:
        usual_names = _LABEL_NAMES if is_labels else _DATA_NAMES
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
