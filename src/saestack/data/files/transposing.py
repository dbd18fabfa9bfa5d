"""Turn a table that has one column a sample into one that has one row a sample."""

import pandas as pd

from saestack.data.files import typed
from saestack.data.files.header import unique_names
from saestack.data.files.signs import are_numbers, evidence, n_axes
from saestack.data.files.table import ReadOptions, Table
from saestack.data.names import list_names
from saestack.data.roles import is_id_name
from saestack.errors import ParameterError

SAMPLE_COLUMN = "sample_id"
_CELLS_SEEN = 50


def transposed(table: Table) -> Table:
    """The header names the samples. The first column names the features if it passes for names."""
    frame, notes = table.frame, [*table.notes, "transposed"]
    has_header = frame.columns.tolist() != list(map(str, range(frame.shape[1])))
    texts = frame.iloc[:_CELLS_SEEN].astype(object).fillna("").map(str).to_numpy().T.tolist()
    is_text = [not are_numbers(cells) and any(cells) for cells in texts]
    first, *others = [
        [name, *cells][not has_header :] for name, cells in zip(frame, texts, strict=True)
    ]
    names = list(map(str, range(len(frame))))
    if is_text[0] or is_id_name(first[0]) or evidence(first, others) > 1:
        notes.append(f"column {frame.columns[0]!r} names the features")
        spelt = table.as_typed(frame.columns[:1]).iloc[:, 0]
        names = unique_names(spelt.fillna("").map(str).tolist())
        start = 1 + n_axes(others)
        notes += [f"skipped the axis {name!r}" for name in frame.columns[1:start]]
        frame, is_text = frame.iloc[:, start:], is_text[start:]
    if any(is_text) and not all(is_text):
        words = list_names(frame.columns[is_text].tolist())
        raise ParameterError(f"{words} hold words where samples have numbers. Drop them.", "drop")
    turned = pd.DataFrame(frame.to_numpy().T, columns=names)
    if any(dtype.kind == "O" for dtype in frame.dtypes):
        rows = turned.iloc[:_CELLS_SEEN].map(str).to_numpy().tolist()
        style = typed.find_style(names, rows, ReadOptions(decimal="."), "")
        turned = typed.tidy(turned, style).frame
    if has_header:  # as categories, so that numbered samples are never taken for a feature
        turned.insert(0, SAMPLE_COLUMN, pd.Categorical(frame.columns))
    return Table(turned, notes=notes, decimal=table.decimal)
