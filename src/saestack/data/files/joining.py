"""Give each row of a table its own row of a table of labels."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from saestack.data import cells
from saestack.data.files.table import ID_COLUMN, Table
from saestack.data.roles import could_be_id, is_id_name, role_of

_ROW_NUMBERS = re.compile(r"(?i)unnamed: 0(\.\d+)*|index|level_0")  # as pandas saves them


def line_up(labels: pd.DataFrame, table: Table) -> tuple[pd.DataFrame, str | None]:
    """Return the labels in the order of the table's rows, and their column that gave the order.

    Without a column that names the same rows in both, the labels are left as they are.
    """
    for key, name in _pairs(labels, table.frame):
        theirs, ours = _keys(labels[key], table.whole([name])[name])
        if theirs.equals(ours):
            return labels, key
        if _name_the_same_rows(labels, key, name, theirs, ours):
            return _joined(labels, key, theirs, ours), key
    if ID_COLUMN in table.frame and len(labels) == table.n_rows:
        _refuse_doubtful_order(table.frame[ID_COLUMN].tolist())
    return labels, None


def _pairs(labels: pd.DataFrame, frame: pd.DataFrame) -> list[tuple[str, str]]:
    """Columns of the two that may name rows, the likeliest first. Row numbers say least."""
    names = {name.casefold(): name for name in frame.columns.tolist() if not name.isdecimal()}
    shared = [(key, names[key.casefold()]) for key in labels if key.casefold() in names]
    numbered = [pair for pair in shared if _ROW_NUMBERS.fullmatch(pair[0])]
    said = labels.drop(columns=list(filter(_ROW_NUMBERS.fullmatch, labels)))
    if said.shape[1] < 2:  # that one is the target
        return numbered if said.shape[1] else []
    named = [pair for pair in shared if pair not in numbered]
    by_name = [pair for pair in named if _is_id(said, pair[0])]
    keys = _id_columns(said) or said.columns[:1].tolist() * (ID_COLUMN in frame)
    keys = [key for key in keys if said[key].nunique() > 0.9 * len(said)]
    by_value = [(key, name) for key in keys for name in _id_columns(frame)]
    others = [pair for pair in named if said[pair[0]].is_unique]
    return sorted(by_name + by_value + others, key=lambda p: -said[p[0]].nunique()) + numbered


def _id_columns(frame: pd.DataFrame) -> list[str]:
    columns = enumerate(zip(frame.columns.tolist(), frame.dtypes, strict=True))
    return [
        name
        for position, (name, dtype) in columns
        if (dtype.kind in "OM" or could_be_id(name, position))
        and not _ROW_NUMBERS.fullmatch(name)
        and _is_id(frame, name)
    ]


def _is_id(frame: pd.DataFrame, name: str) -> bool:
    return is_id_name(name) or role_of(frame[name], frame.columns.get_loc(name)) == "id"


def _keys(theirs: pd.Series, ours: pd.Series) -> tuple[pd.Series, pd.Series]:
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
    return pd.Series(best[:n][their_codes]), pd.Series(best[n:][our_codes])


def _name_the_same_rows(
    labels: pd.DataFrame, key: str, name: str, theirs: pd.Series, ours: pd.Series
) -> bool:
    their_ids, our_ids = {*theirs} - {-1}, {*ours} - {-1}
    n_shared, n_fewer = len(their_ids & our_ids), min(len(their_ids), len(our_ids))
    if key.casefold() == name.casefold() and _is_id(labels, key):
        if not n_shared:
            raise ValueError(f"no {key!r} in it is among the data's. Write the IDs alike in both.")
        return True
    if labels[key].dtype.kind not in "iuf":
        return 2 * n_shared > n_fewer
    if not n_shared == n_fewer > 0:  # any two counters overlap, so one must lie within the other
        return False
    is_named = is_id_name(key) or key.isdecimal() or key.casefold() == name.casefold()
    if not is_named and name != ID_COLUMN and len(theirs) == len(ours):
        raise ValueError(
            f"its {key!r} could be a target, such as a rank, or the data's {name!r} in another "
            f"order. Rename it {name!r} if it names the rows, or else add a column {name!r}."
        )
    return True


def _joined(labels: pd.DataFrame, key: str, theirs: pd.Series, ours: pd.Series) -> pd.DataFrame:
    keyed = labels.set_axis(theirs)[theirs.to_numpy() >= 0]
    said = keyed.drop(columns=list(filter(_ROW_NUMBERS.fullmatch, keyed)))
    keyed = keyed[~said.assign(**{key: keyed.index}).duplicated().to_numpy()]
    if (clashing := keyed.index.duplicated()).any():
        raise ValueError(
            f"its {key!r} has {str(keyed[key].iloc[clashing.argmax()])!r} twice, with different "
            "labels. Give each ID one label, or put both files in the same order."
        )
    return keyed.reindex(ours).reset_index(drop=True)


def _refuse_doubtful_order(paths: list[str]) -> None:
    def by_number(path: str) -> list[str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(30), path).split("/")

    for path, other in zip(paths, sorted(paths, key=by_number), strict=True):
        if path != other:
            raise ValueError(
                f"it doesn't name the pictures, and {path!r} could come before or after {other!r}. "
                "Add a column of their file names."
            )
