"""The formulas of a `Scaling`, and of its inverse."""

import numpy as np

from saestack.data.scaling import Scaling
from saestack.export.program import Program, Term


def scale(scaling: Scaling, program: Program, x: Term) -> Term:
    offset, unit = program.array("offset", scaling.offset), program.array("scale", scaling.scale)
    x = program.let("x", (x - offset) / unit)
    if scaling.squash is not None:
        heavy = program.array("heavy", scaling.squash > 0)
        squash = program.array("squash", np.where(scaling.squash > 0, scaling.squash, 1))
        x = program.let("x", Term("where", heavy, squash * Term("asinh", x), x))
    if scaling.rotation is not None:
        x = program.let("x", x @ program.array("rotation", scaling.rotation))
    # Only now, with any large offset gone, may the rows take the type of the weights.
    return program.let("x", Term("as_weights", x))


def unscale(scaling: Scaling, program: Program, a: Term, prefix: str = "") -> Term:
    y = Term("as_input", a)
    if scaling.unrotation is not None:
        y = program.let("y", y @ program.array("unrotation", scaling.unrotation))
    if scaling.squash is not None:
        stretched = Term("sinh", Term("clip", y / Term("array", "squash"), -300, 300))
        y = program.let("y", Term("where", Term("array", "heavy"), stretched, y))
    unit = program.array(f"{prefix}scale", scaling.scale)
    return y * unit + program.array(f"{prefix}offset", scaling.offset)
