"""The formulas of a committee, and of the layers that only its members have."""

from functools import reduce

import numpy as np

from saestack.export.detection import precision, solved
from saestack.export.layers import chain, formula
from saestack.export.program import Program, Term
from saestack.network.committee import EMPTY, Bounded, Committee
from saestack.network.distance import FILL_STEPS
from saestack.network.mending import Mending
from saestack.network.ramps import Ramps
from saestack.network.trees import Trees


@formula.register
def _committee(layer: Committee, program: Program, x: Term) -> Term:
    outputs = (chain(member.layers, program, x) for member in layer.members)
    return reduce(Term.__add__, map(Term.__mul__, outputs, layer.weights))


@formula.register
def _bounded(layer: Bounded, program: Program, x: Term) -> Term:
    held = Term("maximum", x, program.array("low", layer.low))
    held = Term("minimum", held, program.array("high", layer.high))
    return Term("where", Term(">", x, EMPTY / 2), held, program.array("fill", layer.fill))


@formula.register
def _mending(layer: Mending, program: Program, x: Term) -> Term:
    mean, is_gap = program.array("mean", layer.distance.mean), Term("isnan", x)
    known = program.let("x", Term("where", is_gap, mean, x))
    product, diagonal = precision(program, layer.distance, None)
    free = program.let("free", Term("as_weights", is_gap) / diagonal)
    likeliest = known - solved(program, product, product(known - mean), free, FILL_STEPS)
    marks = program.array("marks", np.where(layer.were_whole, 0, EMPTY))
    return likeliest + Term("as_weights", is_gap) * marks


@formula.register
def _ramps(layer: Ramps, program: Program, x: Term) -> Term:
    x = program.let("x", Term("columns", x, program.array("columns", layer.source)))
    width = program.array("width", layer.width)
    risen = Term("minimum", Term("relu", x - program.array("low", layer.low)), width) / width
    return Term("where", Term(">", x, EMPTY / 2), risen, program.array("empty", layer.empty))


@formula.register
def _trees(layer: Trees, program: Program, x: Term) -> Term:
    def answers(level: int) -> Term:
        asked = Term("columns", x, program.array("columns", layer.columns[level]))
        is_above = Term(">", asked, program.array("cuts", layer.cuts[level]))
        return program.let("a", Term("as_weights", is_above) * 2**level)

    depth, n_trees = layer.cuts.shape
    firsts = program.array("firsts", np.arange(n_trees, dtype=float) * 2**depth)
    leaves = program.let("leaves", reduce(Term.__add__, map(answers, range(depth))) + firsts)
    return Term("sum_of_rows", leaves, program.array("values", layer.values))
