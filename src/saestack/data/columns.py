"""Turn a table's columns into a matrix of numbers, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from saestack.compute.arrays import Floats, Mask
from saestack.data import cells, units
from saestack.data.categories import label_codes, learn_labels
from saestack.data.names import column_names, find_columns, list_names, select_columns
from saestack.data.roles import is_id_name, roles_of
from saestack.data.sources import Expansion
from saestack.errors import ParameterError

_MOST_INDICATOR_CELLS = 2**24
_ROWS_FOR_MEDIAN = 10_000
_DATE_MARGIN = 0.25  # of their span: as far ahead as the held-out end of a log is tested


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
        The labels of each text column that have an indicator, with ``""`` for an empty cell and
        ``"(other)"`` for the rare ones. A label that training never saw sets none.
    fill_values : ndarray of shape (n_features,)
        What an empty cell becomes: the training median, or the indicator of ``""``.
    n_filled : int
        How many training cells of numbers, dates and booleans were empty.
    unit_columns : dict of str to str
        Columns of numbers with a unit, each with an example of its form, such as ``"1.5 kg"``.
    rare_labels : dict of str to list of int
        Checksums of the labels that share ``"(other)"``; none if an older file forgot them.
    missing : list of str
        Values that stand for an empty cell, such as ``"-200"``.
    date_limits : dict of str to list of float
        The seconds within which each column's dates are held, or a log's later rows would lie
        ever farther from all that was learnt.
    """

    input_names: list[str]
    id_columns: list[str]
    empty_columns: list[str]
    date_columns: dict[str, str]
    boolean_columns: list[str]
    categories: dict[str, list[str]]
    fill_values: cells.Numbers
    n_filled: int
    unit_columns: dict[str, str] = field(default_factory=dict, kw_only=True)
    rare_labels: dict[str, list[int]] = field(default_factory=dict, kw_only=True)
    missing: list[str] = field(default_factory=list, kw_only=True)
    date_limits: dict[str, list[float]] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        if self.categories and len(self.fill_values):
            codes = self.fill_values[self.starts[:-1]]
            for name, place in self._label_places.items():
                codes[place] = cells.places_among([""], self.categories[name])[0]
            self.fill_values = self._expanded(codes[None])[0]

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        roles: Mapping[str, str] | None = None,
        missing: Sequence[str | float] = (),
    ) -> Self:
        """Learn the encoding from training rows.

        Parameters
        ----------
        frame : DataFrame
        roles : dict, optional
            For any columns, "number", "category", "date" or "id" in place of the role that their
            values suggest; or the form of their dates, such as "%d/%m/%Y".
        missing : list, default=()
            Values that stand for an empty cell, here and in later tables.
        """
        if not frame.size:
            raise ValueError(
                f"The table has {frame.shape[0]} rows and {frame.shape[1]} columns. "
                "At least one of each is needed."
            )
        names = column_names(frame)
        find_columns(names, names)  # refuses a name that repeats
        frame = cells.without_markers(frame.set_axis(names, axis=1), missing)
        found = roles_of(frame, roles or {})

        def having(role: str) -> list[str]:
            return [name for name in names if found[name] == role]

        dates = {name: found[name] for name in names if "%" in found[name]}
        texts = frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]
        forms = {name: units.form_of(frame[name]) for name in texts if found[name] == "number"}
        encoder = cls(
            input_names=names,
            id_columns=having("id"),
            empty_columns=having("empty"),
            date_columns=dates | {name: _date_form(frame[name]) for name in having("date")},
            boolean_columns=having("boolean"),
            categories={name: [] for name in having("category")},
            fill_values=np.empty(0),
            n_filled=0,
            unit_columns={name: form for name, form in forms.items() if form},
            missing=list(map(str, missing)),
        )
        if not encoder.used_names:
            raise ParameterError(
                f"No column is left to learn from ({encoder.describe()}). Add measured columns, "
                "or give one of these another role.",
                "roles",
            )
        return encoder.relearn(frame)

    @classmethod
    def for_numbers(cls, names: list[str]) -> Self:
        """Return the encoding that takes these columns as they are, and fills no empty cell."""
        return cls(names, [], [], {}, [], {}, np.full(len(names), np.nan), 0)

    def relearn(self, frame: pd.DataFrame) -> Self:
        """Return an encoding with the same roles, and the categories and medians of other rows."""
        if (is_empty := frame.isna().all(axis=1).to_numpy()).any() and not is_empty.all():
            frame = frame[~is_empty]
        text = cells.without_markers(select_columns(frame, list(self.categories)), self.missing)
        labels = {name: learn_labels(text.iloc[:, i]) for i, name in enumerate(self.categories)}
        encoder = replace(
            self,
            categories={name: own for name, (own, _) in labels.items()},
            rare_labels={name: rare for name, (_, rare) in labels.items() if rare},
            fill_values=np.empty(0),
            date_limits={},
        )
        values = encoder._values(frame)
        for name in self.date_columns:
            dates = pd.Series(values[:, self.used_names.index(name)])
            if (margin := _DATE_MARGIN * (dates.max() - dates.min())) >= 0:
                limits = dates.min() - margin, dates.max() + margin
                encoder.date_limits[name] = list(map(float, limits))
        n_empty = np.delete(np.isnan(values).sum(axis=0), [*self._label_places.values()]).sum()
        fill_values = medians(values).repeat(np.diff(encoder.starts))
        return replace(encoder, fill_values=fill_values, n_filled=int(n_empty))

    @cached_property
    def used_names(self) -> list[str]:
        """The columns that a later table must have."""
        unused = {*self.id_columns, *self.empty_columns}
        return [name for name in self.input_names if name not in unused]

    @cached_property
    def starts(self) -> cells.Codes:
        """The first feature of each used column, and then the number of features."""
        return np.cumsum([0, *(len(self.categories.get(name, "1")) for name in self.used_names)])

    @cached_property
    def _label_places(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.used_names) if name in self.categories}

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
        once = np.repeat(self.used_names, np.diff(self.starts))
        return list(np.resize(once, len(self.feature_names)).tolist())  # windows repeat them

    @property
    def indicator_mask(self) -> Mask:
        """Which output columns are 0/1 indicators of a category."""
        is_category = [name in self.categories for name in self.used_names]
        return np.repeat(is_category, np.diff(self.starts))

    @property
    def is_passthrough(self) -> bool:
        """Whether each input column is a number that becomes one feature, in the same place."""
        unused = self.id_columns or self.empty_columns
        return not (unused or self.date_columns or self.categories or self.missing)

    def describe(self) -> str:
        """Say in one line what the encoding does."""
        n_numbers = len(self.used_names) - len(self.categories) - len(self.date_columns)
        parts = [f"{n_numbers:,} numeric column{'s' * (n_numbers != 1)}"]
        for action, names in [
            (f"one-hot encoded into {self.indicator_mask.sum():,}", list(self.categories)),
            ("read without their units", list(self.unit_columns)),
            ("dates as seconds", list(self.date_columns)),
            ("features, though named as IDs", list(filter(is_id_name, self.used_names))),
            ("left out as IDs", self.id_columns),
            ("left out as empty", self.empty_columns),
        ]:
            if names:
                parts.append(f"{action}: {list_names(names)}")
        if self.n_filled:
            parts.append(f"{self.n_filled:,} empty cell{'s' * (self.n_filled != 1)} filled")
        return "; ".join(parts)

    def encode(self, frame: pd.DataFrame, *, fill: bool = True) -> Floats:
        """Return the features of a table, whose columns are matched by name.

        ``fill=False`` leaves NaN in empty cells, and in every indicator of an empty label.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            float32 where that holds every column exactly, else float64. It may be a read-only
            view of ``frame``.
        """
        matrix = self._expanded(self._values(frame))
        if fill and (gaps := np.isnan(matrix)).any():
            return np.where(gaps, self.fill_values.astype(matrix.dtype), matrix)
        return matrix

    def matrix(self, frame: pd.DataFrame) -> Floats | Expansion:
        """As ``encode(frame, fill=False)``, but very many indicators are made only on demand."""
        n_indicators = sum(map(len, self.categories.values()))
        if len(frame) * n_indicators < _MOST_INDICATOR_CELLS:
            return self.encode(frame, fill=False)
        return Expansion(self._values(frame), self._expanded, len(self.fill_values))

    def empty_rows(self, frame: pd.DataFrame) -> Mask:
        """Mark the rows in which every column that gives a feature is empty."""
        used = cells.without_markers(select_columns(frame, self.used_names), self.missing)
        is_text = np.array([dtype.kind == "O" for dtype in used.dtypes])
        is_empty = np.array(used.iloc[:, ~is_text].isna().all(axis=1))
        for place in np.flatnonzero(is_text & is_empty.any()):
            codes, texts = cells.distinct_texts(used.iloc[is_empty, place])
            is_label = texts.isin(self.categories.get(self.used_names[place]) or ()) & (texts != "")
            is_empty[is_empty] = (cells.is_empty(texts) & ~is_label.to_numpy())[codes]
        return is_empty

    def decode(self, matrix: ArrayLike) -> pd.DataFrame:
        """Return features as the columns in `used_names`; a category is its largest indicator."""
        matrix, starts = np.asarray(matrix), self.starts
        if matrix.ndim != 2 or matrix.shape[1] != starts[-1]:
            raise ValueError(f"Expected {starts[-1]} features a row, got shape {matrix.shape}.")
        frame = pd.DataFrame(matrix[:, starts[:-1]], columns=self.used_names)
        for name, place in self._label_places.items():
            labels = np.array([label or None for label in self.categories[name]], dtype=object)
            frame[name] = labels[matrix[:, starts[place] : starts[place + 1]].argmax(axis=1)]
        for name in self.date_columns:
            frame[name] = cells.as_dates(frame[name])
        for name in self.boolean_columns:
            frame[name] = frame[name] >= 0.5
        return frame

    def _values(self, frame: pd.DataFrame) -> Floats:
        """One number for each cell of the used columns; for a label, its place among the labels."""
        frame = cells.without_markers(select_columns(frame, self.used_names), self.missing)
        dtypes = dict(zip(self.used_names, frame.dtypes.tolist(), strict=True))
        numeric = {t for t in {*dtypes.values()} if isinstance(t, np.dtype) and t.kind in "biuf"}
        special = {*self.categories, *self.date_columns}
        is_plain = [dtype in numeric and name not in special for name, dtype in dtypes.items()]
        is_narrow = not self.date_columns and all(
            dtype in numeric and np.can_cast(dtype, np.float32)
            for dtype in {dtype for name, dtype in dtypes.items() if name not in special}
        )
        float_type = np.float32 if is_narrow else np.float64
        if all(is_plain):
            values: Floats = frame.to_numpy(float_type)
        else:
            values, plain = np.empty(frame.shape, float_type), np.flatnonzero(is_plain)
            values[:, plain] = frame.take(plain, axis=1).to_numpy(float_type)
            for place in np.flatnonzero(np.logical_not(is_plain)).tolist():
                values[:, place] = self._parsed(self.used_names[place], frame.iloc[:, place])
        if (infinite := np.isinf(values)).any():
            row, place = divmod(int(infinite.argmax()), values.shape[1])
            cells.refuse_cell(frame.iloc[:, place], row, "a finite number, not infinity,")
        return values

    def _parsed(self, name: str, column: pd.Series) -> cells.Numbers:
        if name in self.categories:
            return label_codes(column, self.categories[name], self.rare_labels.get(name, []))
        if name in self.date_columns:
            seconds = cells.to_seconds(column, self.date_columns[name])
            return seconds.clip(*self.date_limits.get(name, (-np.inf, np.inf)))
        return units.to_numbers(column, self.unit_columns.get(name))

    def _expanded(self, values: Floats) -> Floats:
        """Turn the result of `_values` into features, with an indicator for each label."""
        if not self.categories:
            return values
        starts = self.starts
        matrix = np.zeros((len(values), starts[-1]), values.dtype)
        matrix[:, starts[:-1]] = values
        for place in self._label_places.values():
            codes, indicators = values[:, place], matrix[:, starts[place] : starts[place + 1]]
            rows = np.flatnonzero(codes >= 0)
            indicators[:, 0] = 0
            indicators[rows, codes[rows].astype(np.intp)] = 1
            indicators[np.isnan(codes)] = np.nan
        return matrix


def _date_form(column: pd.Series) -> str:
    form, *others = cells.date_forms(column)
    if others:
        raise ParameterError(
            f"In column {column.name!r}, {column.dropna().iloc[0]!r} could have the day or the "
            f"month first. Write the dates as 2024-01-31, or give {form!r} or {others[0]!r} as "
            "the column's role.",
            "roles",
        )
    return form


def medians(rows: Floats) -> cells.Numbers:
    """Each column's median, its empty cells aside; 0 if it has no others."""
    sample = rows
    if len(rows) > _ROWS_FOR_MEDIAN:  # at random: even steps could fall in with a periodic signal
        sample = rows[np.random.default_rng(0).choice(len(rows), _ROWS_FOR_MEDIAN, replace=False)]
    counts = np.count_nonzero(~np.isnan(sample), axis=0)
    middles = np.sort(sample, axis=0)[[(counts - 1) // 2, counts // 2], np.arange(len(counts))]
    found = (middles.astype(np.float64) / 2).sum(axis=0)
    for column in np.flatnonzero(counts == 0):
        values = rows[~np.isnan(rows[:, column]), column]
        found[column] = np.median(values) if len(values) else 0
    return np.asarray(found)
