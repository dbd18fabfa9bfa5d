"""Weights as .npz or .mat, with the lines of NumPy or MATLAB that run them."""

from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.io import savemat

from saestack.estimators.base import Estimator
from saestack.export.models import program_of
from saestack.export.program import Program, Term

_SUM, _PRODUCT, _ATOM = range(3)
_LARGEST_MAT_VARIABLE = 2**31  # bytes, in the version of the format that SciPy writes


class _Spelling(NamedTuple):
    python: str
    matlab: str
    """A formula, or else whole statements in which @ stands for the result."""
    binding: int = _ATOM
    """How tightly the result holds together."""
    needs: tuple[int, ...] = ()
    """How tightly each operand must, or else be put in brackets."""


_SPELLING = {
    "name": _Spelling("{}", "{}"),
    "array": _Spelling('w["{}"]', "w.{}"),
    "as_input": _Spelling("np.asarray({}, float)", "double({})"),
    "+": _Spelling("{} + {}", "{} + {}", _SUM),
    "-": _Spelling("{} - {}", "{} - {}", _SUM, (_SUM, _PRODUCT)),
    "*": _Spelling("{} * {}", "{} .* {}", _PRODUCT, (_PRODUCT, _ATOM)),
    "/": _Spelling("{} / {}", "{} ./ {}", _PRODUCT, (_PRODUCT, _ATOM)),
    "@": _Spelling("{} @ {}", "{} * {}", _PRODUCT, (_PRODUCT, _ATOM)),
    "affine": _Spelling("{} @ {} + {}", "{} * {} + {}", _SUM, (_PRODUCT, _ATOM, _ATOM)),
    ">": _Spelling("{} > {}", "{} > {}", _SUM - 1),
    ">=": _Spelling("{} >= {}", "{} >= {}", _SUM - 1),
    "negative": _Spelling("-{}", "-{}", _SUM, (_ATOM,)),
    "transpose": _Spelling("{}.T", "{}.'"),
    "sigmoid": _Spelling("0.5 + 0.5 * np.tanh({} / 2)", "1 ./ (1 + exp(-{}))", _SUM, (_ATOM,)),
    "relu": _Spelling("np.maximum({}, 0)", "max({}, 0)"),
    "maximum": _Spelling("np.maximum({}, {})", "max({}, {})"),
    "minimum": _Spelling("np.minimum({}, {})", "min({}, {})"),
    "clip": _Spelling("np.clip({}, {}, {})", "min(max({}, {}), {})"),
    "asinh": _Spelling("np.arcsinh({})", "asinh({})"),
    "where": _Spelling("np.where({}, {}, {})", "choose({}, {}, {})"),
    "plus_or_minus": _Spelling("np.where({}, 1, -1)", "2 * ({}) - 1", _SUM),
    "row_max": _Spelling("np.max({}, 1, keepdims=True)", "max({}, [], 2)"),
    "row_sum": _Spelling("np.sum({}, 1, keepdims=True)", "sum({}, 2)"),
    "only_column": _Spelling("np.ravel({})", "{}"),
    "columns": _Spelling("{}[:, {}]", "{}(:, {} + 1)", _ATOM, (_ATOM, _SUM)),
    # Of the three axes (rows, places, filters), which MATLAB's products don't take.
    "peaks": _Spelling("np.max({}, 1)", ""),
    "flatten": _Spelling("np.reshape({}, (len(X), -1))", ""),
    "join": _Spelling("np.hstack([{}, {}])", "horzcat({}, {})"),
    # By rank, not by comparing with the kth value, which would keep every unit that ties with it.
    "keep_largest": _Spelling(
        "np.where(np.argsort(np.argsort(-{0})) < {1}, {0}, 0)",
        "[~, order] = sort(-{0}, 2);\n[~, place] = sort(order, 2);\n@ = {0} .* (place <= {1})",
    ),
    "sum_of_rows": _Spelling(
        "np.sum({1}[np.int64({0})], 1)",
        "reshape(sum(reshape({1}({0} + 1, :), size({0}, 1), size({0}, 2), []), 2), "
        "size({0}, 1), [])",
    ),
    "argmax": _Spelling("np.argmax({}, 1)", "[~, @] = max({}, [], 2)"),
    "take": _Spelling("{}[{}]", "{}({})"),
} | {
    name: _Spelling(f"np.{name}({{}})", f"{name}({{}})")
    for name in ("abs", "exp", "isnan", "log", "sinh", "sqrt", "tanh")
}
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
    if language not in ("python", "matlab"):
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
        formula = _spell(term, language, _SUM - 1)
        if language == "python":
            lines.append(f"{name} = {formula}")
        else:
            statement = formula if "@" in formula else f"@ = {formula}"
            lines.append(statement.replace("@", name) + ";")
    code = "\n".join(lines)
    return f"{_CHOOSE}\n{code}" if "choose(" in code else code


def _spell(term: Term | str | float, language: str, needed: int) -> str:
    if not isinstance(term, Term):
        return str(term)
    if term.operation == "as_weights":  # these lines work in float64 throughout
        return _spell(term.operands[0], language, needed)
    spelling = _SPELLING[term.operation]
    if not getattr(spelling, language):
        raise ValueError("Sliding filters can't be exported to MATLAB. It can import .onnx files.")
    needs = spelling.needs or (_SUM - 1,) * len(term.operands)
    operands = [_spell(t, language, need) for t, need in zip(term.operands, needs, strict=True)]
    text: str = getattr(spelling, language).format(*operands)
    return f"({text})" if spelling.binding < needed else text
