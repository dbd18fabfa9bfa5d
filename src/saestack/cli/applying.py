"""The predict, encode and reconstruct commands: one row out for each row in, a chunk at a time."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from saestack.cli.messages import into_pipe
from saestack.data.files import writing
from saestack.data.files.folders import write_pictures
from saestack.data.files.formats import files_of
from saestack.data.files.header import unique_names
from saestack.data.files.reading import count_rows, open_stream
from saestack.data.files.table import Table
from saestack.data.inputs import Encoded
from saestack.data.window_encoder import WindowEncoder
from saestack.estimators.base import Estimator
from saestack.estimators.saving import load
from saestack.storage.atomic import check_writable
from saestack.workflow import cluster
from saestack.workflow.live import Job, Live, predictions, verdicts
from saestack.workflow.loading import Source
from saestack.workflow.matching import Matcher, row_ids
from saestack.workflow.messages import count, note
from saestack.workflow.outcome import binary_cut

Result = tuple[pd.DataFrame, Any]
"""The columns that are copied from a chunk, and its job's result."""


class Batch:
    """Runs a job over a file, here or on a cluster. `options` are those that are left for it."""

    def __init__(
        self,
        model: Path,
        data: Path,
        output: Path | None = None,
        keep: Sequence[str] = (),
        past: Path | None = None,
        persist: int = 1,
        **options: Any,
    ) -> None:
        if output is not None:
            check_writable(output, inputs=files_of(model, data, past))
        self.model = load(model).set_output(transform="default")
        self.matcher = Matcher.of(self.model, Source.take(data, options))
        self.live, self.source = Live(self.model, persist=persist), self.matcher.source
        self.output, self.keep, self.options, self.n_rows = output, keep, options, 0
        self.suffix = output.suffix.lower() if output else ".csv"
        if past is not None:
            if not isinstance(self.matcher.columns, WindowEncoder):
                raise ValueError("--past is for a model that was fitted with --window.")
            earlier = Matcher.of(self.model, replace(self.matcher.given, data=past)).chunks()
            self.live.past = pd.concat(table.frame for table in earlier)

    def write(self, job: Job, width: int = 0) -> None:
        """Write a job's frames as one table, after the copied columns."""
        if self.output is not None:
            writing.check_table_path(self.output)
            n_rows = partial(count_rows, self.source.data, **self.source.reading)
            writing.check_room(self.output, width, n_rows)
        with self.piped(), self.run(job, width) as chunks:
            writing.write_table((_side_by_side(*chunk) for chunk in chunks), self.output)

    def piped(self) -> AbstractContextManager[None]:
        return nullcontext() if self.output else into_pipe(sys.stdout)

    @contextmanager
    def run(self, job: Job, width: int = 0) -> Iterator[Iterator[Result]]:
        """Give the results to be written, in chunks that suit `width` values a row."""
        apply, source = partial(self._apply, job), self.source
        with cluster.connected(source.scheduler):
            results: Iterator[Result] = map(apply, self.matcher.chunks(width, self.keep))
            if source.scheduler:  # workers need pieces that can be read and used apart
                stream = open_stream(source.data, **source.reading)
                has_windows = isinstance(self.matcher.columns, WindowEncoder)
                if stream is None or has_windows or self.live.persist > 1:
                    note(f"{source} must be read in order, so the cluster is not used.")
                else:
                    readers = replace(stream, tidy=self.matcher.match).readers()
                    apply(Table(readers[0]()))  # so that any word on its columns appears here
                    results = cluster.in_order(lambda read: apply(Table(read())), readers)
            yield map(self._counted, results)
        if self.output is not None:
            note(f"Wrote {count(self.n_rows, 'row')} to {self.output}")

    def _apply(self, job: Job, table: Table) -> Result:
        frame, is_array = table.frame, self.suffix in (".npy", ".npz")
        ids = [] if is_array else row_ids(self.model, frame)
        names = self.matcher.given.pick(frame, [*ids, *self.keep])
        return frame[names] if is_array else table.as_typed(names), self.live.apply(frame, job)

    def _counted(self, result: Result) -> Result:
        self.n_rows += len(result[0])
        return result


def _side_by_side(copied: pd.DataFrame, result: pd.DataFrame) -> pd.DataFrame:
    if not copied.shape[1]:
        return result
    # If a copied column has the name of a result, the result keeps it.
    names = unique_names([*result.columns.tolist(), *copied.columns])[result.shape[1] :]
    return pd.concat([copied.set_axis(names, axis=1), result], axis=1)


def predict(per_recording: bool = False, **given: Any) -> None:
    batch = Batch(**given)
    if not per_recording:
        if "threshold" in given:
            positive, cut = binary_cut(batch.model, given["threshold"])
            note(f"Predicting '{batch.model.classes_[positive]}' from a probability of {cut:g} up.")
        batch.write(partial(predictions, **batch.options), batch.model.network_.sizes[-1])
    elif not batch.source.reading["segment"]:
        raise ValueError("--per-recording is for recordings that are cut into segments.")
    elif batch.keep or batch.live.persist > 1 or batch.options.keys() - {"probabilities"}:
        raise ValueError("Of the options for single rows, --per-recording takes only --scores.")
    else:
        if batch.output is not None:
            writing.check_table_path(batch.output)
        segments = (table.frame for table in batch.matcher.chunks())
        with batch.piped():
            writing.write_table([verdicts(batch.model, segments, **batch.options)], batch.output)


def encode(layer: int = -1, active: bool = False, **given: Any) -> None:
    batch = Batch(**given)
    width = batch.model.hidden_layer_sizes_[batch.model._depth(layer) - 1]
    names, k = [f"code_{unit}" for unit in range(width)], getattr(batch.model, "k_", None) or width

    def dense(model: Estimator, X: Encoded) -> pd.DataFrame:
        codes = model.transform(X, layer=layer)
        codes = codes.toarray() if hasattr(codes, "toarray") else codes
        return pd.DataFrame(codes, columns=names, copy=False)

    if not hasattr(batch.model, "k_"):
        if active or batch.suffix == ".npz":
            message = "--active and .npz are for the sparse codes of --top-k. These are dense:"
            raise ValueError(f"{message} write .npy, or a table.")
        batch.write(dense, width)
    elif active and hasattr(batch.model, "thresholds_"):
        message = "--active needs a limit on each row's units, and this model has thresholds."
        raise ValueError(f"{message} Write .npz or .mat, which leave the zeros out.")
    elif active:
        batch.write(lambda model, X: _active_units(model.transform(X), k), 2 * k)
    elif batch.output and batch.suffix in writing.SPARSE_SUFFIXES:
        if batch.keep and batch.suffix == ".npz":
            raise ValueError("A .npz file holds only the codes. For --keep, use .mat or --active.")
        with batch.run(lambda model, X: model.transform(X), k) as chunks:
            writing.write_sparse(chunks, names, batch.output)
    else:
        note(f"Most of each row's {width:,} codes are 0. --active, .npz and .mat leave those out.")
        batch.write(dense, width)


def _active_units(codes: sparse.csr_array, k: int) -> pd.DataFrame:
    """Each row's units, strongest first, then their values. Spare places hold -1 and 0."""
    rows = np.repeat(np.arange(codes.shape[0]), np.diff(codes.indptr))
    order = np.lexsort((-codes.data, rows))
    places = rows, np.arange(codes.nnz) - codes.indptr[rows]
    units, values = np.full((codes.shape[0], k), -1), np.zeros((codes.shape[0], k), codes.dtype)
    units[places], values[places] = codes.indices[order], codes.data[order]
    return pd.DataFrame(units).add_prefix("unit_").join(pd.DataFrame(values).add_prefix("value_"))


def reconstruct(pictures: Path | None = None, **given: Any) -> None:
    batch = Batch(**given)
    columns, options = batch.matcher.columns, batch.source.reading
    if not hasattr(batch.model, "reconstruct"):
        raise ValueError("This model has no decoders. To reconstruct, fit with --task features.")
    if pictures is None:
        clock = batch.matcher.reading.get("clock")  # which is copied as it is
        names = [name for name in columns.used_names if name != clock]
        batch.write(lambda model, X: columns.decode(model.reconstruct(X))[names], len(names))
        return
    if batch.output or batch.keep:
        raise ValueError("--pictures writes no table, so it takes neither -o nor --keep.")
    if np.prod(options["image_shape"] or 0) != len(columns.feature_names):
        raise ValueError("--pictures needs rows that are images. Give their --image-shape.")
    with batch.run(lambda model, X: model.reconstruct(X)) as chunks:
        write_pictures(chunks, pictures, options["image_shape"], options["levels"])
    note(f"Wrote {count(batch.n_rows, 'picture')} to {pictures}")
