"""The names of columns: find them in a table, and list them in a message."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from saestack.data import cells
from saestack.errors import ParameterError


def list_names(names: Sequence[object], limit: int = 6) -> str:
    """Return the first few names, quoted, for a message."""
    shown = ", ".join(repr(str(name)) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def column_names(frame: pd.DataFrame) -> list[str]:
    return [str(name) for name in frame.columns.tolist()]


def select_columns(frame: pd.DataFrame, wanted: list[str]) -> pd.DataFrame:
    """Return the columns of these names, whatever their order, letter case and padding."""
    names = column_names(frame)
    return frame if names == wanted else frame.take(find_columns(names, wanted), axis=1)


def without_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    if unknown := [name for name in names if name not in frame.columns]:
        has = list_names(frame.columns.tolist())
        raise ParameterError(f"the data has no column {list_names(unknown)}. It has {has}.", "drop")
    return frame.drop(columns=names) if names else frame


def find_columns(names: list[str], wanted: list[str]) -> list[int]:
    """Return the position among `names` of each of `wanted`, which must be there once."""
    positions = {name: position for position, name in enumerate(names)}
    counts = Counter(names if len(positions) < len(names) else ())
    if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 1]:
        raise ValueError(f"More than one column is named {list_names(repeated)}. Rename them.")
    if not positions.keys() >= set(wanted):
        # Another export may have "Flow " or "1100.0". Spare columns only, and only one match.
        spare = positions.keys() - set(wanted)
        keys = {name: cells.loose_key(cells.clean_text(name)) for name in [*wanted, *spare]}
        n_alike, spelling = Counter(keys.values()), {keys[name]: name for name in spare}
        for name in wanted:
            if keys[name] in spelling and n_alike[keys[name]] == 2:
                positions.setdefault(name, positions[spelling[keys[name]]])
    if missing := [name for name in wanted if name not in positions]:
        raise ValueError(
            f"The data lacks the column{'s' * (len(missing) > 1)} {list_names(missing)}, which "
            f"the model was trained on. It has {list_names(names)}."
        )
    return [positions[name] for name in wanted]
