"""What looks wrong with a model, and what to try."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from saestack.data.names import list_names
from saestack.estimators.evaluation import Evaluation, as_text
from saestack.workflow.messages import count
from saestack.workflow.outcome import Outcome

_FEW_ROWS = 50
_TOO_GOOD = {"accuracy": 0.995, "r2": 0.999}


class Advice(NamedTuple):
    finding: str
    remedy: str


class Spell(Protocol):
    """How the reader would write a setting, or a setting with a value."""

    def __call__(self, parameter: str, value: object = None, /) -> str: ...


def in_python(parameter: str, value: object = None) -> str:
    return parameter if value is None else f"{parameter}={value!r}".replace("'", '"')


def advise(
    outcome: Outcome, held_out: Evaluation | None, here: Evaluation | None, spell: Spell
) -> list[Advice]:
    found = list(_about_training(outcome, spell))
    if lead := held_out or here:
        found += _about_score(lead, spell, baseline_guesses=held_out is None)
    if held_out and here:
        found += _about_drift(held_out, here)
    if lead and outcome.task == "features":
        found += _about_memorising(outcome, lead)
    if here and outcome.task == "classify":
        found += _about_classes(outcome, spell)
    if outcome.task == "outliers":
        found += _about_alarms(outcome)
    return found if outcome.committee else [*found, *_about_units(outcome, spell)]


def _about_memorising(outcome: Outcome, found: Evaluation) -> Iterator[Advice]:
    """A single layer's diagnostics hold its score on the training rows."""
    layers = outcome.model.diagnostics_
    trained = layers[0].variance_explained if len(layers) == 1 else None
    if trained is not None and found.score < trained - 0.15 and found.n_rows >= _FEW_ROWS:
        yield Advice(
            f"On its training rows the model kept far more: {as_text(found.metric, trained)}.",
            "Either it memorised them, and needs more rows or fewer units, or these rows are of "
            "another kind.",
        )


def _about_drift(held_out: Evaluation, here: Evaluation) -> Iterator[Advice]:
    margin = 0.05 + 2 * (here.noise + held_out.noise)
    if here.metric == held_out.metric and here.score < held_out.score - margin:
        yield Advice(
            f"On the rows given here, the score drops to {as_text(here.metric, here.score)}.",
            "They may differ from the training rows. Check their units, or fit again with some "
            "rows like them.",
        )


def _about_alarms(outcome: Outcome) -> Iterator[Advice]:
    if outcome.is_outlier is not None:
        rate = outcome.is_flagged[outcome.is_labelled][~outcome.is_outlier].mean()
        if rate > 2 * outcome.model.contamination + 0.02:
            yield Advice(
                f"{rate:.0%} of the normal rows are flagged, far more than was intended.",
                "The training rows may not cover all that is normal. Fit again with more kinds of "
                "normal rows, or for a log with a longer stretch.",
            )


def _about_score(found: Evaluation, spell: Spell, *, baseline_guesses: bool) -> Iterator[Advice]:
    rival, baseline = found.best_baseline or ("", -np.inf)
    a_guess = baseline + found.noise if baseline_guesses else 0
    if found.metric == "variance_explained":
        if found.score < 0.3:
            yield Advice(
                "The codes lose most of the variance.",
                "Try more units or less sparsity. Columns that are pure noise can't be kept.",
            )
    elif found.score < 1 and found.score <= {"r2": 0.1, "roc_auc": 0.6}.get(found.metric, a_guess):
        yield Advice(
            "The model does little or no better than a guess.",
            "Check that the labels line up with the rows, that the columns bear on them, and that "
            "these rows are like the training rows.",
        )
    elif found.score < baseline - found.noise:
        yield Advice(
            f"The baseline, {rival}, does better.",
            "A simpler model may suit this data. More rows, even unlabelled ones, may help.",
        )
    if found.score > _TOO_GOOD.get(found.metric, 1) and found.n_rows >= _FEW_ROWS:
        yield Advice(
            "The score is all but perfect, which is rare on new rows.",
            "Check that no column gives the answer away, and that the model didn't learn from "
            "these rows or near copies of them.",
        )
    if (found.before_fine_tuning or -np.inf) > found.score + 2 * found.noise:
        yield Advice(
            "Fine-tuning made the score worse.",
            f"Try {spell('early_stopping', True)}, or {spell('fine_tune', False)}.",
        )
    if found.n_rows < _FEW_ROWS:
        yield Advice(
            f"The score rests on only {count(found.n_rows, 'row')}.",
            "Take it as rough, or cross-validate.",
        )


def _about_training(outcome: Outcome, spell: Spell) -> Iterator[Advice]:
    stages = outcome.model.stages_
    if any(stage.stop_reason == "interrupted" for stage in stages):
        yield Advice("Training was interrupted.", "Fit again, and let it finish.")
        return
    for stage in stages:
        limited = stage.stop_reason == "max_iter" and hasattr(outcome.model, "max_iter")
        if limited and stage.name.startswith("layer") and stage.n_iter > 1:
            total = np.sum(list(stage.history.values()), axis=0)
            if total[-1] < 0.97 * total[int(0.8 * (len(total) - 1))]:
                yield Advice(
                    f"{stage.name.capitalize()} was still improving when it stopped, after "
                    f"{count(stage.n_iter, 'iteration')}.",
                    f"Raise {spell('max_iter')}.",
                )


def _about_units(outcome: Outcome, spell: Spell) -> Iterator[Advice]:
    is_top_k = outcome.is_top_k
    for depth, found in enumerate(outcome.model.diagnostics_, 1):
        n_units = len(found.mean_activation)
        of_all = f"of the {count(n_units, 'unit')} in layer {depth}"
        if len(found.dead_units) > n_units * (0.1 if is_top_k else 0.5):
            yield Advice(
                f"{len(found.dead_units):,} {of_all} respond to nothing.",
                f"Try more rows, a larger {spell('k')} or fewer units."
                if is_top_k
                else "Fewer units would do as well. If the score is poor, lower "
                f"{spell('weight_decay')}.",
            )
        if not is_top_k and len(found.saturated_units) > n_units / 4:
            yield Advice(
                f"{len(found.saturated_units):,} {of_all} are fully on for nearly every row.",
                f"Check that the data is scaled ({spell('scaling', 'auto')}), or raise "
                f"{spell('sparsity_weight')}.",
            )


def _about_classes(outcome: Outcome, spell: Spell) -> Iterator[Advice]:
    names, true, predicted = outcome.classes
    n_known = len(outcome.model.classes_)
    if unseen := names[n_known:]:
        yield Advice(
            f"{count(int((true >= n_known).sum()), 'row')} here had a label that the model never "
            f"saw: {list_names(unseen)}. Each counts as a mistake.",
            "Check the spelling, or fit again with rows of every class.",
        )
    totals = np.bincount(true, minlength=n_known)[:n_known]
    hits = np.bincount(true[true == predicted], minlength=n_known)
    missed = np.flatnonzero((totals >= 5) & (hits < 0.25 * totals))
    if len(missed):
        yield Advice(
            f"In {count(len(missed), 'class', 'classes')}, fewer than a quarter of the rows here "
            f"are recognised: {list_names([names[place] for place in missed])}.",
            "Label more rows of these. If they are rare but matter, try "
            f"{spell('class_weight', 'balanced')}"
            + (f", or predict with a lower {spell('threshold')}." if n_known == 2 else "."),
        )
