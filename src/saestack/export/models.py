"""The program of each kind of estimator, and which models have none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from saestack.data.names import list_names
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import ParameterError
from saestack.estimators.base import Estimator
from saestack.estimators.classifier import AutoencoderClassifier
from saestack.estimators.imputer import AutoencoderImputer
from saestack.estimators.outliers import AutoencoderOutlierDetector
from saestack.estimators.regressor import AutoencoderRegressor
from saestack.estimators.supervised import SupervisedMixin
from saestack.export import committee, patches  # noqa: F401 (they register formulas)
from saestack.export.detection import detect
from saestack.export.layers import chain
from saestack.export.program import Program, Term
from saestack.export.scaling import scale, unscale


def program_of(model: Estimator, encoded: bool) -> Program:
    _refuse_unexportable(model, encoded)
    network, fill_values = model.network_, model.inputs_.fill
    names = None if model.columns_ is None else model.columns_.feature_names
    program = Program(len(model.scaling_.offset), names, np.dtype(model.inputs_.dtype))
    x = given = program.let("x", Term("as_input", Term("name", "X")))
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


def _refuse_unexportable(model: object, encoded: bool) -> None:
    if not isinstance(model, Estimator):
        raise TypeError(
            f"Only saestack's own estimators can be exported, and this is a {type(model).__name__}."
            " The other steps of a Pipeline would be lost."
        )
    check_is_fitted(model)
    if isinstance(model, AutoencoderImputer):
        raise ValueError("An imputer can't be exported. Save it, and fill rows with transform.")
    if (columns := model.columns_) is None or encoded:
        return
    steps = []
    if isinstance(columns, WindowEncoder):
        steps.append(f"cuts its rows into windows of {columns.window}")
    if columns.categories:
        steps.append(f"encodes the text in {list_names(list(columns.categories))}")
    if columns.date_columns:
        steps.append(f"reads the dates in {list_names(list(columns.date_columns))}")
    if columns.missing:
        steps.append(f"takes {list_names(columns.missing)} for an empty cell")
    if steps:
        raise ParameterError(
            f"This model {' and '.join(steps)}, but an exported one takes only a matrix of "
            "numbers. Fit it without that, or export it with encoded=True and give it the encoded "
            "columns, which the file lists as its features.",
            "encoded",
        )


def _classify(program: Program, logits: Term, classes: NDArray[Any]) -> None:
    program.result = logits.name
    odds = program.let("odds", Term("exp", logits - Term("row_max", logits)))
    program.output("probabilities", odds / Term("row_sum", odds), len(classes))
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    labels = labels if labels.dtype.kind in "biuf" else labels.astype(str)
    best = program.let("best", Term("argmax", logits))
    program.output("label", Term("take", program.array("classes", labels), best))
