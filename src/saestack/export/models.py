"""The program of each kind of estimator."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from saestack.estimators.base import Estimator
from saestack.estimators.classifier import AutoencoderClassifier
from saestack.estimators.outliers import AutoencoderOutlierDetector
from saestack.estimators.regressor import AutoencoderRegressor
from saestack.estimators.supervised import SupervisedMixin
from saestack.export import committee, patches  # noqa: F401 (they register formulas)
from saestack.export.columns import exported_input
from saestack.export.detection import detect
from saestack.export.layers import chain
from saestack.export.program import Program, Term
from saestack.export.scaling import scale, unscale


def program_of(model: Estimator, encoded: bool) -> Program:
    names, fill_values = exported_input(model, encoded).names, model.inputs_.fill
    network = model.network_
    program = Program(len(model.scaling_.offset), names, np.dtype(model.inputs_.dtype))
    x = given = program.let("x", Term("floats", Term("name", "X")))
    if fill_values is not None:
        x = program.let("x", Term("where", Term("isnan", x), program.array("fill", fill_values), x))
    raw, x = x, scale(model.scaling_, program, x)
    codes = chain(network.encoders, program, x, "encoder")
    codes = program.output("codes", codes, network.sizes[network.n_encoders])
    if not network.top:
        program.result = "codes"
        return program
    if isinstance(model, SupervisedMixin) and model.committee_ is not None:
        inputs, layers = model._predictor
        # NaN times 0 is NaN, which puts the gaps back.
        rows = program.let("x", x + Term("as_weights", given * 0)) if inputs.keeps_gaps else x
        last = chain(layers, program, rows, "head")
    else:
        last = chain(network.top, program, codes, "head")
    if isinstance(model, AutoencoderClassifier):
        _classify(program, last, model.classes_)
    elif isinstance(model, AutoencoderRegressor):
        program.result = "prediction"
        targets = unscale(model.target_scaling_, program, last, "target_")
        if model.is_single_target_:
            program.output("prediction", Term("only_column", targets))
        else:
            program.output("prediction", targets, network.sizes[-1])
    else:
        rebuilt = unscale(model.scaling_, program, last, x=raw)
        if (reach := model.inputs_.reach) is not None:
            least, greatest = map(program.array, ("least", "greatest"), reach)
            rebuilt = Term("minimum", Term("maximum", program.let("y", rebuilt), least), greatest)
        program.output("reconstruction", rebuilt, program.n_features)
    if isinstance(model, AutoencoderOutlierDetector):
        detect(model, program, x)
    return program


def _classify(program: Program, logits: Term, classes: NDArray[Any]) -> None:
    program.result = logits.name
    odds = program.let("odds", Term("exp", logits - Term("row_max", logits)))
    program.output("probabilities", odds / Term("row_sum", odds), len(classes))
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    labels = labels if labels.dtype.kind in "biuf" else labels.astype(str)
    best = program.let("best", Term("argmax", logits))
    program.output("label", Term("take", program.array("classes", labels), best))
