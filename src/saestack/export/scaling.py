"""The formulas of a `Scaling`, and of its inverse."""

import math

import numpy as np

from saestack.data.scaling import Scaling
from saestack.export.program import Program, Term


def scale(scaling: Scaling, program: Program, x: Term) -> Term:
    if scaling.usual_total is not None:
        total = Term("maximum", Term("row_sum", x), 1e-30)
        x = program.let("x", Term("log", x / total * scaling.common_total + 1))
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


def unscale(
    scaling: Scaling, program: Program, a: Term, prefix: str = "", x: Term | None = None
) -> Term:
    """Counts get the totals of the rows `x`, or without them the usual total."""
    y = Term("as_input", a)
    if scaling.unrotation is not None:
        y = program.let("y", y @ program.array("unrotation", scaling.unrotation))
    if scaling.squash is not None:
        stretched = Term("sinh", Term("clip", y / Term("array", "squash"), -300, 300))
        y = program.let("y", Term("where", Term("array", "heavy"), stretched, y))
    unit = program.array(f"{prefix}scale", scaling.scale)
    y = y * unit + program.array(f"{prefix}offset", scaling.offset)
    if scaling.usual_total is not None:
        total = scaling.common_total
        shares = (Term("exp", Term("clip", y, 0, math.log1p(total))) - 1) / total
        y = shares * (scaling.usual_total if x is None else Term("row_sum", x))
    return y
