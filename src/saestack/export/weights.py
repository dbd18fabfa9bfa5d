"""Weights as .npz or .mat, with the lines of NumPy or MATLAB that run them."""

from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import savemat

from saestack.estimators.base import Estimator
from saestack.export.models import program_of
from saestack.export.program import Program, Term

_LARGEST_MAT_VARIABLE = 2**31  # bytes, in the version of the format that SciPy writes


_LANGUAGES = ("python", "matlab")
# Each operation in both languages. In whole MATLAB statements, @ stands for the result.
_INFIX = {
    "+": ("{} + {}", "{} + {}"),
    "-": ("{} - {}", "{} - {}"),
    "*": ("{} * {}", "{} .* {}"),
    "/": ("{} / {}", "{} ./ {}"),
    "@": ("{} @ {}", "{} * {}"),
    ">": ("{} > {}", "{} > {}"),
    ">=": ("{} >= {}", "{} >= {}"),
    "negative": ("-{}", "-{}"),
    "affine": ("{} @ {} + {}", "{} * {} + {}"),
    "sigmoid": ("0.5 + 0.5 * np.tanh({} / 2)", "1 ./ (1 + exp(-{}))"),
    "plus_or_minus": ("np.where({}, 1, -1)", "2 * {} - 1"),
}
"""These get brackets within one another."""
_SPELLING = _INFIX | {
    "name": ("{}", "{}"),
    "array": ('w["{}"]', "w.{}"),
    "as_input": ("np.asarray({}, float)", "double({})"),
    "transpose": ("{}.T", "{}.'"),
    "relu": ("np.maximum({}, 0)", "max({}, 0)"),
    "maximum": ("np.maximum({}, {})", "max({}, {})"),
    "minimum": ("np.minimum({}, {})", "min({}, {})"),
    "clip": ("np.clip({}, {}, {})", "min(max({}, {}), {})"),
    "asinh": ("np.arcsinh({})", "asinh({})"),
    "where": ("np.where({}, {}, {})", "choose({}, {}, {})"),
    "row_max": ("np.max({}, 1, keepdims=True)", "max({}, [], 2)"),
    "row_sum": ("np.sum({}, 1, keepdims=True)", "sum({}, 2)"),
    "only_column": ("np.ravel({})", "{}"),
    "columns": ("np.take({}, {}, 1)", "{}(:, {} + 1)"),
    "join": ("np.hstack([{}, {}])", "horzcat({}, {})"),
    "argmax": ("np.argmax({}, 1)", "[~, @] = max({}, [], 2)"),
    "take": ("{}[{}]", "{}({})"),
    # Of the three axes (rows, places, filters), which MATLAB's products don't take.
    "peaks": ("np.max({}, 1)", ""),
    "flatten": ("np.reshape({}, (len(X), -1))", ""),
    # By rank, not by comparing with the kth value, which would keep every unit that ties with it.
    "keep_largest": (
        "np.where(np.argsort(np.argsort(-{0})) < {1}, {0}, 0)",
        "[~, order] = sort(-{0}, 2);\n[~, place] = sort(order, 2);\n@ = {0} .* (place <= {1})",
    ),
    "sum_of_rows": (
        "np.sum({1}[np.int64({0})], 1)",
        "reshape(sum(reshape({1}({0} + 1, :), size({0}, 1), size({0}, 2), []), 2), "
        "size({0}, 1), [])",
    ),
}
"""Any other operation is the function of that name."""
# MATLAB has no `where`. Its max skips NaN, which keeps a gap from spreading through the product.
_CHOOSE = "choose = @(c, a, b) c .* a + (max(~c .* b, 0) + min(~c .* b, 0));"


def to_code(model: Estimator, language: str = "python", *, encoded: bool = False) -> str:
    """Return the lines that compute a model's outputs from its exported weights.

    They take the rows ``X``, one for each sample, and ``w``: what ``np.load`` gives for the .npz
    file, or MATLAB's ``load`` for the .mat file. Each file also holds its lines, as ``code``.

    Parameters
    ----------
    model : fitted estimator
    language : {"python", "matlab"}, default="python"
    encoded : bool, default=False
        As in `export`.
    """
    if language not in _LANGUAGES:
        raise ValueError(f"language must be 'python' or 'matlab'; got {language!r}.")
    return _code(program_of(model, encoded), language)


def write_npz(program: Program, stream: IO[bytes]) -> None:
    np.savez(stream, **_contents(program, "python"))


def write_mat(program: Program, stream: IO[bytes]) -> None:
    arrays = _contents(program, "matlab")
    for name, array in arrays.items():
        if 8 * array.size >= _LARGEST_MAT_VARIABLE:
            raise ValueError(
                f"A .mat file holds at most 2 GB in one array, and this model's {name} needs "
                f"{8 * array.size / 1e9:.1f} GB. Export it to .npz or .pt2."
            )
    savemat(stream, {name: _for_matlab(name, array) for name, array in arrays.items()})


def _contents(program: Program, language: str) -> dict[str, Any]:
    names = {"features": np.array(program.feature_names)} if program.feature_names else {}
    return program.arrays | names | {"code": np.array(_code(program, language))}


def _for_matlab(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "f":
        array = array.astype(np.float64)  # one single operand would make every result single
    elif array.dtype.kind == "U" and array.ndim:
        array = array.astype(object)  # a cell array; a char matrix would pad its rows
    return array[:, None] if name == "classes" else array


def _code(program: Program, language: str) -> str:
    lines = []
    for name, term in program.steps.items():
        formula = _spell(term, language)
        if language == "python":
            lines.append(f"{name} = {formula}")
        else:
            statement = formula if "@" in formula else f"@ = {formula}"
            lines.append(statement.replace("@", name) + ";")
    code = "\n".join(lines)
    return f"{_CHOOSE}\n{code}" if "choose(" in code else code


def _spell(term: Term | str | float, language: str, is_within_infix: bool = False) -> str:
    if not isinstance(term, Term):
        return str(term)
    name = term.operation
    if name == "as_weights":  # these lines work in float64 throughout
        return _spell(term.operands[0], language, is_within_infix)
    spelling = _SPELLING.get(name, (f"np.{name}({{}})", f"{name}({{}})"))[
        _LANGUAGES.index(language)
    ]
    if not spelling:
        raise ValueError("Sliding filters can't be exported to MATLAB. It can import .onnx files.")
    text = spelling.format(*(_spell(each, language, name in _INFIX) for each in term.operands))
    return f"({text})" if is_within_infix and name in _INFIX else text
