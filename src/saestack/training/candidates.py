"""Who may join the stack in a committee, and the rows that they learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from saestack.compute.arrays import Floats, Mask
from saestack.compute.rows import Positions, Rows
from saestack.network.committee import EMPTY, Bounded
from saestack.training.boosting import Boosting
from saestack.training.data import Data
from saestack.training.deep import deep_candidate
from saestack.training.fine_tuning import HeadPlan
from saestack.training.layer_defaults import is_wide
from saestack.training.members import Candidate, Ridge, SparseRidge
from saestack.training.shaped_members import FoldedRows, Judged, shaped_members
from saestack.training.supervised import SupervisedSettings
from saestack.training.targets import Labelled
from saestack.training.trainer import Trainer

_MOST_ROWS, _UNLABELLED_ROWS = 100_000, 8192
_COPIES = 6  # of a row, that members hold at one time
_LARGEST_DECOMPOSED = 1600  # rows or columns: beyond this, conjugate gradients are quicker


@dataclass(frozen=True, eq=False)
class Evidence:
    """As many labelled rows as fit on the host, scaled but with their gaps, and their folds."""

    rows: Rows
    folds: list[Positions]
    n_outputs: int
    filling: Bounded
    """The layer that fills the gaps."""

    @classmethod
    def of(
        cls, data: Data, labelled: Labelled, masks: Sequence[Mask], rng: np.random.Generator
    ) -> "Evidence":
        raw = labelled.raw
        is_held = np.any([np.zeros(raw.n_rows, bool), *masks], axis=0)
        size = min(raw.room // (_COPIES * data.rows.first.nbytes), _MOST_ROWS)
        size = raw.n_rows if (stays_sparse := is_wide(data.rows)) else size
        order = np.argsort(rng.random(raw.n_rows) - is_held)
        chosen = np.sort(order[: max(size, 2 * is_held.sum())])
        rows = _with_gaps(data, raw.take(chosen))
        rows = (rows.through(np.asarray) if rows.is_sparse and not stays_sparse else rows).held()
        assert data.inputs.fill is not None
        filling = Bounded.filling(np.asarray(data.inputs.prepare()(data.inputs.fill[None]))[0])
        folds = [np.flatnonzero(mask[chosen]) for mask in masks]
        return cls(rows, folds, labelled.n_outputs, filling)


def _with_gaps(data: Data, raw: Rows) -> Rows:
    return replace(raw, prepare=data.inputs.with_gaps().prepare())


def candidates(
    trainer: Trainer, settings: SupervisedSettings, data: Data, evidence: Evidence, head: HeadPlan
) -> list[Candidate]:
    """The slowest come first, so that the threads end together."""
    x, n_outputs, fill = evidence.rows.x, evidence.n_outputs, evidence.filling.fill
    is_large = evidence.rows.is_sparse or min(x.shape) > _LARGEST_DECOMPOSED
    linear = Candidate(
        "linear", (SparseRidge if is_large else Ridge)(n_outputs), [evidence.filling]
    )
    if evidence.rows.is_sparse:  # the others would make the rows dense
        return [linear]
    if settings.shape is not None:  # a line suits spectra, and a regressor follows its trend
        return [linear] if len(settings.shape) == 2 or not settings.has_classes else []
    # A column that had no gaps in training is filled: nobody has learnt what its gaps mean.
    marking = Bounded.filling(np.where(np.isnan(x).any(axis=0), EMPTY, fill))
    unlabelled: Floats | None = None
    # One member that trusts the unlabelled rows is enough. The others are a hedge against it.
    is_wanted = settings.has_classes and settings.fine_tune_consistency != 0
    is_wanted &= not head.consistency
    if is_wanted and min(data.rows.n_rows, _UNLABELLED_ROWS) > 1.5 * len(x):
        sample = _with_gaps(data, data.raw).sample(_UNLABELLED_ROWS, trainer.rng())
        unlabelled = np.asarray(sample.block().x)
    groups = np.resize(data.inputs.groups, x.shape[1])
    return [
        deep_candidate(trainer, settings.loss, n_outputs, x, unlabelled, marking, fill, groups),
        Candidate("trees", Boosting(settings.loss, n_outputs, trainer), [marking]),
        linear,
    ]


def filters(
    trainer: Trainer, settings: SupervisedSettings, data: Data, evidence: Evidence
) -> list[Judged]:
    """The members for pictures and signals, which judge themselves on the folds."""
    if settings.shape is None:
        return []
    labelled, everything = (
        rows.through(evidence.filling.forward)
        for rows in (evidence.rows, _with_gaps(data, data.raw))
    )
    folds = evidence.folds or [np.empty(0, np.intp)]
    known = FoldedRows(labelled, folds, settings.loss, evidence.n_outputs)
    found = shaped_members(trainer, settings.shape, known, everything)
    return [each._replace(layers=(evidence.filling, *each.layers)) for each in found]
