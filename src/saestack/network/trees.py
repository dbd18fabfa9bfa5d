"""A sum of oblivious trees: each asks every row the same few questions."""

from dataclasses import dataclass

from saestack.compute.arrays import Array, empty, like, namespace, take_rows, to_numpy


@dataclass(frozen=True, eq=False)
class Trees:
    """Σₜ values[t · 2^depth + Σₗ 2ˡ · (x[columns[l, t]] > cuts[l, t])]"""

    columns: Array
    cuts: Array
    values: Array
    n_inputs: int

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    @property
    def n_weights(self) -> int:
        # A comparison or a look-up takes as long as some dozens of multiplications in a product.
        return 32 * int(self.cuts.shape[1] * (self.cuts.shape[0] + self.n_outputs))

    def forward(self, x: Array) -> Array:
        xp, (depth, n_trees) = namespace(x), self.cuts.shape
        by_column = empty(x.shape[::-1], x)  # so that each question reads one run of memory
        by_column[:] = x.T
        leaves = xp.zeros((n_trees, len(x)), dtype=xp.int16, device=x.device)
        for level in reversed(range(depth)):
            leaves += leaves
            leaves += by_column[self.columns[level]] > self.cuts[level, :, None]
        firsts = xp.arange(n_trees, device=x.device)[:, None] * 2**depth
        return take_rows(self.values, firsts + leaves).sum(axis=0, dtype=x.dtype)

    def like(self, model: Array) -> "Trees":
        columns = namespace(model).asarray(self.columns, device=model.device)
        return Trees(columns, like(self.cuts, model), like(self.values, model), self.n_inputs)

    def to_numpy(self) -> "Trees":
        columns, cuts, values = map(to_numpy, (self.columns, self.cuts, self.values))
        return Trees(columns, cuts, values, self.n_inputs)
