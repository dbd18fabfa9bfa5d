"""The report's opening: how good the model is, against what, and on which rows."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import binomtest

from saestack.estimators.evaluation import Evaluation, as_text
from saestack.plots.drawing import shorten
from saestack.plots.scene import Scene
from saestack.workflow import baselines
from saestack.workflow.messages import count
from saestack.workflow.outcome import Outcome

_RUN = 6
_CLAIMS = {
    "accuracy": "The model gets {} right on {}.",
    "r2": "The model predicts with an R² of {} on {}.",
    "roc_auc": "The model finds outliers with a ROC AUC of {} on {}.",
    "variance_explained": "The codes keep {} of the variance of {}.",
}


def measure(scene: Scene, rows: str) -> Evaluation | None:
    """None where the rows lack the labels, or the variance, that a score needs."""
    is_features = scene.task == "features"
    if (is_features and not np.ptp(scene.sample, axis=0).any()) or scene.main_score is None:
        return None
    found = baselines.with_pca(scene.model, scene.sample) if is_features else ()
    rivals = {name: Outcome(pca, scene.X).scores for name, pca in found}
    return scene.evaluation(rivals, scene.n_rows if is_features else scene.is_labelled.sum(), rows)


def headline(scene: Scene, lead: Evaluation | None, rows: str) -> str:
    if lead is not None:
        score = as_text(lead.metric, lead.score)
        return _CLAIMS[lead.metric].format(score, which_rows(lead.n_rows, lead.rows))
    if scene.task == "outliers":
        return f"The model flags {scene.is_flagged.sum():,} of {which_rows(scene.n_rows, rows)}."
    if not hasattr(scene.model, "score"):
        return f"A {type(scene.model).__name__} has no score."
    if scene.task != "features" and not scene.is_labelled.any():
        return "There is no score: these rows lack labels."
    return f"There is no score: the {'targets' if scene.task == 'regress' else 'rows'} don't vary."


def is_repeat(held_out: Evaluation | None, here: Evaluation | None) -> bool:
    """Whether the report's rows are the very ones that were held out."""
    if not (held_out and here and (held_out.n_rows, held_out.rows) == (here.n_rows, here.rows)):
        return False
    return abs(held_out.score - here.score) < 1e-4


def which_rows(n_rows: int, phrase: str) -> str:
    return count(n_rows, "row") + f" ({phrase})" * bool(phrase)


def comparison(found: Evaluation) -> Iterator[str]:
    """Sentences that put a score in proportion."""
    rival, score = found.best_baseline
    gain = found.score - score
    relation = "beats" if gain > found.noise else "is about level with"
    relation = "falls short of" if gain < -found.noise else relation
    if rival:
        yield f"The model {relation} the baseline, {rival}, at {as_text(found.metric, score)}."
    if found.metric == "variance_explained" and -found.score < gain < 0:
        yield "That is usual: sparse codes give up some variance for features that stand alone."
    if found.metric == "roc_auc":
        yield "ROC AUC is the chance that an outlier lies farther from normal than a normal row."
    if found.metric == "accuracy":
        test = binomtest(round(found.score * found.n_rows), found.n_rows)
        low, high = (as_text("accuracy", end) for end in test.proportion_ci(method="wilson"))
        yield f"The 95% interval of the score is {low} to {high}."


def alarms(scene: Scene) -> Iterator[str]:
    """Sentences on how many rows a detector flags, and in a log from when."""
    flagged, rate = scene.is_flagged, scene.model.contamination
    yield f"It is set to flag {100 * rate:g}% of normal rows, and here flags {flagged.mean():.1%}."
    if scene.main_score is not None:
        caught, false = (flagged[scene.is_labelled][scene.is_outlier == kind] for kind in (1, 0))
        yield f"It catches {caught.sum():,} of the {count(len(caught), 'known outlier')},"
        yield f"with false alarms on {false.sum():,} of the {count(len(false), 'normal row')}."
    # The threshold is itself an estimate, so a rate somewhat above its aim proves nothing.
    elif binomtest(flagged.sum(), scene.n_rows, min(1.5 * rate, 1), "greater").pvalue < 0.01:
        yield "That is far more than chance."
    # In a log, one alarm may be chance, and a run of them is when something happened.
    if scene.n_rows >= _RUN and scene.is_log:
        for start in np.flatnonzero(sliding_window_view(flagged, _RUN).all(axis=1))[:1]:
            yield f"The first run of {_RUN} alarms begins at {shorten(scene.name(start), 40)},"
            yield f"and from there on it flags {flagged[start:].mean():.0%} of the rows."
