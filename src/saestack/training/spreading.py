"""Spread a few labels over the graph of nearest rows, by Poisson learning (Calder et al., 2020)."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from saestack.compute.arrays import Floats
from saestack.compute.codes import Codes, largest
from saestack.compute.runner import Runner
from saestack.network.topk_start import unit_rows

_NEIGHBOURS = 8
_STEPS = 200
_ROWS_AT_ONCE = 128


def spread(points: Floats, labellings: Sequence[Floats], runner: Runner) -> list[Floats]:
    """Give every point a class, once for each labelling.

    A labelling has indicators for the first points, and zeros where it knows no label. So has the
    result, in which only the points that no label reaches have zeros.
    """
    graph = _graph(unit_rows(points), runner)
    degrees = graph.sum(axis=1)[:, None]
    walk = sparse.csr_array(graph / degrees)

    def classify(known: Floats) -> Floats:
        # Each class is a source of one unit in all, and a sink for the others.
        shares = known / np.maximum(known.sum(axis=0), 1)
        sources = (shares - shares.mean(axis=1, keepdims=True)) / degrees[: len(known)]
        levels = np.zeros((len(points), known.shape[1]), points.dtype)
        for _ in range(_STEPS):
            levels = walk @ levels
            levels[: len(known)] += sources
        return np.asarray((levels == levels.max(axis=1, keepdims=True)) & (levels > 0), walk.dtype)

    return runner.map(classify, labellings)


def _graph(points: Floats, runner: Runner) -> sparse.csr_array:
    """Symmetric weights, which fall with the distance as a share of the farthest neighbour's."""

    def nearest(start: int) -> Codes:
        likeness = points[start : start + _ROWS_AT_ONCE] @ points.T
        np.fill_diagonal(likeness[:, start:], -2)
        found = largest(likeness, min(_NEIGHBOURS, len(points) - 1))
        distances = abs(1 - found.values) + 1e-6
        return found._replace(values=np.exp(-2 * distances / distances.max(axis=1, keepdims=True)))

    parts = runner.map(nearest, range(0, len(points), _ROWS_AT_ONCE))
    graph = Codes.stack(parts).to_csr(len(points))
    return graph + graph.T
