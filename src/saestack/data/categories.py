"""Which of a column's labels get an indicator, and which indicator a cell sets."""

import zlib
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from saestack.data import cells

OTHER = "(other)"
"""The label that a column's rare values share."""
_MOST_LABELS = 5000
_FEW_LABELS = 100  # up to this many, even a label that is seen once gets an indicator


def learn_labels(column: pd.Series) -> tuple[list[str], list[int]]:
    """The labels that get an indicator, and the checksums of those that share `OTHER`."""
    codes, texts = cells.distinct_labels(column.convert_dtypes())  # 3.0 is the label "3"
    counts: Counter[str] = Counter()
    for text, count in sorted(zip(texts, np.bincount(codes).tolist(), strict=True)):
        counts[text] += count
    least = 1 + (len(counts) > _FEW_LABELS)
    own = {text for text, count in counts.most_common(_MOST_LABELS) if count >= least}
    rare = counts.keys() - own - {""}
    labels = (counts.keys() - rare) | ({OTHER} if rare else set())
    return sorted(labels), sorted(_checksums(rare))


def label_codes(column: pd.Series, labels: list[str], rare: list[int]) -> cells.Numbers:
    """Return each cell's place among the labels: NaN if it is empty, and -1 if it is new."""
    rows, texts = cells.distinct(column)
    codes = cells.places_among(texts, labels).astype(np.float64)
    if rare and (new := np.flatnonzero(codes < 0)).size:
        codes[new[np.isin(_checksums(texts[i] for i in new), rare)]] = labels.index(OTHER)
    codes[np.array([not text for text in texts], bool) | ((codes == 0) & (not labels[0]))] = np.nan
    return codes[rows]


def _checksums(labels: Iterable[str]) -> list[int]:
    return [zlib.crc32(str(cells.loose_key(label)).encode(errors="replace")) for label in labels]
