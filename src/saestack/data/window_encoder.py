"""A column encoding that gives each row of a signal its recent past."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from saestack.compute.arrays import Floats, Mask
from saestack.compute.rows import Positions
from saestack.data import cells, clocks
from saestack.data.columns import ColumnEncoder
from saestack.data.names import select_columns
from saestack.data.windows import longest_step, unbroken_runs, window_names, window_rows


@dataclass(eq=False)
class WindowEncoder(ColumnEncoder):
    """The ``columns_`` of a model fitted with a window: a `ColumnEncoder`, then `Windows`.

    Attributes
    ----------
    window : int
        Rows in a window. Every row gets one: where the past is lacking, as `has_past` tells, the
        earliest row is repeated in its place.
    group_column : str or None
        The column that tells separate signals apart.
    clock_column : str or None
        The column of times. No window crosses a step in it that is over ``longest_step``.
    clock_form : str
        How its dates are typed.
    longest_step : float
    """

    window: int
    group_column: str | None
    clock_column: str | None = None
    clock_form: str = cells.ISO_DATES
    longest_step: float = 0.0

    @classmethod
    def over(
        cls, columns: ColumnEncoder, window: int, group_column: str | None, frame: pd.DataFrame
    ) -> Self:
        """Add windows to an encoding that was learnt from `frame`, less the group column."""
        learnt = {each.name: getattr(columns, each.name) for each in fields(columns)}
        for name in ("input_names", "id_columns") if group_column is not None else ():
            learnt[name] = [group_column, *learnt[name]]
        self = cls(**learnt, window=window, group_column=group_column)
        if clock := clocks.find_clock(frame[columns.input_names]):
            self.clock_column, self.clock_form = clock
            self.longest_step = longest_step(clock.seconds(frame), self._groups(frame), window)
        return self

    @property
    def feature_names(self) -> list[str]:
        """A name for each output column, such as ``flow[t-1]``, oldest first."""
        return window_names(super().feature_names, self.window)

    @property
    def indicator_mask(self) -> Mask:
        """Which output columns are 0/1 indicators of a category."""
        return np.tile(super().indicator_mask, self.window)

    @property
    def is_passthrough(self) -> bool:
        """Never, since each column becomes several features."""
        return False

    def encode(
        self, frame: pd.DataFrame, rows: Positions | None = None, *, fill: bool = True
    ) -> Floats:
        """Return the window that ends at each row of a table, or only at the positions ``rows``."""
        self._refuse_newest_first(frame)
        members = window_rows(self._runs(frame), self.window)
        members = members if rows is None else members[rows]
        return super().encode(frame, fill=fill)[members].reshape(len(members), -1)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """Return every row's window, with NaN for empty cells."""
        return self.encode(frame, fill=False)

    def decode(self, matrix: ArrayLike) -> pd.DataFrame:
        """Return the last moment of each window as the table's columns."""
        return super().decode(np.asarray(matrix)[:, -len(self.fill_values) :])

    def has_past(self, frame: pd.DataFrame) -> Mask:
        """Mark the rows that have a whole window in this table, with no gap in time."""
        runs = self._runs(frame)
        return np.asarray(pd.Series(runs).groupby(runs).cumcount() >= self.window - 1)

    def past(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that windows further down the same table reach back to."""
        return frame.groupby(self._groups(frame), sort=False).tail(self.window - 1)

    def with_past(self, earlier: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a table below its `past`, from `earlier` rows that may run on into it."""
        earlier, frame = self._as_trained(earlier), self._as_trained(frame)
        both, n = pd.concat([earlier, frame]), len(earlier)
        if (times := self._times(both)) is not None:
            groups = self._groups(both)
            starts = pd.Series(times[n:]).groupby(groups[n:]).first().reindex(groups[:n]).to_numpy()
            is_again = times[:n] > starts
            if (is_tied := times[:n] == starts).any():  # a coarse clock gives many rows one time
                is_again |= is_tied & both.duplicated(self.used_names, keep="last").to_numpy()[:n]
            earlier = earlier[~is_again]
        return pd.concat([self.past(earlier), frame])

    def _as_trained(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The columns that windows need, under the model's names, so that two tables stack."""
        self._refuse_newest_first(frame)
        names = [*self.used_names, *filter(None, [self.group_column])]
        own = select_columns(frame, names).set_axis(names, axis=1)
        if self.clock_column is None or self.clock_column in names:
            return own
        return own.assign(**{self.clock_column: self._times(frame)})

    def _refuse_newest_first(self, frame: pd.DataFrame) -> None:
        ids = {name.casefold() for name in self.id_columns if name != self.group_column}
        for position, name in enumerate(frame.columns.tolist()):
            if str(name).casefold() in ids and clocks.direction(frame.iloc[:, position]) < 0:
                raise ValueError(
                    f"Column {name!r} has the newest row first, so windows would hold the future. "
                    "Sort the rows from the oldest."
                )

    def _runs(self, frame: pd.DataFrame) -> Positions:
        return unbroken_runs(self._times(frame), self._groups(frame), self.longest_step)

    def _times(self, frame: pd.DataFrame) -> cells.Numbers | None:
        name = self.clock_column
        return None if name is None else clocks.Clock(name, self.clock_form).seconds(frame)

    def _groups(self, frame: pd.DataFrame) -> Positions:
        if self.group_column is None:
            return np.zeros(len(frame), np.intp)
        codes, texts = cells.distinct_texts(select_columns(frame, [self.group_column]).iloc[:, 0])
        return np.asarray(pd.factorize(texts)[0][codes])
