"""Give a table's rows the labels of another table, by IDs that both have or else in order."""

import re
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from saestack.data import cells
from saestack.data.cells import Codes
from saestack.data.files.formats import by_number
from saestack.data.files.stream import as_frame
from saestack.data.files.table import ID_COLUMN, Table
from saestack.data.roles import ROW_NAMES, is_id_name

_ROW_NUMBERS = re.compile(f"(?i){ROW_NAMES.pattern}|index|level_0")  # as pandas saves them


def add_labels(table: Table, stored: Table, name: str | None) -> None:
    """Set `table.labels`. Labels from an array have its shape as their `grid_shape`."""
    frame, n_rows, grid = stored.frame, table.n_rows, table.grid_shape
    shape = stored.grid_shape or frame.shape
    if grid and shape[: len(grid)] == grid and frame.size == n_rows:
        stored = Table(as_frame(frame.to_numpy().reshape(-1, 1)))
    elif stored.grid_shape and frame.shape[1] == n_rows != len(frame):
        stored = Table(as_frame(frame.to_numpy().T))
    elif not (grid or stored.grid_shape):
        order, table.label_key = line_up(frame, table)
        how = f"matched by {table.label_key!r}" if table.label_key else "taken in order"
        table.notes.append(f"labels {how}")
        if order is not None:  # a row that isn't there is empty
            stored = stored.map_rows(lambda rows: rows.reindex(order).reset_index(drop=True))
    if stored.n_rows != n_rows:
        rows = f"{' × '.join(map(str, grid))} pixels" if grid else f"{n_rows:,} rows"
        raise ValueError(
            f"its labels have shape {shape}, but the data has {rows}. Give one for each, "
            "or a column of IDs that both have."
        )
    names = label_names(stored, name)
    table.labels = stored.frame[list(names)].rename(columns=names)
    table.typed |= {names[each]: stored.typed[each] for each in names.keys() & stored.typed.keys()}


def label_names(stored: Table, name: str | None) -> dict[str, str]:
    """The columns that hold the labels, each with a name in place of a mere number."""
    own = [name] if name and name in stored.frame else stored.frame.columns.tolist()
    numbered = [each for each in own if each.isdecimal()] if own[0] == "0" else []
    named = {each: (name or "label") + each * (len(own) > 1) for each in numbered}
    return {each: named.get(each, each) for each in own}


def line_up(labels: pd.DataFrame, table: Table) -> tuple[Codes | None, str | None]:
    """Return each row's place among the labels (-1 for none), and the column that told it."""
    said = labels.drop(columns=_row_numbers(labels))
    for key, name in _pairs(labels, said, table.frame):
        theirs, ours = _keys(labels[key], table.whole([name])[name])
        if np.array_equal(theirs, ours):
            return np.arange(len(ours)), key
        if _name_the_same_rows(labels[key], name, theirs, ours):
            keyed = said.assign(**{key: theirs})[theirs >= 0].drop_duplicates()[key]
            if keyed.duplicated().any():
                raise ValueError(
                    f"its {key!r} has {str(labels[key][keyed.duplicated().idxmax()])!r} twice, "
                    "with different labels. Give each ID one label."
                )
            return np.append(keyed.index, -1)[pd.Index(keyed).get_indexer(ours)], key
    if ID_COLUMN in table.frame and len(labels) == table.n_rows:
        _refuse_doubtful_order(table.frame[ID_COLUMN].tolist())
    shorter, longer = sorted([table.frame, labels], key=len)
    ends = longer[len(shorter) :]  # spreadsheets leave empty rows
    is_padded = table.stream is None and len(ends) and ends.isna().all(axis=None)
    return np.arange(table.n_rows) if is_padded else None, None


def _row_numbers(frame: pd.DataFrame) -> list[str]:
    """The columns of a saved index that only counts. One of text or times names its rows."""
    names = filter(_ROW_NUMBERS.fullmatch, frame.columns.tolist())
    return [name for name in names if frame[name].dtype.kind not in "OM"]


def _pairs(labels: pd.DataFrame, said: pd.DataFrame, frame: pd.DataFrame) -> list[tuple[str, str]]:
    """Columns of the two that may name rows, the likeliest first. Row numbers say least."""
    names = {name.casefold(): name for name in frame.columns.tolist() if not name.isdecimal()}
    shared = [(key, names[key.casefold()]) for key in labels if key.casefold() in names]
    numbered = [pair for pair in shared if pair[0] not in said]
    if said.shape[1] < 2:  # that one is the target
        return numbered if said.shape[1] else []
    keys = _id_columns(said)
    pairs = [p for p in shared if p[0] in said and (is_id_name(p[0]) or said[p[0]].is_unique)]
    pairs += [(key, name) for name in (_id_columns(frame) if keys else ()) for key in keys]
    return sorted(pairs, key=lambda pair: -said[pair[0]].nunique()) + numbered


def _id_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that differ in nearly every row, and are text, first, or named as IDs."""
    kinds = enumerate(zip(frame.columns.tolist(), frame.dtypes, strict=True))
    names = [name for i, (name, dtype) in kinds if dtype.kind in "OM" or not i or is_id_name(name)]
    names = [name for name in names if name not in _row_numbers(frame[[name]])]
    return [name for name in names if is_id_name(name) or frame[name].nunique() > 0.9 * len(frame)]


def _keys(theirs: pd.Series, ours: pd.Series) -> tuple[Codes, Codes]:
    """Both columns as numbers that are equal where their cells are, with -1 for an empty cell."""
    (their_codes, their_texts), (our_codes, our_texts) = map(cells.distinct_texts, (theirs, ours))
    texts = pd.concat([their_texts, our_texts], ignore_index=True)
    spellings = [texts, texts.map(cells.loose_key)]
    if ours.name == ID_COLUMN:  # "train/7.png", "7.png" and 7 are one picture
        stems = texts.map(lambda text: PurePosixPath(text.replace("\\", "/")).stem)
        spellings.append(stems.map(cells.loose_key))
    n = len(their_texts)
    numberings = [pd.factorize(each.where(texts != ""))[0] for each in spellings]
    # The spelling that matches most rows, and makes no two IDs of a file one.
    sizes = [(len({*each[:n]}), len({*each[n:]})) for each in numberings]
    apart = [each for each, size in zip(numberings, sizes, strict=True) if size == sizes[0]]
    best = max(apart, key=lambda each: np.isin(each[:n], each[n:]).sum())
    return best[:n][their_codes], best[n:][our_codes]


def _name_the_same_rows(column: pd.Series, name: str, theirs: Codes, ours: Codes) -> bool:
    key, their_ids, our_ids = str(column.name), {*theirs} - {-1}, {*ours} - {-1}
    n_shared, n_fewer = len(their_ids & our_ids), min(len(their_ids), len(our_ids))
    is_namesake = key.casefold() == name.casefold()
    if is_namesake and (is_id_name(key) or column.dtype.kind != "f"):
        if not n_shared:
            raise ValueError(f"no {key!r} in it is among the data's. Write the IDs alike in both.")
        return True
    if column.dtype.kind not in "iuf":
        return 2 * n_shared > n_fewer
    if not n_shared == n_fewer > 0:  # any two counters overlap, so one must lie within the other
        return False
    is_named = is_id_name(key) or key.isdecimal() or is_namesake or name == ID_COLUMN
    if not is_named and len(theirs) == len(ours) and column.min() <= 1:
        raise ValueError(
            f"its {key!r} could be a target, such as a rank, or the data's {name!r} in another "
            f"order. Rename it {name!r} if it names the rows, or else add a column {name!r}."
        )
    return True


def _refuse_doubtful_order(paths: list[str]) -> None:
    for path, other in zip(paths, sorted(paths, key=by_number), strict=True):
        if path != other:
            raise ValueError(
                f"it doesn't name the pictures, and {path!r} could come before or after {other!r}. "
                "Add a column of their file names."
            )
