"""The formula of filters that slide over pictures or signals."""

from functools import partial, reduce

import numpy as np

from saestack.export.layers import formula
from saestack.export.program import Program, Term
from saestack.network.patches import FULLY_ACTIVE, Bank, Patches


@formula.register
def _patches(layer: Patches, program: Program, x: Term) -> Term:
    parts = [Term("flatten", part) for bank in layer.banks for part in _pooled(bank, program, x)]
    features = program.let("features", reduce(partial(Term, "join"), parts))
    offset = program.array("feature_offset", layer.offset)
    return (features - offset) * program.array("feature_gain", layer.gain)


def _pooled(bank: Bank, program: Program, x: Term) -> list[Term]:
    def mean(*shape: int) -> Term:
        return program.array("mean", np.full(shape, 1 / shape[0]))

    window, places = bank.window, bank.window.patches()
    if window.shrink > 1:
        blocks = window.blocks()
        x = Term("columns", x, program.array("blocks", blocks)) @ mean(blocks.shape[1])
    p = program.let("p", Term("columns", x, program.array("patches", places)))
    over_taps = mean(places.shape[1], 1)
    p = program.let("p", p - p @ over_taps)
    p = p / Term("sqrt", (p * p) @ over_taps + bank.softness)
    a = program.let("a", Term("relu", program.affine(p, bank.weight, bank.bias)))
    regions = program.array("regions", window.regions(bank.grid))
    share = mean(len(places)) @ Term("minimum", a, FULLY_ACTIVE) / FULLY_ACTIVE
    return [Term("sqrt", regions @ a), Term("sqrt", share), Term("peaks", a)]
