"""How well a model did on rows that it hadn't seen."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

Scores = dict[str, float | list[float] | None]
"""Each metric's value, the main one first. None is a score that the rows don't define."""

_NAMES = {
    "r2": "R²",
    "roc_auc": "ROC AUC",
    "rmse": "RMSE",
    "rarest_recall": "rarest class's recall",
}


@dataclass(frozen=True)
class Evaluation:
    """A held-out score beside its baselines. `saestack.fit` keeps it as ``evaluation_``.

    Printed, it is the table that ``saestack fit`` shows.

    Attributes
    ----------
    metric : {"accuracy", "r2", "roc_auc", "variance_explained"}
    score : float
    before_fine_tuning : float or None
        That of the pre-trained stack and its head alone, even where ``score`` is a committee's.
    baseline_name : str
        The linear baseline, such as "logistic regression".
    baseline_score : float or None
    n_rows : int
        How many rows were scored.
    rows : str
        Which rows those were, such as "held out at random".
    scores : dict
        Every score of the model, as `saestack.evaluate` gives them.
    baselines : dict of str to dict
        The same for each baseline, such as "boosted trees".
    """

    metric: str
    score: float
    before_fine_tuning: float | None
    baseline_name: str
    baseline_score: float | None
    n_rows: int
    rows: str
    scores: Scores = field(default_factory=dict)
    baselines: dict[str, Scores] = field(default_factory=dict)

    @property
    def baseline_scores(self) -> dict[str, float]:
        """Each baseline's value of ``metric``."""
        found = {name: scores[self.metric] for name, scores in self.baselines.items()}
        found = {self.baseline_name: self.baseline_score} | found
        return {name: score for name, score in found.items() if isinstance(score, float)}

    @property
    def best_baseline(self) -> tuple[str, float]:
        """The name and score of the baseline that did best."""
        return max(self.baseline_scores.items(), key=lambda pair: pair[1], default=("", -math.inf))

    @property
    def noise(self) -> float:
        """A difference in score that is too small to make anything of: a share's standard error."""
        return math.sqrt(max(self.score * (1 - self.score), 0) / self.n_rows)

    def _lines(self) -> Iterator[tuple[str, float, str]]:
        """For the model and each rival: its name, its main score, and the others in words."""
        label = "this model"
        if self.before_fine_tuning is not None:
            label = "after fine-tuning (whole model)"
            yield "before fine-tuning (stack alone)", self.before_fine_tuning, ""
        yield label, self.score, _others(self.scores)
        for name, score in self.baseline_scores.items():
            yield f"baseline: {name}", score, _others(self.baselines.get(name, {}))

    def __str__(self) -> str:
        width = max(len(label) for label, _, _ in self._lines())
        lines = [f"{name_of(self.metric)} on {self.n_rows:,} rows {self.rows}"]
        for label, score, others in self._lines():
            lines.append(
                f"{as_text(self.metric, score, 2):>7}  {label:<{width}}  {others}".rstrip()
            )
        return "\n".join(lines)


def name_of(metric: str) -> str:
    return _NAMES.get(metric, metric.replace("_", " "))


def as_text(metric: str, score: float | list[float] | None, decimals: int = 1) -> str:
    """A score that falls short of perfect is never rounded up to it."""
    if score is None:
        return "not defined on these rows"
    if isinstance(score, list):
        return ", ".join(as_text(metric, each) for each in score)
    if metric == "rmse":
        return f"{score:.4g}"
    is_share = metric not in ("r2", "roc_auc")
    score = min(score, 1 - 0.1 ** (decimals + 2 if is_share else 3)) if score < 1 else score
    return format(score, f"z.{decimals}%" if is_share else "z.3f")


def _others(scores: Scores) -> str:
    others = [(metric, score) for metric, score in list(scores.items())[1:] if score is not None]
    return ", ".join(f"{name_of(metric)} {as_text(metric, score)}" for metric, score in others)
