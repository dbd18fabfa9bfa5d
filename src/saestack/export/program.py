"""A fitted model as a short list of formulas, from which ONNX, NumPy and MATLAB are all written."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saestack.data.scaling import Scaling
from saestack.estimators.base import Estimator
from saestack.estimators.classifier import AutoencoderClassifier
from saestack.estimators.outliers import AutoencoderOutlierDetector
from saestack.estimators.regressor import AutoencoderRegressor
from saestack.export.columns import exported_input
from saestack.network.distance import Distance


class Term:
    """An operation on other terms and on numbers. "name" and "array" take a name instead."""

    def __init__(self, operation: str, *operands: Any) -> None:
        self.operation, self.operands = operation, operands

    def __add__(self, other: "Term") -> "Term":
        return Term("+", self, other)

    def __sub__(self, other: "Term") -> "Term":
        return Term("-", self, other)

    def __mul__(self, other: "Term") -> "Term":
        return Term("*", self, other)

    def __truediv__(self, other: "Term") -> "Term":
        return Term("/", self, other)

    def __matmul__(self, other: "Term") -> "Term":
        return Term("@", self, other)


@dataclass
class Program:
    """Assignments that lead from the rows `X` to each output, and the arrays that they use."""

    n_features: int
    feature_names: list[str] | None
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    steps: list[tuple[str, Term]] = field(default_factory=list)
    outputs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """The shape of one row of each."""

    def array(self, name: str, values: Any) -> Term:
        self.arrays[name] = np.asarray(values)
        return Term("array", name)

    def let(self, name: str, term: Term) -> Term:
        self.steps.append((name, term))
        return Term("name", name)

    def output(self, name: str, term: Term, *shape: int) -> Term:
        self.outputs[name] = shape
        return self.let(name, term)


def program_of(model: Estimator, encoded: bool) -> Program:
    names, fill_values = exported_input(model, encoded)
    program = Program(len(model.scaling_.offset), names)
    x = program.let("x", Term("floats", Term("name", "X")))
    if fill_values is not None:
        x = program.let("x", Term("where", Term("isnan", x), program.array("fill", fill_values), x))
    x = _scale(program, x, model.scaling_)
    # Only now, with any large offset gone, may the rows take the type of the weights.
    a = x = Term("as_weights", x)
    for depth, activation in enumerate(model.activations_):
        weight = program.array(f"W{depth + 1}", model.coefs_[depth])
        bias = program.array(f"b{depth + 1}", model.intercepts_[depth])
        a = _activate(program, a @ weight + bias, activation, model)
        if depth + 1 == len(model.hidden_layer_sizes_):
            a = codes = program.output("codes", a, model.hidden_layer_sizes_[-1])
        else:
            a = program.let("a", a)
    if isinstance(model, AutoencoderClassifier):
        _classify(program, a, model.classes_)
    elif isinstance(model, AutoencoderRegressor):
        targets = _unscale(program, a, model.target_scaling_, "target_")
        if model.is_single_target_:
            program.output("prediction", Term("only_column", targets))
        else:
            program.output("prediction", targets, len(model.intercepts_[-1]))
    else:
        program.output("reconstruction", _unscale(program, a, model.scaling_), program.n_features)
    if isinstance(model, AutoencoderOutlierDetector):
        _detect(program, x - a, codes, model)
    return program


def _scale(program: Program, x: Term, scaling: Scaling) -> Term:
    offset, scale = program.array("offset", scaling.offset), program.array("scale", scaling.scale)
    x = program.let("x", (x - offset) / scale)
    if scaling.squash is not None:
        heavy = program.array("heavy", scaling.squash > 0)
        squash = program.array("squash", np.where(scaling.squash > 0, scaling.squash, 1))
        x = program.let("x", Term("where", heavy, squash * Term("asinh", x), x))
    if scaling.rotation is not None:
        x = program.let("x", x @ program.array("rotation", scaling.rotation))
    return x


def _unscale(program: Program, a: Term, scaling: Scaling, prefix: str = "") -> Term:
    y = Term("as_input", a)
    if scaling.unrotation is not None:
        y = program.let("y", y @ program.array("unrotation", scaling.unrotation))
    if scaling.squash is not None:
        stretched = Term("sinh", Term("clip", y / Term("array", "squash"), -300, 300))
        y = program.let("y", Term("where", Term("array", "heavy"), stretched, y))
    scale = program.array(f"{prefix}scale", scaling.scale)
    return y * scale + program.array(f"{prefix}offset", scaling.offset)


def _activate(program: Program, z: Term, activation: str, model: Any) -> Term:
    if activation == "topk":
        return Term("keep_largest", program.let("z", Term("relu", z)), model.k_)
    if activation == "satlin":
        return Term("clip", z, 0, 1)
    return z if activation == "linear" else Term(activation, z)


def _classify(program: Program, logits: Term, classes: NDArray[Any]) -> None:
    odds = program.let("odds", Term("exp", logits - Term("row_max", logits)))
    program.output("probabilities", odds / Term("row_sum", odds), len(classes))
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    labels = labels if labels.dtype.kind in "biuf" else labels.astype(str)
    best = program.let("best", Term("argmax", logits))
    program.output("label", Term("take", program.array("classes", labels), best))


def _detect(
    program: Program, residual: Term, codes: Term, model: AutoencoderOutlierDetector
) -> None:
    squared = _squared(program, "residual", residual, model.residual_distance_)
    squared += _squared(program, "code", codes, model.code_distance_)
    score = program.output("score", Term("only_column", Term("negative", Term("sqrt", squared))))
    # Asked this way round, a row whose score is NaN is flagged.
    is_normal = Term(">=", score, program.array("threshold", model.offset_))
    program.output("label", Term("plus_or_minus", is_normal))


def _squared(program: Program, name: str, rows: Term, distance: Distance) -> Term:
    centred = program.let("v", rows - program.array(f"{name}_mean", distance.mean))
    directions = program.array(f"{name}_directions", distance.directions)
    whitened = centred @ directions * program.array(f"{name}_gains", distance.gains)
    if distance.rest:
        rest = centred * program.array(f"{name}_rest", distance.rest)
        whitened = whitened @ Term("transpose", directions) + rest
    whitened = program.let("v", whitened)
    return program.let(f"{name}_d2", Term("row_sum", whitened * whitened))
