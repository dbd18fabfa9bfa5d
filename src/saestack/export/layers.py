"""The formula of each kind of layer."""

from collections.abc import Sequence
from functools import singledispatch

from saestack.export.program import Program, Term
from saestack.network.layers import Dense, Layer
from saestack.network.topk import Decoder, Encoder


@singledispatch
def formula(layer: Layer, program: Program, x: Term) -> Term:
    """The layer's output for the rows `x`."""
    raise ValueError(f"This model has a {type(layer).__name__} layer, which can't be exported.")


def chain(layers: Sequence[Layer], program: Program, x: Term, part: str | None = None) -> Term:
    """The output of these layers, one after another. They may be one of the program's `parts`."""
    steps = [program.let("x", x)]
    for layer in layers:
        steps.append(program.let("a", formula(layer, program, steps[-1])))
    if part:
        program.parts[part] = [step.name for step in steps]
    return steps[-1]


@formula.register
def _dense(layer: Dense, program: Program, x: Term) -> Term:
    z = program.affine(x, layer.weight, layer.bias)
    if layer.activation == "satlin":
        return Term("clip", z, 0, 1)
    return z if layer.activation == "linear" else Term(layer.activation, z)


@formula.register
def _top_k(layer: Encoder, program: Program, x: Term) -> Term:
    z = program.affine(x, layer.weight, layer.bias)
    if layer.threshold is None:
        return Term("keep_largest", program.let("z", Term("relu", z)), layer.k)
    return Term("where", Term(">", z, program.array("thresholds", layer.threshold)), z, 0)


@formula.register
def _atoms(layer: Decoder, program: Program, codes: Term) -> Term:
    return program.affine(codes, layer.weight, layer.bias)
