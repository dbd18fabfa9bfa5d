"""The report's opening: how good the model is, against what, and on which rows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import binomtest

from saestack.estimators.evaluation import Evaluation, as_text, other_scores
from saestack.plots.drawing import shorten
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_RUN = 6
_CLAIMS = {
    "accuracy": "The model gets {} right on {}",
    "r2": "The model predicts with an R² of {} on {}",
    "roc_auc": "The model finds outliers with a ROC AUC of {} on {}",
    "variance_explained": "The codes keep {} of the variance of {}",
}
_SCALES = {
    "r2": "An R² of 1 is perfect.",
    "roc_auc": "That is the chance that an outlier lies farther from normal than a normal row.",
}


def headline(scene: Scene, lead: Evaluation | None, rows: str) -> str:
    if lead is not None:
        score = as_text(lead.metric, lead.score)
        return _CLAIMS[lead.metric].format(score, which_rows(lead.n_rows, lead.rows)) + "."
    if scene.task == "outliers":
        return f"The model flags {scene.is_flagged.sum():,} of {which_rows(scene.n_rows, rows)}."
    if scene.task != "features" and not scene.is_labelled.any():
        return "There is no score: these rows lack labels."
    if scene.n_rows == 1:
        return "There is no score: one row is too few."
    return f"There is no score: the {'targets' if scene.task == 'regress' else 'rows'} don't vary."


def explanation(scene: Scene, held_out: Evaluation | None, here: Evaluation | None) -> list[str]:
    """Paragraphs that put the headline in proportion."""
    lead, paragraphs = held_out or here, []
    if lead is not None:
        parts = [_SCALES.get(lead.metric), _comparison(lead), _fine_tuning(lead), _margin(lead)]
        paragraphs.append(" ".join(part for part in parts if part))
        if scene.task == "classify" and lead.scores:
            paragraphs.append(f"Its other scores: {other_scores(lead.scores)}.")
    if scene.task == "outliers":
        paragraphs.append(_alarms(scene) + _onset(scene))
    if is_repeat(held_out, here):
        paragraphs.append("These rows were kept out of training, and the pictures show them too.")
    elif held_out is not None:
        paragraphs.append(
            "The score was measured at fitting time, on rows kept out of training. The rest of "
            "this page is about the rows given to it. If the model learnt from those, they "
            "flatter it."
        )
    elif here is not None:
        paragraphs.append(
            "The score is from the rows given to this page. It holds for new rows only if the "
            "model didn't learn from these."
        )
    return paragraphs


def is_repeat(held_out: Evaluation | None, here: Evaluation | None) -> bool:
    """Whether the report's rows are the very ones that were held out."""
    if held_out is None or here is None:
        return False
    is_alike = (held_out.n_rows, held_out.rows) == (here.n_rows, here.rows)
    return is_alike and abs(held_out.score - here.score) < 1e-4


def which_rows(n_rows: int, phrase: str) -> str:
    return count(n_rows, "row") + f" ({phrase})" * bool(phrase)


def _margin(found: Evaluation) -> str | None:
    if found.metric != "accuracy":
        return None
    test = binomtest(round(found.score * found.n_rows), found.n_rows)
    low, high = (as_text("accuracy", end) for end in test.proportion_ci(method="wilson"))
    return f"The 95% interval of the score is {low} to {high}."


def _comparison(found: Evaluation) -> str | None:
    if found.best_baseline is None:
        return None
    rival, score = found.best_baseline
    ours, theirs = (as_text(found.metric, each) for each in (found.score, score))
    gain = found.score - score
    relation = "beats" if gain > 0 else "falls short of"
    if ours == theirs or abs(gain) < found.noise:
        relation = "is about level with"
    which = "the better baseline" if len(found.baseline_scores) > 1 else "the baseline"
    text = f"The model {relation} {which}, {rival}, at {theirs} on the same rows."
    if found.metric == "variance_explained" and -found.score < gain < 0:
        text += " That is usual: sparse codes give up some variance for features that stand alone."
    return text


def _fine_tuning(found: Evaluation) -> str | None:
    if found.before_fine_tuning is None:
        return None
    return f"Before fine-tuning it scored {as_text(found.metric, found.before_fine_tuning)}."


def _onset(scene: Scene) -> str:
    """In a log, one alarm may be chance, and a run of them is when something happened."""
    if scene.n_rows < _RUN or not scene.is_log:
        return ""
    starts = np.flatnonzero(sliding_window_view(scene.is_flagged, _RUN).all(axis=1))
    if not len(starts):
        return f" It never flags {_RUN} rows running."
    first = shorten(scene.row_names[starts[0]], 40)
    return (
        f" The first run of {_RUN} alarms begins at {first}, and from there on it flags "
        f"{scene.is_flagged[starts[0] :].mean():.0%} of the rows."
    )


def _alarms(scene: Scene) -> str:
    flagged, expected = scene.is_flagged, scene.model.contamination
    text = (
        f"The threshold is set to flag {100 * expected:g}% of normal rows, and it flags "
        f"{flagged.mean():.1%} of the {count(scene.n_rows, 'row')} here."
    )
    if scene.is_outlier is not None:
        caught, false = (flagged[scene.is_labelled][scene.is_outlier == kind] for kind in (1, 0))
        return text + (
            f" It catches {caught.sum():,} of the {count(len(caught), 'known outlier')}, with "
            f"false alarms on {false.sum():,} of the {count(len(false), 'normal row')}."
        )
    text += f" Normal rows alone would give about {count(round(expected * scene.n_rows), 'alarm')}"
    # The threshold is itself an estimate, so a rate somewhat above its aim proves nothing.
    test = binomtest(int(flagged.sum()), scene.n_rows, min(1.5 * expected, 1), "greater")
    return text + (", so this is far more than chance." if test.pvalue < 0.01 else ".")
