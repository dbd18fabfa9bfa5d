"""Turn a table's columns into a matrix of numbers, and back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from saestack.data import cells, units
from saestack.data.roles import could_be_id, role_of

MAX_CATEGORIES = 100
_ROWS_FOR_MEDIAN = 10_000


@dataclass(eq=False)
class ColumnEncoder:
    """How a table's columns become features, as learnt from training rows by `learn`.

    Attributes
    ----------
    input_names : list of str
        Every column of the training table, in order.
    id_columns, empty_columns : list of str
        Columns that name rows, or had no value. They are no features, and later tables may
        lack them.
    date_columns : dict of str to str
        Columns encoded as seconds since 1970, each with the form that its dates were typed in.
    boolean_columns : list of str
        Columns encoded as 0 or 1.
    categories : dict of str to list of str
        The labels of each text column that have an indicator: its 100 commonest, with ``""``
        for an empty cell. Any other label sets none of the indicators.
    fill_values : ndarray of shape (n_features,)
        What an empty cell becomes: the training median.
    n_filled : int
        How many training cells of numbers, dates and booleans were empty.
    unit_columns : dict of str to str
        Columns of numbers with a unit, each with an example of its form, such as ``"1.5 kg"``.
    """

    input_names: list[str]
    id_columns: list[str]
    empty_columns: list[str]
    date_columns: dict[str, str]
    boolean_columns: list[str]
    categories: dict[str, list[str]]
    fill_values: NDArray[np.float64]
    n_filled: int
    unit_columns: dict[str, str] = field(default_factory=dict, kw_only=True)

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> ColumnEncoder:
        """Learn the encoding from training rows."""
        if not frame.size:
            raise ValueError(
                f"The table has {frame.shape[0]} rows and {frame.shape[1]} columns. "
                "At least one of each is needed."
            )
        names = _names(frame)
        _refuse_repeats(names, names)
        roles = {
            name: role_of(frame.iloc[:, position], position)
            for position, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True))
            if dtype.kind not in "iuf" or could_be_id(name, position)
        }
        has_value = frame.notna().any().to_numpy()
        roles.update({names[position]: "empty" for position in np.flatnonzero(~has_value)})

        def having(role: str) -> list[str]:
            return [name for name in names if roles.get(name) == role]

        def columns(role: str) -> Iterator[tuple[str, pd.Series]]:
            return (
                (name, frame.iloc[:, i]) for i, name in enumerate(names) if roles.get(name) == role
            )

        encoder = cls(
            input_names=names,
            id_columns=having("id"),
            empty_columns=having("empty"),
            date_columns={name: cells.date_forms(column)[0] for name, column in columns("date")},
            boolean_columns=having("boolean"),
            categories={name: _commonest(column) for name, column in columns("category")},
            fill_values=np.empty(0),
            n_filled=0,
            unit_columns={
                name: form for name, column in columns("number") if (form := units.form_of(column))
            },
        )
        if not encoder.used_names:
            raise ValueError(
                f"No column is left to learn from ({encoder.describe()}). Add measured columns."
            )
        return encoder._with_medians(frame)

    @classmethod
    def for_numbers(cls, names: list[str]) -> ColumnEncoder:
        """Return the encoding that takes these columns as they are, and fills no empty cell."""
        return cls(names, [], [], {}, [], {}, np.full(len(names), np.nan), 0)

    def relearn(self, frame: pd.DataFrame) -> ColumnEncoder:
        """Return an encoding with the same roles, and the categories and medians of other rows."""
        text = select_columns(frame, list(self.categories))
        categories = {name: _commonest(text.iloc[:, i]) for i, name in enumerate(self.categories)}
        return replace(self, categories=categories)._with_medians(frame)

    @property
    def used_names(self) -> list[str]:
        """The columns that a later table must have."""
        unused = {*self.id_columns, *self.empty_columns}
        return [name for name in self.input_names if name not in unused]

    @property
    def feature_names(self) -> list[str]:
        """A name for each output column, such as ``flow`` or ``colour=red``."""
        features: list[str] = []
        for name in self.used_names:
            if name in self.categories:
                features += [f"{name}={label}" for label in self.categories[name]]
            else:
                features.append(name)
        return features

    @property
    def sources(self) -> list[str]:
        """The column that each output column comes from."""
        names = self.used_names
        once = np.repeat(names, np.diff(self._starts(names)))
        return list(np.resize(once, len(self.feature_names)).tolist())  # windows repeat them

    @property
    def indicator_mask(self) -> NDArray[np.bool_]:
        """Which output columns are 0/1 indicators of a category."""
        names = self.used_names
        is_category = np.array([name in self.categories for name in names])
        return np.repeat(is_category, np.diff(self._starts(names)))

    @property
    def is_passthrough(self) -> bool:
        """Whether each input column is a number that becomes one feature, in the same place."""
        return not (self.id_columns or self.empty_columns or self.date_columns or self.categories)

    def describe(self) -> str:
        """Say in one line what the encoding does."""
        n_numbers = len(self.used_names) - len(self.categories) - len(self.date_columns)
        parts = [f"{n_numbers:,} numeric column{'s' * (n_numbers != 1)}"]
        for action, names in [
            (f"one-hot encoded into {self.indicator_mask.sum():,}", list(self.categories)),
            ("read without their units", list(self.unit_columns)),
            ("dates as seconds", list(self.date_columns)),
            ("left out as IDs", self.id_columns),
            ("left out as empty", self.empty_columns),
        ]:
            if names:
                parts.append(f"{action}: {list_names(names)}")
        if self.n_filled:
            parts.append(f"{self.n_filled:,} empty cell{'s' * (self.n_filled != 1)} filled")
        return "; ".join(parts)

    def encode(self, frame: pd.DataFrame, *, fill: bool = True) -> NDArray[np.floating[Any]]:
        """Return the features of a table, whose columns are matched by name.

        ``fill=False`` leaves NaN in empty cells.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            float32 where that holds every column exactly, else float64. It may be a read-only
            view of ``frame``.
        """
        matrix = self._with_gaps(frame)
        if not fill:
            return matrix
        gaps = np.isnan(matrix)
        return (
            np.where(gaps, self.fill_values.astype(matrix.dtype), matrix) if gaps.any() else matrix
        )

    def decode(self, matrix: ArrayLike) -> pd.DataFrame:
        """Return features as the columns in `used_names`; a category is its largest indicator."""
        matrix, names = np.asarray(matrix), self.used_names
        starts = self._starts(names)
        if matrix.ndim != 2 or matrix.shape[1] != starts[-1]:
            raise ValueError(f"Expected {starts[-1]} features a row, got shape {matrix.shape}.")
        frame = pd.DataFrame(matrix[:, starts[:-1]], columns=names)
        for name, start in zip(names, starts, strict=False):
            if name in self.categories:
                labels = np.array([label or None for label in self.categories[name]], dtype=object)
                frame[name] = labels[matrix[:, start : start + len(labels)].argmax(axis=1)]
        for name in self.date_columns:
            frame[name] = cells.as_dates(frame[name])
        for name in self.boolean_columns:
            frame[name] = frame[name] >= 0.5
        return frame

    def _with_medians(self, frame: pd.DataFrame) -> ColumnEncoder:
        matrix = self._with_gaps(frame)
        n_filled = int(np.count_nonzero(np.isnan(matrix)))
        return replace(self, fill_values=_medians(matrix), n_filled=n_filled)

    def _starts(self, names: list[str]) -> NDArray[np.intp]:
        """Return the first feature of each column, then the number of features."""
        widths = [len(self.categories[name]) if name in self.categories else 1 for name in names]
        return np.cumsum([0, *widths])

    def _with_gaps(self, frame: pd.DataFrame) -> NDArray[np.floating[Any]]:
        names = self.used_names
        frame = select_columns(frame, names)
        dtypes = frame.dtypes.tolist()
        special = {*self.categories, *self.date_columns}
        plain = np.array(
            [
                isinstance(dtype, np.dtype) and dtype.kind in "biuf" and name not in special
                for name, dtype in zip(names, dtypes, strict=True)
            ]
        )
        starts = self._starts(names)
        narrow = all(
            name in self.categories or (is_plain and dtype.itemsize <= 2 + 2 * (dtype.kind == "f"))
            for name, dtype, is_plain in zip(names, dtypes, plain, strict=True)
        )
        float_type = np.float32 if narrow else np.float64
        matrix: NDArray[np.floating[Any]]
        if plain.all():
            matrix = frame.to_numpy(dtype=float_type)
        else:
            matrix = np.zeros((len(frame), starts[-1]), dtype=float_type)
            matrix[:, starts[:-1][plain]] = frame.iloc[:, plain].to_numpy(dtype=float_type)
        for position in np.flatnonzero(~plain):
            name, column, start = names[position], frame.iloc[:, position], starts[position]
            if name in self.categories:
                codes = cells.category_codes(column, self.categories[name])
                rows = np.flatnonzero(codes >= 0)
                matrix[rows, start + codes[rows]] = 1
            elif name in self.date_columns:
                matrix[:, start] = cells.to_seconds(column, self.date_columns[name])
            else:
                matrix[:, start] = units.to_numbers(column, self.unit_columns.get(name))
        infinite = np.isinf(matrix)
        if infinite.any():
            row, feature = np.unravel_index(infinite.argmax(), matrix.shape)
            column = frame.iloc[:, np.searchsorted(starts, feature)]
            cells.refuse_cell(column, int(row), "a finite number, not infinity,")
        return matrix


def list_names(names: Sequence[object], limit: int = 6) -> str:
    """Return the first few names, quoted, for a message."""
    shown = ", ".join(repr(str(name)) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def _names(frame: pd.DataFrame) -> list[str]:
    return [str(name) for name in frame.columns.tolist()]


def _refuse_repeats(names: list[str], wanted: list[str]) -> None:
    counts = Counter(names)
    if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 1]:
        raise ValueError(f"More than one column is named {list_names(repeated)}. Rename them.")


def select_columns(frame: pd.DataFrame, wanted: list[str]) -> pd.DataFrame:
    """Return the columns of these names, whatever their order, letter case and padding."""
    names = _names(frame)
    if names == wanted:
        return frame
    _refuse_repeats(names, wanted)
    positions = {name: position for position, name in enumerate(names)}
    if not positions.keys() >= set(wanted):
        # Another export may have "Flow " or "1100.0". Spare columns only, and only one match.
        spare = positions.keys() - set(wanted)
        keys = {name: cells.loose_key(cells.clean_text(name)) for name in [*wanted, *spare]}
        counts, spelling = Counter(keys.values()), {keys[name]: name for name in spare}
        for name in wanted:
            if keys[name] in spelling and counts[keys[name]] == 2:
                positions.setdefault(name, positions[spelling[keys[name]]])
    if missing := [name for name in wanted if name not in positions]:
        raise ValueError(
            f"The data lacks the column{'s' * (len(missing) > 1)} {list_names(missing)}, which "
            f"the model was trained on. It has {list_names(names)}."
        )
    return frame.iloc[:, [positions[name] for name in wanted]]


def _commonest(column: pd.Series) -> list[str]:
    codes, texts = cells.distinct_labels(column)
    counts = pd.Series(np.bincount(codes)).groupby(texts.to_numpy()).sum()
    return sorted(counts.nlargest(MAX_CATEGORIES).index)


def _medians(matrix: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    # A random sample, since evenly spaced rows could fall in step with a periodic signal.
    sample = matrix
    if len(matrix) > _ROWS_FOR_MEDIAN:
        rows = np.random.default_rng(0).choice(len(matrix), _ROWS_FOR_MEDIAN, replace=False)
        sample = matrix[np.sort(rows)]
    medians: NDArray[np.float64] = np.median(sample, axis=0).astype(np.float64)
    for feature in np.flatnonzero(np.isnan(medians)):
        values = matrix[~np.isnan(matrix[:, feature]), feature]
        medians[feature] = np.median(values) if len(values) else 0
    return medians
