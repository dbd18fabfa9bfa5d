"""Which rows have a target, and signs that some only seem to."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.compute.arrays import Floats, Mask
from saestack.data import cells
from saestack.errors import TargetWarning

_FEWEST_ROWS, _ROWS_A_SLIP = 30, 500
_WILD = 4  # times as far from the median as the next target
_FEW_LEVELS = 10  # among so few values, one must be that many times as far off


def has_target(targets: pd.DataFrame, unlabeled_label: object) -> Mask:
    """Mark the rows in which no target is empty or `unlabeled_label`."""
    known = np.array(targets.notna().all(axis=1))
    for _, column in () if pd.isna(unlabeled_label) else targets.items():
        known &= ~is_label(column, unlabeled_label)
    return known


def is_label(column: pd.Series, label: object) -> Mask:
    """Mark the cells that hold a label, however either is typed: 1 is 1.0, and OK is ok."""
    codes, texts = cells.distinct_texts(column)
    text = cells.clean_text(str(label))
    number = cells.parse_numbers([text])[0]
    same = (texts.str.casefold() == text.casefold()) | (cells.parse_numbers(texts) == number)
    return np.asarray(same)[codes]


def without_slips(y: Floats, is_counted: Mask) -> Floats:
    """Pull in the few targets that lie several times as far out as any other, and say so."""
    if (n_rows := int(is_counted.sum())) < _FEWEST_ROWS:
        return y
    y = y.copy()
    for values in y.T:
        middle = np.median(values[is_counted] / 8)  # eighths can't overflow
        distances = abs(values / 8 - middle) * is_counted
        farthest = np.sort(distances)[::-1][: 3 + n_rows // _ROWS_A_SLIP]
        # A target that is 0 in all but a few rows has no usual distance to judge those by.
        gaps = np.flatnonzero((farthest[:-1] > _WILD * farthest[1:]) & (farthest[1:] > 0))
        if len(gaps):
            limit = farthest[gaps[-1] + 1]
            TargetWarning(
                f"The target {values[distances.argmax()]:g} is so far from the others that it may "
                "be a slip. It is learnt as if it were no farther out than they are."
            ).give()
            values[:] = values.clip(8 * (middle - limit), 8 * (middle + limit))
    return y


def warn_of_markers(y: Floats) -> None:
    """Warn of a value that repeats apart from all the others, in any column."""
    for values in y.T:
        levels, counts = np.unique(values / 2, return_counts=True)  # halves can't overflow
        for order in (slice(None), slice(None, None, -1)) if len(levels) > 2 else ():
            if counts[order][0] > 1 and _is_marker(levels[order], counts[order]):
                TargetWarning(
                    f"The target is {2 * levels[order][0]:g} in several rows, apart from all its "
                    "other values. If that marks a missing reading, the model and its score are "
                    "wrong.",
                    "missing",
                ).give()


def _is_marker(levels: Floats, counts: NDArray[np.intp]) -> bool:
    """Whether the first of some sorted values is far off, alone below zero, or piled up apart."""
    gap, *others = abs(np.diff(levels))
    if len(levels) <= _FEW_LEVELS:
        return bool(gap / _FEW_LEVELS > sum(others))
    is_pile = levels[0] != 0 and counts[0] > 2 * counts[1:].max() and gap / 2 > max(others)
    return bool(gap > sum(others) or levels[0] < 0 <= levels[1] or is_pile)
