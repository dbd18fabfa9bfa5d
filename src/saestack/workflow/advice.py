"""What looks wrong with a model, and what to try."""

from collections.abc import Callable, Iterator

import numpy as np

from saestack.data.names import list_names
from saestack.estimators.evaluation import Evaluation, as_text
from saestack.workflow.messages import count
from saestack.workflow.outcome import Outcome

Advice = Iterator[tuple[str, str]]
"""Findings, each with its remedy."""
Spell = Callable[..., str]
"""How the reader would write a setting, or a setting with a value."""

_FEW_ROWS, _TOO_GOOD = 50, 0.999


def in_python(parameter: str, value: object = None) -> str:
    return parameter if value is None else f"{parameter}={value!r}".replace("'", '"')


def advise(
    outcome: Outcome, held_out: Evaluation | None, here: Evaluation | None, spell: Spell
) -> Advice:
    """`here` is the score of the outcome's own rows."""
    yield from _about_training(outcome, spell)
    if lead := held_out or here:
        yield from _about_score(lead, spell)
    if here:
        yield from _about_rows(outcome, held_out, here)
    if here and outcome.task == "classify":
        yield from _about_classes(outcome, spell)


def _about_training(outcome: Outcome, spell: Spell) -> Advice:
    model = outcome.model
    for stage in model.stages_:
        is_cut_short = stage.stop_reason == "max_iter" and hasattr(model, "max_iter")
        if stage.stop_reason == "interrupted":
            yield "Training was interrupted.", "Fit again, and let it finish."
            return
        if is_cut_short and stage.name.startswith("layer") and stage.n_iter > 1:
            total = np.sum(list(stage.history.values()), axis=0)
            if total[-1] < 0.97 * total[int(0.8 * (len(total) - 1))]:
                yield (
                    f"{stage.name.capitalize()} was still improving.",
                    f"Raise {spell('max_iter')}.",
                )
    # A committee has weighed its stack already.
    for depth, found in enumerate(() if outcome.committee else model.diagnostics_, 1):
        n_dead, n_saturated = len(found.dead_units), len(found.saturated_units)
        of_all = f"of the {count(n_units := len(found.mean_activation), 'unit')} in layer {depth}"
        if n_dead > n_units * (0.1 if outcome.is_top_k else 0.5):
            fix = f"raise {spell('k')}" if outcome.is_top_k else f"lower {spell('weight_decay')}"
            yield f"{n_dead:,} {of_all} respond to nothing.", f"Use fewer units, or {fix}."
        if n_saturated > n_units / 4 and not outcome.is_top_k:
            remedy = f"Try {spell('scaling', 'auto')}, or raise {spell('sparsity_weight')}."
            yield f"{n_saturated:,} {of_all} are fully on for nearly every row.", remedy


def _about_score(found: Evaluation, spell: Spell) -> Advice:
    rival, baseline = found.best_baseline
    # Sparse codes give up some variance for features that stand alone, so they may trail PCA.
    if found.score < baseline - found.noise and found.metric != "variance_explained":
        remedy = "A simpler model may suit this data. More rows, even unlabelled ones, may help."
        yield f"The baseline, {rival}, does better.", remedy
    if (found.before_fine_tuning or -np.inf) > found.score + 2 * found.noise:
        remedy = f"Try {spell('early_stopping', True)}, or {spell('fine_tune', False)}."
        yield "Fine-tuning made the score worse.", remedy
    if found.n_rows < _FEW_ROWS:
        yield f"The score rests on only {count(found.n_rows, 'row')}.", "Take it as rough."
    elif found.score > _TOO_GOOD and found.metric in ("accuracy", "r2"):
        remedy = "Check that no column gives the answer away, and that these rows are new to it."
        yield "The model is all but perfect, which is rare on new rows.", remedy


def _about_rows(outcome: Outcome, held_out: Evaluation | None, here: Evaluation) -> Advice:
    # Accuracy can't tell a useless model from a good one of rare classes, but ROC AUC can.
    area = here.scores.get("roc_auc")
    gain = area - 0.5 if isinstance(area, float) else here.score - outcome.guess[1]
    # Counts are mostly noise, of which no model keeps much.
    attainable = here.best_baseline[1] if outcome.task == "features" else 1
    if gain <= 0.1 * attainable and here.score < 1:
        remedy = "Check that these rows are like the training rows, and line up with any labels."
        yield "The model does little or no better than a guess.", remedy
    margin, layers = 0.05 + 2 * (here.noise + (held_out or here).noise), outcome.model.diagnostics_
    if held_out and here.score < held_out.score - margin:
        remedy = "Check their units, or fit again with some rows like them."
        yield f"On these rows, the score drops to {as_text(here.metric, here.score)}.", remedy
    # A single layer's diagnostics hold its score on the training rows.
    kept = outcome.task == "features" and len(layers) == 1 and layers[0].variance_explained
    if kept and here.score < kept - margin and here.n_rows >= _FEW_ROWS:
        remedy = "Either it memorised them, and needs more rows or fewer units, or these differ."
        yield f"Of its training rows the model kept far more: {kept:.1%}.", remedy
    false_alarms = here.scores.get("false_alarm_rate")
    if isinstance(false_alarms, float) and false_alarms > 2 * outcome.model.contamination + 0.02:
        remedy = "Fit again with more kinds of normal rows, or for a log with a longer stretch."
        yield f"{false_alarms:.0%} of the normal rows are flagged, far more than intended.", remedy


def _about_classes(outcome: Outcome, spell: Spell) -> Advice:
    (names, true, predicted), n_known = outcome.classes, len(outcome.known)
    if unseen := names[n_known:]:
        remedy = "Their rows count as mistakes. Check the spelling, or fit with every class."
        yield f"There are labels that the model never saw: {list_names(unseen)}.", remedy
    totals = np.bincount(true, minlength=n_known)[:n_known]
    hits = np.bincount(true[true == predicted], minlength=n_known)
    if missed := [names[place] for place in np.flatnonzero((totals >= 5) & (hits < totals / 4))]:
        cut = f", or predict with a lower {spell('threshold')}" * (n_known == 2)
        remedy = f"Label more rows of these, or try {spell('class_weight', 'balanced')}{cut}."
        yield f"Most rows of {list_names(missed)} are missed.", remedy
