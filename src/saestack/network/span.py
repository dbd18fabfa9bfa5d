"""With far fewer rows than columns, train in the few directions that the rows span.

A rotation changes neither the squared error nor ‖W‖, and weights that start inside the span never
leave it. So this is the same J, with as many columns as there are rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from saestack.compute.arrays import Array, inner, like, to_numpy
from saestack.network.layers import Dense, Layout
from saestack.network.objective import Objective

_MOST_ROWS = 2048  # finding the span takes time that grows with the cube of the rows
_MOST_CELLS = 2**23  # of the basis, which is dense even if the rows are not
_COLUMNS_A_ROW = 3  # with fewer, too little is saved
_ROUNDING = 1e-12  # an eigenvalue below this share of the largest is no direction
_MOST_LOST = 1e-4  # the share of ‖W‖² that may lie outside the span


@dataclass(frozen=True)
class RowSpan:
    basis: Array
    """Orthonormal columns, of shape (n_columns, rank)."""
    has_decoder: bool

    @classmethod
    def of(cls, objective: Objective, layers: Sequence[Dense]) -> "RowSpan | None":
        """The span, where training inside it is exact and saves time."""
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
        span = cls(like(x.T @ (vectors[:, kept] / np.sqrt(values[kept])), rows.first), has_decoder)
        before, after = (_squared_size(each) for each in (layers, span.reduce(layers)))
        return span if kept.any() and after >= (1 - _MOST_LOST) * before else None

    def objective(self, objective: Objective, reduced: Sequence[Dense]) -> Objective:
        rows = objective.rows.through(lambda x: x @ self.basis).cached()
        cost = replace(objective.cost, layout=Layout.of(reduced))
        return replace(objective, cost=cost, rows=rows)

    def reduce(self, layers: Sequence[Dense]) -> list[Dense]:
        return self._turn(layers, self.basis)

    def restore(self, layers: Sequence[Dense]) -> list[Dense]:
        return self._turn(layers, self.basis.T)

    def _turn(self, layers: Sequence[Dense], rotation: Array) -> list[Dense]:
        turned = [layers[0]._replace(weight=rotation.T @ layers[0].weight), *layers[1:]]
        if self.has_decoder:
            last = turned[-1]
            turned[-1] = last._replace(weight=last.weight @ rotation, bias=last.bias @ rotation)
        return turned


def _squared_size(layers: Sequence[Dense]) -> float:
    return sum(float(inner(layer.weight, layer.weight)) for layer in layers)
