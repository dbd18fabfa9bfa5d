"""The predict, encode and reconstruct commands: one row out for each row in, a chunk at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from saestack.cli.batch import Batch
from saestack.cli.matching import Matcher
from saestack.cli.messages import count, note
from saestack.cli.tasks import task_of
from saestack.data.files.folders import write_pictures
from saestack.data.files.writing import SPARSE_SUFFIXES, write_sparse
from saestack.estimators.saving import load


def predict(with_scores: bool, blame: bool, **given: Any) -> None:
    batch = Batch(**given)
    fitted = load(batch.model)
    task = task_of(fitted)
    if task == "features":
        raise ValueError(
            f"{batch.model} was trained without a target, so it predicts nothing. "
            "Use encode or reconstruct, or fit with --target or --task outliers."
        )
    if with_scores and task == "regress":
        raise ValueError("A regression model has no probabilities or outlier scores.")
    if blame and task != "outliers":
        raise ValueError("--blame is for models that were fitted with --task outliers.")
    columns = Matcher.of(fitted).columns

    def job(model: Any, X: Any) -> pd.DataFrame:
        if task == "outliers":
            scores = model.score_samples(X)
            found = {"outlier_score": -scores} if with_scores else {}
            if blame:
                shares = pd.DataFrame(model.column_shares(X).T).groupby(columns.sources).sum()
                found |= {"blame": shares.idxmax(), "blame_share": shares.max()}
            return pd.DataFrame(found | {"outlier": (scores < model.offset_).astype(np.int64)})
        if with_scores:
            shares = model.predict_proba(X)
            frame = pd.DataFrame(shares, columns=[f"probability_{c}" for c in model.classes_])
            return frame.assign(prediction=model.classes_[shares.argmax(axis=1)])
        predicted = model.predict(X)
        if predicted.ndim == 1:
            return pd.DataFrame({"prediction": predicted})
        names = getattr(model, "target_names_", range(predicted.shape[1]))
        return pd.DataFrame(predicted, columns=[f"prediction_{name}" for name in names])

    batch.write(fitted, job, len(fitted.intercepts_[-1]))


def encode(layer: int, active: bool, **given: Any) -> None:
    batch = Batch(**given)
    fitted = load(batch.model).set_output(transform="default")
    sizes, k = fitted.hidden_layer_sizes_, getattr(fitted, "k_", None)
    if not -len(sizes) <= layer < len(sizes):
        raise ValueError(
            f"The model has {count(len(sizes), 'hidden layer')}, so --layer is from 0 to "
            f"{len(sizes) - 1}, or -1 for the deepest; got {layer}."
        )
    names = [f"code_{unit}" for unit in range(sizes[layer])]

    def dense(model: Any, X: Any) -> pd.DataFrame:
        codes = model.transform(X, layer=layer)
        codes = codes.toarray() if sparse.issparse(codes) else codes
        return pd.DataFrame(codes, columns=names, copy=False)

    if k is None:
        if active or batch.suffix == ".npz":
            raise ValueError(
                "--active and .npz are for the sparse codes of a model fitted with --top-k. "
                "These are dense: write .npy, or a table."
            )
        batch.write(fitted, dense, len(names))
    elif active:
        batch.write(fitted, lambda model, X: _active_units(model.transform(X), k), 2 * k)
    elif batch.output and batch.suffix in SPARSE_SUFFIXES:
        if batch.keep and batch.suffix == ".npz":
            raise ValueError(
                "A .npz file holds only the codes. For --keep, write .mat or --active."
            )
        with batch.results(fitted, lambda model, X: model.transform(X), k) as chunks:
            write_sparse(chunks, names, batch.output)
    else:
        note(
            f"Each row has {len(names):,} codes, of which {k} at most are not 0. "
            "--active, .npz and .mat leave the zeros out."
        )
        batch.write(fitted, dense, len(names))


def _active_units(codes: Any, k: int) -> pd.DataFrame:
    """Each row's units, strongest first, then their values. Spare places hold -1 and 0."""
    rows = np.repeat(np.arange(codes.shape[0]), np.diff(codes.indptr))
    order = np.lexsort((-codes.data, rows))
    places = rows, np.arange(codes.nnz) - codes.indptr[rows]
    units, values = np.full((codes.shape[0], k), -1), np.zeros((codes.shape[0], k), codes.dtype)
    units[places], values[places] = codes.indices[order], codes.data[order]
    return pd.DataFrame(units).add_prefix("unit_").join(pd.DataFrame(values).add_prefix("value_"))


def reconstruct(pictures: Path | None, **given: Any) -> None:
    batch = Batch(**given)
    fitted = load(batch.model)
    if not hasattr(fitted, "reconstruct"):
        raise ValueError(
            f"{batch.model} ends in a head and has no decoders. To reconstruct, fit with "
            "--task features."
        )
    matcher = Matcher.of(fitted)
    if pictures is None:
        batch.write(fitted, lambda model, X: matcher.columns.decode(model.reconstruct(X)), 0)
        return
    if batch.output or batch.keep:
        raise ValueError("--pictures writes no table, so it takes neither -o nor --keep.")
    options = matcher.options(batch.data, batch.reading)
    if np.prod(options["image_shape"] or 0) != len(matcher.columns.feature_names):
        raise ValueError("--pictures needs rows that are images. Give their --image-shape.")
    with batch.results(fitted, lambda model, X: model.reconstruct(X), 0) as chunks:
        write_pictures(chunks, pictures, options["image_shape"], options["levels"])
    note(f"Wrote {count(batch.n_rows, 'picture')} to {pictures}")
