"""What a model remembers of its training file, and later files read and matched by that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from saestack.data import cells
from saestack.data.clocks import find_clock
from saestack.data.columns import ColumnEncoder
from saestack.data.files.reading import read_chunks, variable_names
from saestack.data.files.table import ID_COLUMN, RECORDING_COLUMN, Table
from saestack.data.roles import is_id_name
from saestack.errors import ParameterError
from saestack.estimators.base import Estimator
from saestack.workflow.loading import Source, is_numbered
from saestack.workflow.messages import note

FILE_COLUMNS = (ID_COLUMN, RECORDING_COLUMN)
"""In which a folder's reader names the file that each row came from."""
_KEPT_OPTIONS = ("layout", "header", "levels", "segment", "usual_decimal", "image_shape")
_CHUNK_CELLS = 4_000_000


def reading_of(model: Estimator) -> dict[str, Any]:
    """The columns of the file that `saestack.fit` read, and the options that it was read with."""
    return {"image_shape": getattr(model, "image_shape_", None), **getattr(model, "reading_", {})}


def columns_of(model: Estimator) -> ColumnEncoder:
    """The model's encoding. One that was fitted to an array takes numbered columns."""
    check_is_fitted(model)
    if hasattr(model, "restorer_"):
        raise ValueError("An imputer only fills cells: use transform, or saestack impute --model.")
    return model.columns_ or ColumnEncoder.for_numbers(list(map(str, range(model.n_features_in_))))


@dataclass
class Matcher:
    """A later file, as a model with these `columns` needs it."""

    columns: ColumnEncoder
    reading: dict[str, Any]
    given: Source
    _has_noted: bool = False

    @classmethod
    def of(cls, model: Estimator, given: Source) -> "Matcher":
        return cls(columns_of(model), reading_of(model), given)

    @property
    def source(self) -> Source:
        """The user's reading options, over those that carry on from the training file."""
        kept = {name: self.reading.get(name) for name in _KEPT_OPTIONS}
        variable, path = self.reading.get("variable"), self.given.path
        is_there = path and (path.suffix == ".h5ad" or variable in variable_names(path))
        kept["variable"] = variable if kept["segment"] or is_there else None
        kept["features"], kept["channels"] = self.columns.used_names, self.reading.get("channels")
        kept["na_is_word"] = [name for name, own in self.columns.categories.items() if "NA" in own]
        return replace(self.given, reading=kept | self.given.reading)

    def chunks(self, width: int = 0, copied: Sequence[str] = ()) -> Iterator[Table]:
        """Yield matched rows, so few at a time that their features and `width` results fit."""
        n_inputs, n_features = len(self.columns.input_names), len(self.columns.feature_names)
        size = max(_CHUNK_CELLS * n_inputs // max(width, n_inputs, n_features), 1)
        others = filter(None, map(self.reading.get, ("group", "clock")))
        options = self.source.reading | {"as_typed": [*copied, *self.columns.id_columns, *others]}
        for number, table in enumerate(read_chunks(self.given.data, chunk_cells=size, **options)):
            if not number and table.notes:
                note(f"{self.given}: {'; '.join(table.notes)}")
            yield self.match_table(table)

    def match_table(self, table: Table, target: Sequence[str] = ()) -> Table:
        """As `match`, and for the rows that are still on disk too."""
        match = partial(self.match, target=target)
        stream = table.stream and replace(table.stream, tidy=match)
        frame = match(table.frame)
        is_renamed = is_numbered(table.frame.columns.tolist()) and frame is not table.frame
        return replace(table, frame=frame, stream=stream, typed={} if is_renamed else table.typed)

    def match(self, frame: pd.DataFrame, target: Sequence[str] = ()) -> pd.DataFrame:
        """Give columns the model's names, where either file has none and so their order counts."""
        names, needed = frame.columns.tolist(), self.columns.used_names
        trained_on = self.reading.get("columns", self.columns.input_names)
        has_names = not is_numbered([name for name in names if name not in FILE_COLUMNS])
        frame = cells.without_markers(frame, self.given.missing)
        if self.given.drop:
            frame = frame.drop(columns=self.given.pick(frame, self.given.drop))
        if has_names and not (is_numbered(trained_on) and not {*needed} <= {*names}):
            return frame
        counted = [name for name in frame.columns.tolist() if not is_id_name(name)]
        if target and (has_names or len(counted) != len(trained_on)):
            counted = [name for name in counted if name not in target]
        new_names = dict(zip(counted, self._names_for(len(counted), trained_on), strict=True))
        if has_names == is_numbered(trained_on) and not self._has_noted:
            note(f"{self.given}: columns matched by their order, since only one file has names.")
            self._has_noted = True
        if all(old == new for old, new in new_names.items()):
            return frame
        clashing = [name for name in target if name in needed and name not in new_names]
        return frame.drop(columns=clashing).rename(columns=new_names)

    def _names_for(self, width: int, trained_on: list[str]) -> list[str]:
        """The names of a file of this width: the training file's, less some that aren't needed."""
        needed = self.columns.used_names
        dropped, target = (set(self.reading.get(part, ())) for part in ("drop", "target"))
        spare = [set(), dropped, target, dropped | target, set(trained_on) - set(needed)]
        layouts = [[name for name in trained_on if name not in absent] for absent in spare]
        fitting = [names for names in layouts if len(names) == width]
        used = set(needed)
        places = {tuple(name in used for name in names) for names in fitting}
        if len(places) != 1:
            whole = f", or all {len(trained_on):,} of the training file"
            whole = whole if len(trained_on) > len(needed) else ""
            raise ParameterError(
                f"{self.given} has {width:,} columns, but the model needs its {len(needed):,}"
                f"{whole}. Without names, only their order tells them apart. Either file may have "
                "one column a sample, and need transposing.",
                "transpose",
            )
        return fitting[0]


def row_ids(model: Estimator, frame: pd.DataFrame) -> list[str]:
    """The columns of a matched table that name its rows, or their groups or times."""
    others = [reading_of(model).get(kind) or "" for kind in ("group", "clock")]
    known = {name.casefold() for name in [*columns_of(model).id_columns, *others]}
    return [name for name in frame.columns.tolist() if name.casefold() in known or is_id_name(name)]


def row_names(model: Estimator, table: Table) -> "pd.Series | None":
    """Each row's time by a clock, or else its name in the first ID column that has no repeats."""
    if clock := find_clock(table.frame, or_elapsed=False):
        column = table.whole([clock.name])
        if clock.form == cells.ISO_DATES:  # left as they are, they keep their own time zone
            return column[clock.name].astype(str)
        return cells.as_dates(pd.Series(clock.seconds(column)))
    ids = (name for name in row_ids(model, table.frame) if table.frame[name].is_unique)
    return next((table.whole([name])[name].astype(str) for name in ids), None)
