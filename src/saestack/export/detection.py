"""The formulas of an outlier detector's score and label."""

from saestack.estimators.outliers import AutoencoderOutlierDetector
from saestack.export.program import Program, Term
from saestack.network.distance import Distance


def detect(
    model: AutoencoderOutlierDetector, program: Program, residual: Term, codes: Term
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
