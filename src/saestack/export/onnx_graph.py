"""A model as an ONNX graph."""

import json
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from saestack import __version__
from saestack.data.scaling import Scaling
from saestack.estimators.base import Estimator
from saestack.export.models import program_of
from saestack.export.program import Program, Term

try:
    from onnx import ModelProto, TensorProto, checker, helper, numpy_helper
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
} | {
    name: name.title()
    for name in (
        "abs",
        "clip",
        "exp",
        "log",
        "relu",
        "sigmoid",
        "sqrt",
        "tanh",
        "transpose",
        "where",
    )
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


def write_onnx(model: Estimator, stream: IO[bytes], encoded: bool, dtype: DTypeLike) -> None:
    stream.write(to_onnx(model, dtype=dtype, encoded=encoded).SerializeToString())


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


def _declare(name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    element = helper.np_dtype_to_tensor_dtype(dtype)
    return helper.make_tensor_value_info(name, element, ["rows", *shape])


class _Graph:
    """Turns terms into nodes. A stored array or a number takes the type of what it meets."""

    def __init__(self, program: Program, outer: np.dtype[Any], inner: np.dtype[Any]) -> None:
        self._arrays, self._outer, self._inner = program.arrays, outer, inner
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.named = {"X": "X"}
        self.types: dict[str, np.dtype[Any]] = {"X": outer}

    def emit(self, term: Term | float, dtype: np.dtype[Any]) -> str:
        """Add the nodes of `term`, and return the name of its value."""
        if not isinstance(term, Term):
            return self._constant(np.array(term, dtype))
        operation, (first, *others) = term.operation, term.operands
        if operation == "name":
            return self.named[first]
        if operation == "array":
            array = self._arrays[first]
            is_measure = array.dtype.kind == "f" and first != "classes"
            return self._constant(array.astype(dtype) if is_measure else array, first)
        if operation in _OPERATORS:
            return self._plain(term, dtype)
        x = self.emit(first, dtype)
        dtype, value = self.types[x], Term("name", x)
        self.named[x] = x
        match operation:
            case "floats":
                return x
            case "affine":
                return self.emit(value @ others[0] + others[1], dtype)
            case "as_weights" | "as_input":
                to = self._inner if operation == "as_weights" else self._outer
                return self._node("Cast", [x], to, to=helper.np_dtype_to_tensor_dtype(to))
            case "asinh":  # onnxruntime has Asinh and Sinh only in float32
                root = Term("sqrt", Term("+", value * value, 1))
                size = Term("log", Term("abs", value) + root)
                signed = Term("where", Term(">=", value, 0), size, Term("negative", size))
                return self.emit(signed, dtype)
            case "sinh":
                twice = Term("exp", value) - Term("exp", Term("negative", value))
                return self.emit(Term("/", twice, 2), dtype)
            case "row_max":
                return self._node("ReduceMax", [x], dtype, axes=[1])
            case "peaks":
                return self._node("ReduceMax", [x], dtype, axes=[1], keepdims=0)
            case "flatten":
                return self._node("Flatten", [x], dtype)
            case "row_sum":
                return self._node("ReduceSum", [x, self._whole([1])], dtype)
            case "only_column":
                return self._node("Squeeze", [x, self._whole([1])], dtype)
            case "columns":
                return self._node("Gather", [x, self.emit(others[0], dtype)], dtype, axis=1)
            case "join":
                return self._node("Concat", [x, self.emit(others[0], dtype)], dtype, axis=1)
            case "argmax":
                return self._node("ArgMax", [x], np.int64, axis=1, keepdims=0)
            case "take":
                return self._node("Gather", [x, self.emit(others[0], dtype)], dtype)
            case "sum_of_rows":
                places = self._node("Cast", [x], np.int64, to=TensorProto.INT64)
                picked = self._node("Gather", [self.emit(others[0], dtype), places], dtype)
                return self._node("ReduceSum", [picked, self._whole([1])], dtype, keepdims=0)
            case "plus_or_minus":
                return self._node("Where", [x, self._whole(1), self._whole(-1)], np.int64)
            case "keep_largest":
                largest = self._node("TopK", [x, self._whole(others)], dtype)
                self.nodes[-1].output.append(positions := f"{largest}_positions")
                zeros = self.emit(value - value, dtype)
                return self._node("ScatterElements", [zeros, positions, largest], dtype, axis=1)
        raise NotImplementedError(operation)

    def _plain(self, term: Term, dtype: np.dtype[Any]) -> str:
        emitted = {
            position: self.emit(operand, dtype)
            for position, operand in enumerate(term.operands)
            if isinstance(operand, Term) and not operand.is_constant
        }
        dtype = next((self.types[x] for x in emitted.values() if self.types[x].kind == "f"), dtype)
        inputs = [emitted.get(i) or self.emit(each, dtype) for i, each in enumerate(term.operands)]
        result = np.bool_ if term.operation in (">", ">=", "isnan") else dtype
        return self._node(_OPERATORS[term.operation], inputs, result)

    def _node(self, operator: str, inputs: list[str], dtype: DTypeLike, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        self.types[name] = np.dtype(dtype)
        return name

    def _whole(self, numbers: Any) -> str:
        return self._constant(np.array(numbers, np.int64))

    def _constant(self, array: Any, name: str | None = None) -> str:
        name = name or f"constant_{len(self.constants)}"
        if name not in self.types:
            array = array.astype(object) if array.dtype.kind == "U" else array
            self.constants.append(numpy_helper.from_array(array, name))
            self.types[name] = array.dtype
        return name
