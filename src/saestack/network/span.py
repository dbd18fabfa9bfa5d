"""Training in a few directions of the input, in place of its many columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from saestack.compute.arrays import Array, inner, like, to_numpy
from saestack.compute.rows import FEW_ROWS, Rows
from saestack.network.layers import Dense, Layout
from saestack.network.objective import Objective
from saestack.network.spectrum import principal_directions

_MOST_ROWS = 2048  # finding the span takes time that grows with the cube of the rows
_MOST_CELLS = 2**23  # of the basis, which is dense even if the rows are not
_COLUMNS_A_ROW = 3  # with fewer, too little is saved
_ROUNDING = 1e-12  # an eigenvalue below this share of the largest is no direction
_MOST_LOST = 1e-4  # the share of ‖W‖² that may lie outside the span


@dataclass(frozen=True)
class Span:
    """The coordinates (x − centre) · basis."""

    basis: Array
    """Orthonormal columns, of shape (n_columns, rank)."""
    centre: Array
    has_decoder: bool = False

    @classmethod
    def leading(cls, rows: Rows, rank: int, rng: np.random.Generator) -> "Span":
        """The directions in which the rows vary most."""
        x = rows.sample(FEW_ROWS, rng).block().x
        centre = x.mean(axis=0)
        return cls(principal_directions(x - centre, rank, rng), centre)

    @classmethod
    def exact(cls, objective: Objective, layers: Sequence[Dense]) -> "Span | None":
        """The span of the rows, where they are few, and J is the same inside it.

        A rotation changes neither the squared error nor ‖W‖, and weights that start inside the
        span never leave it.
        """
        rows, has_decoder = objective.rows, objective.rows.y is None
        if (
            rows.n_rows > min(_MOST_ROWS, rows.n_columns / _COLUMNS_A_ROW)
            or (rows.is_sparse and rows.n_rows * rows.n_columns > _MOST_CELLS)
            or objective.is_noisy
            or not rows.has_room(rows.first.nbytes)
            or (has_decoder and layers[-1].activation != "linear")
        ):
            return None
        x = to_numpy(rows.block().x).astype(np.float64)
        values, vectors = np.linalg.eigh(x @ x.T)
        kept = values > _ROUNDING * values[-1]
        basis = like(x.T @ (vectors[:, kept] / np.sqrt(values[kept])), rows.first)
        span = cls(basis, like(np.zeros(rows.n_columns), basis), has_decoder)
        before, after = (_squared_size(each) for each in (layers, span.reduce(layers)))
        return span if kept.any() and after >= (1 - _MOST_LOST) * before else None

    def like(self, model: Array) -> "Span":
        return replace(self, basis=like(self.basis, model), centre=like(self.centre, model))

    def rows(self, rows: Rows) -> Rows:
        return rows.through(Dense(self.basis, -self.centre @ self.basis, "linear").forward).cached()

    def objective(self, objective: Objective, reduced: Sequence[Dense]) -> Objective:
        cost = replace(objective.cost, layout=Layout.of(reduced))
        return replace(objective, cost=cost, rows=self.rows(objective.rows))

    def reduce(self, layers: Sequence[Dense]) -> list[Dense]:
        first = layers[0]._replace(bias=layers[0].bias + self.centre @ layers[0].weight)
        return self._turn([first, *layers[1:]], self.basis)

    def restore(self, layers: Sequence[Dense]) -> list[Dense]:
        first, *rest = self._turn(layers, self.basis.T)
        return [first._replace(bias=first.bias - self.centre @ first.weight), *rest]

    def _turn(self, layers: Sequence[Dense], rotation: Array) -> list[Dense]:
        turned = [layers[0]._replace(weight=rotation.T @ layers[0].weight), *layers[1:]]
        if self.has_decoder:
            last = turned[-1]
            turned[-1] = last._replace(weight=last.weight @ rotation, bias=last.bias @ rotation)
        return turned


def _squared_size(layers: Sequence[Dense]) -> float:
    return sum(float(inner(layer.weight, layer.weight)) for layer in layers)
