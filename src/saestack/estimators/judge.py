"""A detector's verdict on rows in users' units, which may have empty cells or new categories."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saestack.compute.arrays import Floats, Mask
from saestack.compute.pieces import exact_type
from saestack.data.inputs import Inputs
from saestack.network.atoms import NEIGHBOURS
from saestack.network.views import (
    NEGLIGIBLE,
    Balance,
    FeatureView,
    Neighbourhood,
    Reconstruction,
    as_shares,
)


@dataclass(frozen=True, eq=False)
class Cells:
    """What can be told of a row from which cells it has, whatever their values."""

    inputs: Inputs

    @cached_property
    def worth(self) -> Floats:
        """Each feature's share of a whole row: a category's indicators share one column's."""
        groups = self.inputs.groups
        worth = 1 / np.bincount(groups)[groups]
        return np.asarray(worth / worth.sum())

    @cached_property
    def categories(self) -> Floats:
        """A column for each cell that holds a category, with 1 at each of its indicators."""
        columns, groups = self.inputs.columns, self.inputs.groups
        if columns is None or not columns.categories:
            return np.zeros((len(groups), 0), np.float32)
        moment = np.arange(len(groups)) // len(columns.fill_values)
        cell = np.where(columns.indicator_mask, groups + moment * self.inputs.n_columns, -1)
        return np.asarray(cell[:, None] == np.unique(cell[cell >= 0]), np.float32)

    def present(self, rows: Floats) -> Floats:
        """The share of each row that isn't empty."""
        gaps = np.isnan(rows)
        return 1 - gaps @ self.worth if gaps.any() else np.ones(len(rows))

    def new_labels(self, rows: Floats) -> Mask:
        """For each of the `categories`, whether it holds a label that training never showed."""
        if not self.categories.size:
            return np.zeros((len(rows), 0), bool)
        return np.asarray((rows != 0).astype(np.float32) @ self.categories == 0)

    def times(self, log: Floats) -> Mask:
        """The features that later rows will outrun: dates, and those that only grow in `log`."""
        if self.inputs.scaling.rotation is not None:
            return np.zeros(0, bool)
        columns, steps = self.inputs.columns, np.diff(log.astype(float), axis=0)
        grows: Mask = ~(steps < 0).any(axis=0) & ((steps > 0).sum(axis=0) > len(steps) / 2)
        return grows | (columns is not None and np.isin(columns.sources, [*columns.date_columns]))

    def scaled(self, rows: Floats) -> Floats:
        """With NaN for empty cells, unless whitening mixes the columns; then with medians."""
        return self.inputs.with_gaps().prepare(exact_type(rows))(rows)


@dataclass(frozen=True, eq=False)
class Judge:
    """A detector's views. A row needs `least_present` of its cells to be judged by them."""

    cells: Cells
    reconstruction: Reconstruction
    neighbourhood: Neighbourhood
    features: tuple[FeatureView, ...]
    least_present: float

    @property
    def width(self) -> int:
        """About the most numbers that are held for one row."""
        n_atoms, n_features = self.neighbourhood.atoms.shape
        return int(max(n_atoms, NEIGHBOURS * n_features))

    def logs(self, rows: Floats) -> Floats:
        """The logarithm of each view's squared distance."""
        x, _ = self._filled(rows)
        squares = [self.reconstruction.squared(x) + NEGLIGIBLE, *self.neighbourhood.squared(x)]
        squares += [view.squared(x) + NEGLIGIBLE for view in self.features]
        return np.log(np.column_stack(squares))

    def scores(self, balance: Balance, alarm: float, rows: Floats) -> Floats:
        """A row with a new label, or too few cells, is at least `alarm` away."""
        is_odd = self.has_too_few(rows) | self.cells.new_labels(rows).any(axis=1)
        return -np.asarray(np.maximum(balance.distance(self.logs(rows)), alarm * is_odd))

    def shares(self, rows: Floats) -> Floats:
        x, gaps = self._filled(rows)
        shares = as_shares(self.neighbourhood.blame(x)) * ~gaps
        if shares.shape != rows.shape:  # of principal components
            return shares
        causes = self.cells.new_labels(rows) @ self.cells.categories.T
        causes += np.isnan(rows) & self.has_too_few(rows)[:, None]
        return as_shares(np.where(causes.any(axis=1, keepdims=True), causes, shares))

    def has_too_few(self, rows: Floats) -> Mask:
        return np.asarray(self.cells.present(rows) < self.least_present)

    def _filled(self, rows: Floats) -> tuple[Floats, Mask]:
        """The scaled rows with no gaps, and where those were."""
        x, latest = self.cells.scaled(rows), self.neighbourhood.latest
        gaps = np.isnan(x) if latest is None else ~(x <= latest)
        if (some := gaps.any(axis=1)).any():
            x = x.copy()
            x[some] = self.neighbourhood.filled(x[some].astype(np.float64), gaps[some])
        return x, gaps
