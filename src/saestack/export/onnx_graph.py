"""A model as an ONNX graph."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from saestack import __version__
from saestack.data.scaling import Scaling
from saestack.estimators.base import Estimator
from saestack.export.models import program_of
from saestack.export.program import Operand, Program, Term

try:
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, checker, helper
    from onnx.numpy_helper import from_array
except ImportError as error:
    raise ImportError("Export to ONNX needs the onnx package: install the 'onnx' extra.") from error

_OPSET, _IR_VERSION = 17, 8  # of 2022, so that runtimes some years old open the file
_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "@": "MatMul",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "isnan": "IsNaN",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "take": "Gather",
}
"""Any other operation that `_Graph.emit` doesn't list has its own name, with a capital."""


def _asinh(x: Term) -> Term:
    size = Term("log", Term("abs", x) + Term("sqrt", x * x + 1))
    return Term("where", Term(">=", x, 0), size, Term("negative", size))


_REWRITTEN: dict[str, Callable[..., Term]] = {
    "affine": lambda x, weight, bias: x @ weight + bias,
    # onnxruntime has Asinh and Sinh only in float32.
    "asinh": _asinh,
    "sinh": lambda x: (Term("exp", x) - Term("exp", Term("negative", x))) / 2,
}


def to_onnx(model: Estimator, *, dtype: DTypeLike = "float64", encoded: bool = False) -> ModelProto:
    """Return a fitted model as an ONNX graph, with one input, "X", of shape (n_rows, n_features).

    Every graph has the output "codes". An autoencoder adds "reconstruction"; a classifier,
    "probabilities" and "label"; a regressor, "prediction"; and an outlier detector,
    "reconstruction", "score" and "label".

    Parameters
    ----------
    model : fitted estimator
    dtype : {"float64", "float32"}, default="float64"
        The type of the input and of the scaling. "float32" leaves no float64 in the graph, and
        is refused if it would lose a column's detail.
    encoded : bool, default=False
        As in `export`.
    """
    program = program_of(model, encoded)
    if dtype not in ("float32", "float64", np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64'; got {dtype!r}.")
    outer, inner = np.dtype(dtype), program.dtype
    if outer == np.float32:
        _refuse_lost_detail(model.scaling_, "column", program.feature_names)
        if hasattr(model, "target_scaling_"):
            _refuse_lost_detail(model.target_scaling_, "target")
        inner = outer
    size = sum(array.size for array in program.arrays.values()) * inner.itemsize
    if size > checker.MAXIMUM_PROTOBUF:
        raise ValueError(
            f"An ONNX file holds at most 2 GB, and this model needs {size / 1e9:.1f} GB. "
            "Export it to .pt2 or .npz."
        )
    graph = _Graph(program, outer, inner)
    for name, term in program.steps.items():
        graph.named[name] = graph.emit(term, outer)
    outputs = []
    for name, shape in program.outputs.items():
        graph.nodes.append(helper.make_node("Identity", [graph.named[name]], [name]))
        outputs.append(_declare(name, graph.types[graph.named[name]], shape))
    inputs = [_declare("X", outer, (program.n_features,))]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, type(model).__name__, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="saestack",
        producer_version=__version__,
    )
    notes = {"features": program.feature_names, "classes": program.arrays.get("classes")}
    helper.set_model_props(
        proto, {key: json.dumps(np.array(v).tolist()) for key, v in notes.items() if v is not None}
    )
    return proto


def _refuse_lost_detail(scaling: Scaling, what: str, names: list[str] | None = None) -> None:
    offset, scale = scaling.offset, scaling.scale
    # Rounding a value to float32 moves it by up to 6e-8 of its size.
    is_lost = (abs(offset) > 1000 * scale) | (scale < 1e-30) | (scale > 1e30)
    if is_lost.any():
        position = int(is_lost.argmax())
        raise ValueError(
            f"float32 can't hold {what} {names[position] if names else position!r}, which varies "
            f"by {scale[position]:.3g} around {offset[position]:.3g}. Use dtype='float64'."
        )


def _declare(name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(dtype)
    return helper.make_tensor_value_info(name, element, ["rows", *shape])


class _Graph:
    """Turns terms into nodes. A stored array or a number takes the type of what it meets."""

    def __init__(self, program: Program, outer: np.dtype[Any], inner: np.dtype[Any]) -> None:
        self._arrays, self._casts = program.arrays, {"as_input": outer, "as_weights": inner}
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.named = {"X": "X"}
        self.types = {"X": outer}

    def emit(self, term: Operand, dtype: np.dtype[Any]) -> str:
        """Add the nodes of `term`, and return the name of its value."""
        if not isinstance(term, Term):
            return self._constant(np.array(term, dtype))
        if term.operation == "name":
            return self.named[term.name]
        if term.operation == "array":
            array = self._arrays[term.name]
            is_measure = array.dtype.kind == "f" and term.name != "classes"
            return self._constant(array.astype(dtype) if is_measure else array, term.name)
        if term.operation in _REWRITTEN:
            return self.emit(_REWRITTEN[term.operation](*term.operands), dtype)
        x, *others = inputs = self._inputs(term, dtype)
        match term.operation:
            case "as_input" | "as_weights":
                return self._cast(x, self._casts[term.operation])
            case "row_max" | "peaks":
                return self._node("ReduceMax", x, axes=[1], keepdims=term.operation == "row_max")
            case "row_sum":
                return self._node("ReduceSum", x, self._constant([1]))
            case "only_column":
                return self._node("Squeeze", x, self._constant([1]))
            case "columns":
                return self._node("Gather", *inputs, axis=1)
            case "join":
                return self._node("Concat", *inputs, axis=1)
            case "argmax":
                return self._node("ArgMax", x, dtype=np.int64, axis=1, keepdims=0)
            case "sum_of_rows":
                picked = self._node("Gather", *others, self._cast(x, np.int64))
                return self._node("ReduceSum", picked, self._constant([1]), keepdims=0)
            case "plus_or_minus":
                return self._node("Where", x, self._constant(1), self._constant(-1), dtype=np.int64)
            case "keep_largest":
                largest = self._node("TopK", x, self._constant(term.operands[1:]))
                self.nodes[-1].output.append(positions := f"{largest}_positions")
                self.types[positions], zeros = np.dtype(np.int64), self._node("Sub", x, x)
                return self._node("ScatterElements", zeros, positions, largest, axis=1)
        operator = _OPERATORS.get(term.operation, term.operation.title())
        is_test = term.operation in (">", ">=", "isnan")
        return self._node(operator, *inputs, dtype=bool if is_test else None)

    def _inputs(self, term: Term, dtype: np.dtype[Any]) -> list[str]:
        """The computed operands come first, since the others take their type."""
        operands = term.operands[: 1 if term.operation == "keep_largest" else None]
        computed = {
            place: self.emit(operand, dtype)
            for place, operand in enumerate(operands)
            if isinstance(operand, Term) and not operand.is_constant
        }
        dtype = self._float_type(*computed.values()) or dtype
        return [computed.get(i) or self.emit(each, dtype) for i, each in enumerate(operands)]

    def _float_type(self, *names: str) -> np.dtype[Any] | None:
        return next((self.types[name] for name in names if self.types[name].kind == "f"), None)

    def _node(
        self, operator: str, *inputs: str, dtype: DTypeLike | None = None, **attributes: Any
    ) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        self.types[name] = np.dtype(dtype or self._float_type(*inputs) or self.types[inputs[0]])
        return name

    def _cast(self, x: str, dtype: DTypeLike) -> str:
        return self._node(
            "Cast", x, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )

    def _constant(self, values: ArrayLike, name: str | None = None) -> str:
        name, array = name or f"constant_{len(self.constants)}", np.asarray(values)
        if name not in self.types:
            array = array.astype(object) if array.dtype.kind == "U" else array
            self.constants.append(from_array(array, name))
            self.types[name] = array.dtype
        return name
