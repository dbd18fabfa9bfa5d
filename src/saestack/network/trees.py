"""A sum of oblivious trees: each asks every row the same few questions."""

from dataclasses import dataclass

from saestack.compute.arrays import Array, like, namespace, to_numpy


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
        depth, n_trees = self.cuts.shape
        leaves = namespace(x).arange(n_trees, device=x.device) * 2**depth
        for level in range(depth):
            leaves = leaves + (x[:, self.columns[level]] > self.cuts[level]) * 2**level
        return self.values[leaves].sum(axis=1, dtype=x.dtype)

    def like(self, model: Array) -> "Trees":
        columns = namespace(model).asarray(self.columns, device=model.device)
        return Trees(columns, like(self.cuts, model), like(self.values, model), self.n_inputs)

    def to_numpy(self) -> "Trees":
        columns, cuts, values = map(to_numpy, (self.columns, self.cuts, self.values))
        return Trees(columns, cuts, values, self.n_inputs)
