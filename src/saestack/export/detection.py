"""The formulas of an outlier detector's score and label. network/views.py explains them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from saestack.estimators.outliers import AutoencoderOutlierDetector
from saestack.export.layers import chain
from saestack.export.program import Program, Term
from saestack.network import atoms
from saestack.network.distance import FILL_STEPS, Distance, conjugate_gradients
from saestack.network.views import CLOSE, NEGLIGIBLE, SHARPNESS, Neighbourhood, Reconstruction

Product = Callable[[Term], Term]


def detect(model: AutoencoderOutlierDetector, program: Program, x: Term) -> None:
    """`x` is the scaled rows, with medians in their empty cells."""
    if model.neighbourhood_ is None:
        distance = Term("sqrt", _reconstruction(program, model._reconstruction, x))
    else:
        distance = _distance(program, model, x)
    score = program.output("score", Term("only_column", Term("negative", distance)))
    # Asked this way round, a row whose score is NaN is flagged.
    is_normal = Term(">=", score, program.array("threshold", model.offset_))
    program.output("label", Term("plus_or_minus", is_normal))


def _distance(program: Program, model: AutoencoderOutlierDetector, x: Term) -> Term:
    let, array, judge, balance = program.let, program.array, model._judge, model.balance_
    rows, cells, near = Term("name", "X"), judge.cells, judge.neighbourhood
    gaps = unknown = let("gaps", Term("as_weights", Term("isnan", rows)))
    if near.latest is not None:
        is_later = Term("as_weights", Term(">", x, array("latest", near.latest)))
        unknown = let("gaps", Term("maximum", gaps, is_later))
    if cells.inputs.scaling.rotation is None:
        x = _filled(program, near, x, unknown)
    rebuilt, variances, spread = _local_code(program, near, x, None)
    whole, diagonal = precision(program, near.whole, variances)
    cell = let("cell", whole(x - array("mean", near.whole.mean)) / Term("sqrt", diagonal))
    squares = [
        _reconstruction(program, judge.reconstruction, x),
        _squared(program, x - rebuilt, near.residual),
        Term("row_max", cell * cell),
    ]
    for view in judge.features:
        squares.append(_squared(program, chain(view.front, program, x), view.distance))
    squares = [squared + NEGLIGIBLE for squared in squares]
    squares[1] *= spread + CLOSE
    total: Term | float = 0.0
    for squared, slope, level in zip(squares, balance.slopes, balance.levels, strict=True):
        alarm = let("alarm", Term("log", squared) * float(slope) + float(level))
        lesser = Term("exp", Term("negative", Term("abs", alarm - total)))
        total = let("total", Term("maximum", alarm, total) + Term("log", lesser + 1.0))
    odd = Term(">", gaps @ array("worth", cells.worth[:, None]), 1 - judge.least_present)
    odd = Term("as_weights", odd)
    if cells.categories.size:
        labels = Term("as_weights", Term(">", rows, 0.0)) + gaps
        none = Term("-", 1.0, labels @ array("categories", cells.categories))
        odd = Term("maximum", odd, Term("row_max", none))
    return Term("maximum", odd * model._alarm, Term("/", total, SHARPNESS))


def _reconstruction(program: Program, view: Reconstruction, x: Term) -> Term:
    codes = chain(view.network.encoders, program, x)
    residual = x - chain(view.network.top, program, codes)
    return _squared(program, residual, view.residual) + _squared(program, codes, view.code)


def _squared(program: Program, rows: Term, distance: Distance) -> Term:
    centred = program.let("v", rows - program.array("mean", distance.mean))
    directions = program.array("directions", distance.directions)
    whitened = centred @ directions * program.array("gains", distance.gains)
    if distance.rest:
        whitened = whitened @ Term("transpose", directions) + centred * distance.rest
    whitened = program.let("v", whitened)
    return _dot(program, whitened, whitened)


def precision(program: Program, distance: Distance, variances: Term | None) -> tuple[Product, Term]:
    """The product with `distance.precision(variances)`, and its diagonal."""
    directions, rest = program.array("directions", distance.directions), distance.rest**2
    if variances is None:
        along = program.array("along", distance.usual_precision.along)
        diagonal = program.array("diagonal", distance.usual_precision.diagonal)
    else:
        usual = program.array("along", np.square(distance.gains + distance.rest))
        along = program.let("along", usual / variances - rest)
        squares = program.array("squares", np.square(distance.directions.T))
        diagonal = program.let("diagonal", along @ squares + rest)
    return lambda v: (v @ directions * along) @ Term("transpose", directions) + v * rest, diagonal


def _filled(program: Program, near: Neighbourhood, x: Term, gaps: Term) -> Term:
    known = program.let("known", Term("-", 1.0, gaps))
    rebuilt, variances, _ = _local_code(program, near, program.let("x", x * known), known)
    x = program.let("x", x * known + rebuilt * gaps)
    local, local_diagonal = precision(program, near.residual, None)
    whole, whole_diagonal = precision(program, near.whole, variances)
    slope = local(x - rebuilt - program.array("mean", near.residual.mean))
    slope += whole(x - program.array("mean", near.whole.mean))
    free = program.let("free", gaps / (whole_diagonal + local_diagonal))
    moves = solved(program, lambda v: local(v) + whole(v), slope, free, FILL_STEPS)
    return program.let("x", x - moves)


def _local_code(
    program: Program, near: Neighbourhood, x: Term, known: Term | None
) -> tuple[Term, Term, Term]:
    """The rebuilt rows, their variances and spread. Here every atom has a weight, mostly 0."""
    let, points = program.let, program.array("atoms", near.atoms)
    lengths = program.array("lengths", np.square(near.atoms).sum(axis=1))
    if known is not None:
        lengths = known @ program.array("squares", np.square(near.atoms.T))
    squares = _dot(program, x, x) - x @ Term("transpose", points) * 2.0 + lengths
    squares = let("squares", Term("relu", squares))
    closeness = let("closeness", Term("/", 1.0, squares + atoms.LEAST_SQUARE))
    count = min(atoms.NEIGHBOURS + 1, len(near.atoms))
    kept = let("kept", Term("keep_largest", closeness, count))
    kept = let("kept", Term("as_weights", Term(">", kept, 0.0)))
    edge = Term("row_max", kept * squares) * atoms.BEYOND + atoms.LEAST_SQUARE
    weights = let("weights", kept * (edge - squares))
    weights = let("weights", weights / Term("row_sum", weights))
    mean = let("centre", weights @ points)
    spread = _dot(program, weights, squares)
    pulls = let("pulls", weights / (spread * atoms.RIDGE + atoms.LEAST_SQUARE))

    def along(v: Term) -> Term:
        parts = let("parts", pulls * (v @ Term("transpose", points) - _dot(program, v, mean)))
        return parts @ points - mean * Term("row_sum", parts)

    left = solved(program, lambda v: v + along(v), x - mean, known or 1.0, atoms.STEPS)
    rebuilt = x - left
    if known is not None:
        rebuilt += (mean + along(left)) * Term("-", 1.0, known)
    variances = weights @ program.array("variances", near.variances)
    return let("rebuilt", rebuilt), let("variances", variances), spread


def solved(program: Program, product: Product, target: Term, free: Term | float, n: int) -> Term:
    dot, keep = partial(_dot, program), partial(program.let, "v")
    return keep(conjugate_gradients(product, keep(target), free, n, dot, keep))


def _dot(program: Program, a: Term, b: Term) -> Term:
    return program.let("dot", Term("row_sum", a * b))
