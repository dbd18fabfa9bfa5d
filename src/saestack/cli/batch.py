"""Run a model over a file a chunk at a time, here or on a cluster, and keep each row's IDs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from saestack.cli import cluster
from saestack.cli.features import model_input
from saestack.cli.loading import pick, reader_options
from saestack.cli.matching import Matcher
from saestack.cli.messages import count, note
from saestack.cli.suspicions import warn_if_out_of_range, warn_of_lost_columns
from saestack.data.files.header import unique_names
from saestack.data.files.reading import open_stream
from saestack.data.files.stores import files_of
from saestack.data.files.writing import check_table_path, write_table
from saestack.data.window_encoder import WindowEncoder
from saestack.storage.atomic import check_writable

Job = Callable[[Any, Any], Any]
"""Turns a model and a chunk of its input into a result for each row."""
Result = tuple[pd.DataFrame, Any]
"""The columns that are copied from a chunk, and its job's result."""


@dataclass
class Batch:
    """The options that ``predict``, ``encode`` and ``reconstruct`` share."""

    model: Path
    data: Path
    output: Path | None
    keep: Sequence[str]
    scheduler: str | None
    reading: dict[str, Any]
    n_rows: int = 0

    def __post_init__(self) -> None:
        if self.output is not None:
            check_writable(self.output, inputs=files_of(self.model, self.data))

    @property
    def suffix(self) -> str:
        return self.output.suffix.lower() if self.output else ".csv"

    def write(self, model: Any, job: Job, width: int) -> None:
        """Write a job's frames as one table, after the copied columns."""
        if self.output is not None:
            check_table_path(self.output)
        with self.results(model, job, width) as chunks:
            write_table((_side_by_side(*chunk) for chunk in chunks), self.output)

    @contextmanager
    def results(self, model: Any, job: Job, width: int) -> Iterator[Iterator[Result]]:
        """Give the results to be written, in chunks that suit `width` values a row."""
        with cluster.connected(self.scheduler):
            yield map(self._counted, self._run(model, job, width))
        if self.output is not None:
            note(f"Wrote {count(self.n_rows, 'row')} to {self.output}")

    def _counted(self, result: Result) -> Result:
        self.n_rows += len(result[0])
        return result

    def _run(self, model: Any, job: Job, width: int) -> Iterator[Result]:
        matcher = Matcher.of(model)

        def apply(chunks: Iterator[pd.DataFrame]) -> Iterator[Result]:
            for frame, (flat, X) in _inputs(model, chunks):
                if frame.index[0] == 0:
                    warn_if_out_of_range(flat, X)
                    warn_of_lost_columns(matcher.columns, frame)
                ids = [] if self.suffix in (".npy", ".npz") else matcher.ids(frame)
                yield pick(frame, [*ids, *self.keep], self.data), job(flat, X)

        if self.scheduler and (readers := self._readers(matcher)):
            return cluster.in_order(lambda read: next(apply(iter([read()]))), readers)
        return apply(matcher.chunks(self.data, self.reading, width))

    def _readers(self, matcher: Matcher) -> list[Any]:
        """A function for each piece of the file, if workers can read and use the pieces apart."""
        stream = open_stream(self.data, **reader_options(matcher.options(self.data, self.reading)))
        if stream is None or isinstance(matcher.columns, WindowEncoder):
            note(f"{self.data} must be read in order, so the cluster is not used.")
            return []
        match = partial(matcher.match, path=self.data, drop=self.reading.get("drop", ()))
        readers = replace(stream, tidy=match).readers()
        readers[0]()  # so that any note on its columns appears here, and once
        return readers


def _inputs(
    model: Any, chunks: Iterator[pd.DataFrame]
) -> Iterator[tuple[pd.DataFrame, tuple[Any, Any]]]:
    """Yield each chunk with a model and its input. Windows reach back into earlier chunks."""
    past = None
    for frame in chunks:
        joined = frame if past is None else pd.concat([past, frame])
        if isinstance(model.columns_, WindowEncoder):
            past = model.columns_.past(joined)
        yield frame, model_input(model, joined, np.arange(len(joined) - len(frame), len(joined)))


def _side_by_side(copied: pd.DataFrame, result: pd.DataFrame) -> pd.DataFrame:
    if not copied.shape[1]:
        return result
    # If a copied column has the name of a result, the result keeps it.
    names = unique_names([*result.columns.tolist(), *copied.columns])[result.shape[1] :]
    return pd.concat([copied.set_axis(names, axis=1), result.set_axis(copied.index)], axis=1)
