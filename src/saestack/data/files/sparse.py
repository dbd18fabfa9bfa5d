"""Sparse matrices and single-cell data: AnnData, 10x, Matrix Market, libsvm and SciPy's .npz."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

from saestack.compute.sparse import SparseBlock
from saestack.data.files.header import unique_names
from saestack.data.files.idx import open_bytes
from saestack.data.files.mat import check_indices
from saestack.data.files.table import Contents, ReadOptions, Table, import_extra, in_slices
from saestack.data.names import list_names
from saestack.errors import ParameterError

_FEWEST_ROWS = 64  # that are worth making dense together


@dataclass
class Annotated:
    """A matrix, sparse or not, with its columns' names and what is known of each row."""

    matrix: sparse.csr_array
    note: str
    column_names: Sequence[str] | None = None
    about_rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    labels: pd.DataFrame | None = None

    @cached_property
    def names(self) -> pd.Index:
        """Those of the matrix's columns, with none repeated, nor taken by `about_rows`."""
        given = range(self.matrix.shape[1]) if self.column_names is None else self.column_names
        names = unique_names([*self.about_rows, *map(str, given)])
        return pd.Index(names[self.about_rows.shape[1] :])

    def frame(self, span: slice, only: Sequence[str] = ()) -> pd.DataFrame:
        about = self.about_rows[span].reset_index(drop=True)
        if only and set(only) <= set(about):
            return about
        rows = self.matrix[span]
        rows = pd.DataFrame(rows.toarray() if sparse.issparse(rows) else rows, columns=self.names)
        return pd.concat([about, rows], axis=1) if about.size else rows


def contents(path: Path, options: ReadOptions) -> Contents:
    """The matrix is loaded as it is stored, and made dense only as its rows are read."""
    data = _load(path, options)
    about = Table(pd.DataFrame(), data.labels, notes=[data.note], annotations=[*data.about_rows])
    (n_rows, width), itemsize = data.matrix.shape, data.matrix.dtype.itemsize
    block = SparseBlock.of(data.matrix) if sparse.issparse(data.matrix) else None
    return in_slices(about, data.frame, (n_rows, 1, width), itemsize, _FEWEST_ROWS, block)


def _load(path: Path, options: ReadOptions) -> Annotated:
    name = path.name.lower().removesuffix(".gz")
    if name.endswith(".npz"):
        matrix = _checked(sparse.load_npz(path))
        return Annotated(matrix.T.tocsr() if options.transpose else matrix, "SciPy's matrix")
    if name.endswith(".mtx"):
        return _matrix_market(path, options.transpose)
    if options.transpose and not name.endswith(".h5"):
        raise ParameterError("this format always has one row a sample.", "transpose")
    if not name.endswith((".h5", ".h5ad")):
        return _libsvm(path, options.features)
    with import_extra("h5py", "AnnData and 10x files").File(path, "r") as file:
        return (_anndata if name.endswith(".h5ad") else _cell_ranger)(file, options.variable)


def _checked(matrix: sparse.sparray) -> sparse.csr_array:
    check_indices(matrix)
    return sparse.csr_array(matrix)


def _matrix_market(path: Path, transpose: bool) -> Annotated:
    """10x writes one column a cell, with the names in files beside the matrix."""

    def names(*stems: str) -> pd.DataFrame | None:
        prefix = path.name.rpartition("matrix.mtx")[0]
        files = [path.with_name(f"{prefix}{s}.tsv{gz}") for s in stems for gz in ("", ".gz")]
        found = next(filter(Path.exists, files), None) if "matrix.mtx" in path.name else None
        return found and pd.read_csv(found, sep="\t", header=None, dtype=str, na_filter=False)

    with open_bytes(path) as stream:
        is_10x = b"%metadata_json" in stream.read(256)
    matrix = _checked(io.mmread(path, spmatrix=False))
    cells, genes = names("barcodes"), names("features", "genes")
    if cells is None or genes is None:
        is_turned = transpose or is_10x
        note = "Matrix Market" + ", one column a sample" * is_turned
        return Annotated(matrix.T.tocsr() if is_turned else matrix, note)
    if (len(genes), len(cells)) != matrix.shape:
        raise ValueError(f"its shape is {matrix.shape}, unlike the genes and barcodes beside it.")
    symbols = genes[min(1, genes.shape[1] - 1)]
    return Annotated(matrix.T.tocsr(), "10x counts", symbols, pd.DataFrame({"cell_id": cells[0]}))


def _libsvm(path: Path, features: Sequence[str]) -> Annotated:
    """Columns are named by their index, since a file shows only those that it happens to use."""
    from sklearn.datasets import load_svmlight_file

    with open_bytes(path) as stream:
        matrix, y = load_svmlight_file(stream, zero_based=True)
    indices = list(range(matrix.indices.min(initial=1), matrix.shape[1]))
    if features and all(re.fullmatch(r"f\d+", name) for name in features):
        indices = [int(name[1:]) for name in features]
        matrix.resize(len(y), max(matrix.shape[1], max(indices) + 1))
    labels = pd.DataFrame({"label": y if (y % 1).any() else y.astype(np.int64)})
    names = [f"f{index}" for index in indices]
    return Annotated(_checked(matrix[:, indices]), "libsvm", names, labels=labels)


def _cell_ranger(file: Any, genome: str | None) -> Annotated:
    """Version 3 has one group, "matrix", and version 2 one for each genome."""
    group = file[_one_of(list(file), genome)]
    parts = tuple(group[name][()] for name in ("data", "indices", "indptr"))
    matrix = _checked(sparse.csr_array(parts, shape=tuple(group["shape"][()][::-1])))
    genes = _column(group["features/name" if "features" in group else "gene_names"])
    cells = pd.DataFrame({"cell_id": _column(group["barcodes"])})
    return Annotated(matrix, "10x counts", genes, cells)


def _anndata(file: Any, variable: str | None) -> Annotated:
    """By its specification, since the anndata package would hold pandas back at version 2."""
    raw = [name for name in ("raw/X", "raw.X") if name in file]
    known = ["X", *(f"layers/{name}" for name in file.get("layers", ())), *raw]
    node = file[name := _one_of(known, variable or "X")]
    if hasattr(node, "shape"):
        matrix = node[()]
    else:
        kind = node.attrs.get("encoding-type") or node.attrs["h5sparse_format"]
        shape = tuple(node.attrs.get("shape", node.attrs.get("h5sparse_shape")))
        parts = tuple(node[part][()] for part in ("data", "indices", "indptr"))
        matrix = _checked((sparse.csc_array if "csc" in kind else sparse.csr_array)(parts, shape))
    genes = _annotations(file, name.replace("X", "var") if name in raw else "var").iloc[:, 0]
    cells = _annotations(file, "obs")
    cells.columns = unique_names(["cell_id", *cells.columns[1:]])
    return Annotated(matrix, f"AnnData's {name}", genes, cells)


def _annotations(file: Any, name: str) -> pd.DataFrame:
    """AnnData's table, its index first. Before version 0.8 its categories were kept elsewhere."""
    node, columns = file[name], {}
    is_old = hasattr(node, "dtype")
    for key in node.dtype.names if is_old else (node.attrs["_index"], *node.attrs["column-order"]):
        columns[key] = _column(node[key])
        place = f"uns/{key}_categories" if is_old else f"{name}/__categories/{key}"
        if place in file and columns[key].dtype.kind == "i":
            columns[key] = _column(file[place]).reindex(columns[key]).reset_index(drop=True)
    return pd.DataFrame(columns)


def _column(node: Any) -> pd.Series:
    if hasattr(node, "shape"):
        values = pd.Series(node[()])
        return values.map(bytes.decode) if values.dtype.kind in "SO" else values
    if "codes" in node:  # −1 is no category
        return _column(node["categories"]).reindex(node["codes"][()]).reset_index(drop=True)
    return _column(node["values"]).mask(node["mask"][()])


def _one_of(known: list[str], wanted: str | None) -> str:
    if wanted in known or (wanted is None and len(known) == 1):
        return wanted or known[0]
    raise ParameterError(f"name one of its matrices, {list_names(known)}.", "variable")
