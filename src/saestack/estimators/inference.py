"""Run fitted layers over rows, with memory that doesn't grow beyond the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from saestack.compute.arrays import Floats, to_host, to_numpy
from saestack.compute.cluster import DaskMatrix
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import running
from saestack.data.inputs import Prepare
from saestack.data.scaling import Scaling
from saestack.data.sources import Matrix
from saestack.network.layers import Layer, forward

Finish = Callable[[Floats, Floats], NDArray[Any]]
"""Turns a block's scaled input and the last layer's output into its rows of the result."""

_SMALL_JOB = 2**21  # rows × weights that are done before a pool of threads would have started
_TINY_ROWS, _TINY_WEIGHTS = 64, 2**14


@dataclass(frozen=True)
class Inference:
    prepare: Prepare
    layers: Sequence[Layer]
    finish: Finish | None
    dtype: DTypeLike
    finishes_raw: bool = False
    """Whether `finish` is given the block in users' units instead."""

    def __call__(self, raw: Matrix, block: Block) -> NDArray[Any]:
        output: NDArray[Any] = to_numpy(forward(self.layers, block.x))
        if self.finish is None:
            return output
        span = slice(block.start, block.start + len(output))
        return self.finish(raw[span] if self.finishes_raw else to_host(block.x), output)

    def run(self, matrix: Matrix, n_jobs: int | None, device: str | None) -> NDArray[Any]:
        """The result for all rows: a lazy Dask array for a Dask array, and NumPy for the rest."""
        if isinstance(matrix, DaskMatrix):
            shape = self.run(np.zeros((1, matrix.shape[1])), 1, None).shape[1:]
            return matrix.map(partial(self.run, n_jobs=1, device=None), shape, self.dtype)  # type: ignore[no-any-return]
        n_rows, n_weights = matrix.shape[0], sum(layer.n_weights for layer in self.layers)
        prepare = self.prepare
        if n_rows == 1 or n_rows * n_weights <= _SMALL_JOB:
            # In float32, BLAS rounds a row by its place in the block. Here float64 costs nothing.
            if n_rows <= _TINY_ROWS and n_weights <= _TINY_WEIGHTS:
                prepare = replace(prepare, dtype=np.float64)
            return self(matrix, Block(prepare(matrix[:]))).astype(self.dtype, copy=False)
        with running(n_jobs, device) as runner:
            rows = Rows(runner, matrix, prepare=prepare)
            layers = [layer.like(rows.first) for layer in self.layers]
            job = partial(replace(self, layers=layers), matrix)
            out = np.empty((n_rows, *job(Block(rows.first)).shape[1:]), self.dtype)
            rows.fill(out, job, max(layer.n_outputs for layer in self.layers))
            return out


def unscale(scaling: Scaling, x: Floats, output: Floats) -> Floats:
    """The `Finish` of a network whose output is in scaled units."""
    return scaling.inverse_transform(output)
