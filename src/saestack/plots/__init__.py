"""Pictures of what a model learnt, and the report."""

from saestack.plots.codes import code_map, strongest_rows
from saestack.plots.drawing import Drawing
from saestack.plots.gallery import filters, save_filters
from saestack.plots.mistakes import worst_rows
from saestack.plots.outliers import outlier_columns, outlier_scores
from saestack.plots.reconstruction import reconstructions
from saestack.plots.report import write_report
from saestack.plots.supervised import confusion, predictions, residuals, trend
from saestack.plots.training import activations, loss

__all__ = [
    "Drawing",
    "activations",
    "code_map",
    "confusion",
    "filters",
    "loss",
    "outlier_columns",
    "outlier_scores",
    "predictions",
    "reconstructions",
    "residuals",
    "save_filters",
    "strongest_rows",
    "trend",
    "worst_rows",
    "write_report",
]
