"""Learn a `Scaling` from rows, and choose its method where the user has not."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats, column_squares, column_sums
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Sums
from saestack.compute.sparse import SparseBlock
from saestack.data.columns import medians
from saestack.data.scaling import Scaling, row_totals

METHODS = ("auto", "common", "minmax", "standard", "robust", "sparse", "counts", "pca", "zca")
_SAMPLE_ROWS, _COLUMNS_AT_ONCE = 2048, 64
_SIZE_RATIO = 4
_WIDEST_WHITENING = 8192
_WHITENING_FLOOR = 0.01  # of the mean variance: directions weaker than this are mostly noise
_PIXEL_FLOOR = 1.0  # a camera's noise is far stronger; this is about the tutorial's ε = 0.1
_MOST_STRETCH = 8  # what one count may become in a usual row


@dataclass(frozen=True, eq=False)
class Bounds:
    """Each column's least and greatest value."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @classmethod
    def of(cls, rows: Rows) -> "Bounds":
        found = rows.sum(_block_bounds, 1)["bounds"]
        return cls(found.low.astype(float), found.high.astype(float))

    def __add__(self, other: "Bounds") -> "Bounds":
        return Bounds(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    @property
    def varies(self) -> NDArray[np.bool_]:
        """False for columns that differ by no more than rounding."""
        return self.high - self.low > 1e-15 * np.maximum(abs(self.low), abs(self.high))

    @property
    def width(self) -> NDArray[np.float64]:
        """Each column's range, or for a constant column its size."""
        size = np.where(self.high == 0, 1, abs(self.high))
        return np.where(self.varies, self.high - self.low, size)


def _block_bounds(block: Block) -> Sums:
    x = block.x
    if x.shape[1] < 32:  # NumPy reduces along short rows slowly
        x = np.asfortranarray(x)
    return {"bounds": Bounds(x.min(axis=0), x.max(axis=0))}


def learn_scaling(
    rows: Rows, bounds: Bounds, method: str | None, *, bounded: bool = False
) -> Scaling:
    """`rows` are in users' units, on the host. `bounded` keeps "auto" within [0, 1]."""
    n_columns = len(bounds.low)
    if method is None:
        return Scaling.identity(n_columns)
    if method == "auto" and rows.is_sparse and not bounded:
        method = _method_for_sparse(rows.sample(2**16, np.random.default_rng(0)).block().x, bounds)
    if method == "counts":
        return _of_counts(rows.sample(_SAMPLE_ROWS, np.random.default_rng(0)).block().x)
    if method == "sparse":
        return Scaling(method, np.zeros(n_columns), _shared_scale(bounds))
    if method == "auto":
        by_column = "minmax" if bounded else "robust"
        method = "common" if _looks_like_pixels(rows, bounds) else by_column
    if method == "common":
        low, high = bounds.low.min(), bounds.high.max()
        return Scaling(method, np.full(n_columns, low), np.full(n_columns, (high - low) or 1.0))
    if method == "minmax":
        return Scaling(method, bounds.low, bounds.width)
    unit = Scaling("minmax", bounds.low, bounds.width)  # squares can't overflow on this scale
    sums = rows.sum(partial(_moments, unit), 1)
    mean = sums["x"] / rows.total_weight
    std = np.sqrt(np.maximum(sums["xx"] / rows.total_weight - mean**2, 0)) * unit.scale
    std = np.where(bounds.varies & (std > 0), std, unit.scale)
    standard = Scaling("standard", bounds.low + mean * unit.scale, std)
    if method == "standard":
        return standard
    if method == "robust":
        return _tame_tails(standard, rows, bounds)
    return _whiten(standard, rows, bounds, method)


def _moments(unit: Scaling, block: Block) -> Sums:
    x = unit.transform(block.x)
    return {"x": column_sums(x, block.weight), "xx": column_squares(x, block.weight)}


def _shared_scale(bounds: Bounds) -> NDArray[np.float64]:
    """One scale, which keeps the weights of words; but no column ends far from the usual size."""
    size = np.maximum(-bounds.low, bounds.high)
    usual = np.median(size[size > 0]) if size.any() else 1.0
    return np.where(size > 0, np.clip(usual, size / _SIZE_RATIO, size * _SIZE_RATIO), usual)


def _of_counts(sample: Floats) -> Scaling:
    """Totals of 10,000, as is usual for single cells, or less for rows of few counts.

    Stretched that far, the log of such a row would tell little but which counts are not 0.
    """
    values = sample.stored.data if isinstance(sample, SparseBlock) else sample
    one_count = values[values > 0].astype(float).min(initial=np.inf)
    usual_total = float(np.median(row_totals(sample)))
    common_total = float(np.clip(_MOST_STRETCH * usual_total / one_count, _MOST_STRETCH, 1e4))
    plain = Scaling.identity(sample.shape[1])
    return replace(plain, method="counts", usual_total=usual_total, common_total=common_total)


def _method_for_sparse(x: SparseBlock, bounds: Bounds) -> str:
    """One that moves no zero, unless the rows are a table of mostly other values."""
    values = x.stored.data
    if bounds.low.min() >= 0 and bounds.high.max() > 1 and (values % 1 == 0).all():
        return "counts"
    return "sparse" if 2 * len(values) < x.size else "auto"


def _sample(rows: Rows) -> Floats:
    return np.asarray(rows.sample(_SAMPLE_ROWS, np.random.default_rng(0)).block().x)


def _looks_like_pixels(rows: Rows, bounds: Bounds) -> bool:
    """Whether many columns share one range, so that a quiet column is unimportant, not small."""
    low, high, varies = bounds.low.min(), bounds.high.max(), bounds.varies
    if len(varies) < 32 or not varies.any() or low < 0:
        return False
    reach = bounds.width / (high - low)
    touches_an_end = (bounds.low == low) | (bounds.high == high)
    if touches_an_end[varies].mean() < 0.5 or np.median(reach[varies]) < 0.8:
        return False
    # A picture's border is narrow because it is nearly always blank. A column in other units isn't.
    narrow = _sample(rows)[:, varies & (reach < 0.2)]
    return bool((((narrow == low) | (narrow == high)).mean(axis=0) > 0.9).all())


def _tame_tails(standard: Scaling, rows: Rows, bounds: Bounds) -> Scaling:
    """Standardise, except where a few values would drown the rest, or rare ones be blown up."""
    offset, scale = standard.offset.copy(), standard.scale.copy()
    farthest, squash = np.maximum(bounds.high - offset, offset - bounds.low), np.zeros(len(scale))
    # A marker in up to a quarter of the cells lies this far out, whatever its size.
    suspects, sample = np.flatnonzero(bounds.varies & (farthest > 1.7 * scale)), _sample(rows)
    for columns in np.array_split(suspects, 1 + len(suspects) // _COLUMNS_AT_ONCE):
        middle = medians(sample[:, columns])
        deviations = sample[:, columns] - middle
        usual = medians(np.where(deviations == 0, np.nan, abs(deviations)))
        usual = np.where(usual > 0, usual, farthest[columns])
        is_heavy = scale[columns] > 4 * usual
        scale[columns] = np.where(is_heavy, 2 * usual, np.maximum(scale[columns], usual / 4))
        heavy = columns[is_heavy]
        # A marker such as −3.4e38 must not shrink the real values.
        tamed = np.arcsinh(deviations[:, is_heavy] / scale[heavy]).clip(-12, 12)
        offset[heavy], squash[heavy] = middle[is_heavy], 1 / np.maximum(tamed.std(axis=0), 0.25)
    return Scaling("robust", offset, scale, squash if squash.any() else None)


def _whiten(standard: Scaling, rows: Rows, bounds: Bounds, method: str) -> Scaling:
    """Divide each principal direction by its deviation; ZCA then turns back to the columns."""
    n_columns = len(standard.scale)
    if n_columns > _WIDEST_WHITENING:
        raise ValueError(
            f"scaling={method!r} takes at most {_WIDEST_WHITENING:,} columns, and the data has "
            f"{n_columns:,}. Use scaling='standard'."
        )
    largest = standard.scale[bounds.varies].max() if bounds.varies.any() else 1.0
    centring = Scaling(method, standard.offset, np.full(n_columns, largest))
    covariance = rows.sum(partial(_products, centring), n_columns)["xx"] / rows.total_weight
    variances, directions = (part[..., ::-1] for part in np.linalg.eigh(covariance))
    floor = _PIXEL_FLOOR if _looks_like_pixels(rows, bounds) else _WHITENING_FLOOR
    deviations = np.sqrt(np.maximum(variances, 0) + (floor * variances.mean() or 1))
    rotation, unrotation = directions / deviations, (directions * deviations).T
    if method == "zca":
        rotation, unrotation = rotation @ directions.T, directions @ unrotation
    return Scaling(method, centring.offset, centring.scale, None, rotation, unrotation)


def _products(centring: Scaling, block: Block) -> Sums:
    x = np.asarray(centring.transform(block.x))
    if block.weight is not None:
        x = x * np.sqrt(block.weight)[:, None]
    return {"xx": x.T @ x}
