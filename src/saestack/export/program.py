"""A fitted model as a short list of formulas, from which every format is written."""

from collections.abc import Container
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Operand: TypeAlias = "Term | float"


class Term:
    """An operation on other terms and on numbers. "name" and "array" take a name instead.

    Each format spells each operation: see weights.py, onnx_graph.py and torch_module.py.
    """

    def __init__(self, operation: str, *operands: Any) -> None:
        self.operation, self.operands = operation, operands

    def __add__(self, other: Operand) -> "Term":
        return Term("+", self, other)

    def __sub__(self, other: Operand) -> "Term":
        return Term("-", self, other)

    def __mul__(self, other: Operand) -> "Term":
        return Term("*", self, other)

    def __truediv__(self, other: Operand) -> "Term":
        return Term("/", self, other)

    def __matmul__(self, other: "Term") -> "Term":
        return Term("@", self, other)

    @property
    def name(self) -> str:
        """That of the step or the array for which this term stands."""
        return str(self.operands[0])

    @property
    def is_constant(self) -> bool:
        return self.operation in ("array", "transpose")


@dataclass
class Program:
    """Assignments that lead from the rows `X` to each output, and the arrays that they use.

    No name is given twice, so a term keeps its meaning however many formulas follow it.

    Attributes
    ----------
    dtype
        That of the weights.
    outputs
        The shape of one row of each.
    result
        The step that the model is for: its logits, prediction or reconstruction.
    parts
        For "encoder" and "head", the step that enters, and the one that leaves each layer.
    """

    n_features: int
    feature_names: list[str] | None
    dtype: np.dtype[Any]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    steps: dict[str, Term] = field(default_factory=dict)
    outputs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    result: str = "reconstruction"
    parts: dict[str, list[str]] = field(default_factory=dict)

    def array(self, name: str, values: ArrayLike) -> Term:
        """Store `values`. Wherever they are used, floats take the type of what they meet."""
        if self.arrays.get(name) is not values:
            name = _unused(name, self.arrays)
            self.arrays[name] = np.asarray(values)
        return Term("array", name)

    def affine(self, x: Term, weight: NDArray[Any], bias: NDArray[Any]) -> Term:
        """x W + b, whose arrays torch can train. Networks that share a layer share them."""
        depth = next(n for n in count(1) if self.arrays.get(f"W{n}", weight) is weight)
        arrays = self.array(f"W{depth}", weight), self.array(f"b{depth}", bias)
        return self.let("z", Term("affine", x, *arrays))

    def let(self, name: str, term: Term) -> Term:
        """Compute `term` once, under this name or a numbered one like it."""
        if term.operation == "name" and name not in self.outputs:
            return term
        name = _unused(name, self.steps)
        self.steps[name] = term
        return Term("name", name)

    def output(self, name: str, term: Term, *shape: int) -> Term:
        self.outputs[name] = shape
        return self.let(name, term)


def _unused(name: str, taken: Container[str]) -> str:
    if name not in taken:
        return name
    return next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in taken)
