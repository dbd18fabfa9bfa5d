"""Read a later file as the training file was read, and match its columns to the model's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from saestack.cli.features import columns_of
from saestack.cli.loading import is_numbered, pick, reader_options
from saestack.cli.messages import note
from saestack.data.columns import ColumnEncoder
from saestack.data.files.reading import read_chunks, variable_names
from saestack.data.files.table import ID_COLUMN, Table
from saestack.data.roles import is_id_name

_CHUNK_CELLS = 4_000_000


@dataclass
class Matcher:
    """What a model needs of a file. `training` is the ``reading_`` that ``fit`` left in it."""

    columns: ColumnEncoder
    training: dict[str, Any] = field(default_factory=dict)
    image_shape: tuple[int, ...] | None = None
    _has_noted: bool = False

    @classmethod
    def of(cls, model: Any) -> "Matcher":
        training, shape = getattr(model, "reading_", {}), getattr(model, "image_shape_", None)
        return cls(columns_of(model), training, shape)

    def options(self, path: Path, given: dict[str, Any]) -> dict[str, Any]:
        """The user's reading options, over those that carry on from the training file."""
        kept = {name: self.training.get(name) for name in ("layout", "header", "levels")}
        kept["image_shape"] = self.image_shape
        if self.training.get("variable") in variable_names(path):
            kept["variable"] = self.training["variable"]
        return kept | given

    def chunks(self, path: Path, given: dict[str, Any], width: int) -> Iterator[pd.DataFrame]:
        """Yield matched rows, so few at a time that their features and `width` results fit."""
        options = reader_options(self.options(path, given))
        n_inputs, n_features = len(self.columns.input_names), len(self.columns.feature_names)
        size = max(_CHUNK_CELLS * n_inputs // max(width, n_inputs, n_features), 1)
        for number, table in enumerate(read_chunks(path, chunk_cells=size, **options)):
            if not number and table.notes:
                note(f"{path}: {'; '.join(table.notes)}")
            yield self.match(table.frame, path, given.get("drop", ()))

    def match_table(
        self, table: Table, path: Path, drop: Sequence[str], target: Sequence[str] = ()
    ) -> Table:
        """As `match`, and for the rows that are still on disk too."""
        match = partial(self.match, path=path, drop=drop, target=target)
        stream = table.stream and replace(table.stream, tidy=match)
        return replace(table, frame=match(table.frame), stream=stream)

    def match(
        self, frame: pd.DataFrame, path: Path, drop: Sequence[str], target: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Give columns the model's names, where either file has none and so their order counts."""
        names, needed = frame.columns.tolist(), self.columns.used_names
        trained_on = self.training.get("columns", self.columns.input_names)
        has_names = not is_numbered([name for name in names if name != ID_COLUMN])
        if drop:
            frame = frame.drop(columns=pick(frame, drop, path).columns)
        if has_names and not (is_numbered(trained_on) and not {*needed} <= {*names}):
            return frame
        counted = [name for name in frame.columns.tolist() if not is_id_name(name)]
        if target and (has_names or len(counted) != len(trained_on)):
            counted = [name for name in counted if name not in target]
        new_names = dict(zip(counted, self._names_for(len(counted), trained_on, path), strict=True))
        if has_names == is_numbered(trained_on) and not self._has_noted:
            note(f"{path}: columns matched by their order, since only one file has names.")
            self._has_noted = True
        if all(old == new for old, new in new_names.items()):
            return frame
        clashing = [name for name in target if name in needed and name not in new_names]
        return frame.drop(columns=clashing).rename(columns=new_names)

    def _names_for(self, width: int, trained_on: list[str], path: Path) -> list[str]:
        """The names of a file of this width: the training file's, less some that aren't needed."""
        needed = self.columns.used_names
        dropped, target = (set(self.training.get(part, ())) for part in ("drop", "target"))
        spare = [set(), dropped, target, dropped | target, set(trained_on) - set(needed)]
        layouts = [[name for name in trained_on if name not in absent] for absent in spare]
        fitting = [names for names in layouts if len(names) == width]
        used = set(needed)
        places = {tuple(name in used for name in names) for names in fitting}
        if len(places) != 1:
            whole = f", or all {len(trained_on):,} of the training file"
            whole = whole if len(trained_on) > len(needed) else ""
            raise ValueError(
                f"{path} has {width:,} columns, but the model needs its {len(needed):,}{whole}. "
                "Without names, only their order tells them apart. If either file has one column "
                "a sample, it needs --transpose."
            )
        return fitting[0]

    def ids(self, frame: pd.DataFrame) -> list[str]:
        """The columns of a matched table that name its rows."""
        known = {name.casefold() for name in [*self.columns.id_columns, self.group or ""]}
        used = {name.casefold() for name in self.columns.used_names}
        return [
            name
            for name in frame.columns.tolist()
            if (key := name.casefold()) not in used and (key in known or is_id_name(name))
        ]

    @property
    def group(self) -> str | None:
        return self.training.get("group")
