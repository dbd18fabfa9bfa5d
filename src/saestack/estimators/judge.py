"""A detector's verdict on rows in users' units, which may have empty cells or new categories."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from saestack.compute.arrays import Floats, Mask
from saestack.data.inputs import Inputs
from saestack.network.views import Balance, Views, as_shares

_FEW_ELEMENTS = 2**12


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

    def scaled(self, rows: Floats) -> Floats:
        """With NaN for empty cells, unless whitening mixes the columns; then with medians."""
        # In float32, BLAS rounds a row by its place in the block. Here float64 costs nothing.
        dtype = np.float64 if rows.size <= _FEW_ELEMENTS and len(rows) <= 64 else None
        return self.inputs.with_gaps().prepare(dtype)(rows)


@dataclass(frozen=True, eq=False)
class Judge:
    """A row with a new label, or under `least_present` of its cells, is at least `alarm` away."""

    cells: Cells
    views: Views
    balance: Balance
    least_present: float
    alarm: float

    def scores(self, rows: Floats) -> Floats:
        distances = self.balance.distance(view_logs(self.cells, self.views, rows))
        is_odd = self._has_too_few(rows) | self.cells.new_labels(rows).any(axis=1)
        return -np.asarray(np.maximum(distances, self.alarm * is_odd))

    def shares(self, rows: Floats) -> Floats:
        x, gaps = self.views.filled(self.cells.scaled(rows)), np.isnan(rows)
        shares = as_shares(self.views.neighbourhood.blame(x))
        if shares.shape != rows.shape:  # of principal components
            return shares
        causes = self.cells.new_labels(rows) @ self.cells.categories.T
        causes += gaps & self._has_too_few(rows)[:, None]
        return as_shares(np.where(causes.any(axis=1, keepdims=True), causes, shares * ~gaps))

    def _has_too_few(self, rows: Floats) -> NDArray[np.bool_]:
        return self.cells.present(rows) < self.least_present


def view_logs(cells: Cells, views: Views, rows: Floats) -> Floats:
    return views.logs(views.filled(cells.scaled(rows)))
