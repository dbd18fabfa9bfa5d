"""The impute command: learn from a file, then write it again with its empty cells filled."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from saestack.data.columns import ColumnEncoder
from saestack.data.files.formats import files_of
from saestack.data.files.reading import read_chunks
from saestack.data.files.table import Table
from saestack.data.files.writing import check_table_path, write_table
from saestack.data.filling import as_text
from saestack.data.inputs import Encoded
from saestack.estimators.imputer import AutoencoderImputer
from saestack.estimators.saving import load, save
from saestack.storage.atomic import check_writable
from saestack.workflow.loading import Source
from saestack.workflow.messages import count, say

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


def impute(
    data: Path, output: Path, model: Path | None = None, save_as: Path | None = None, **given: Any
) -> None:
    source = Source.take(data, given)
    check_table_path(output, inputs=files_of(data, model))
    if save_as is not None:
        check_writable(save_as, inputs=files_of(data, model))
        if save_as.resolve() == output.resolve():
            raise ValueError(f"{output} can't hold both the table and the model.")
    if model is not None and (given or source.missing):
        raise ValueError("With --model nothing is learnt: leave out --role, --missing and --seed.")
    imputer = _learn(source, **given) if model is None else load(model)
    if not isinstance(imputer, AutoencoderImputer):
        raise ValueError(f"{model} is no imputer. Make one with: saestack impute --save")
    if errors := imputer.errors_.get("numbers"):
        say("Numbers", "RMSE {:.3f} deviations where hidden; the median's {:.3f}".format(*errors))
    if errors := imputer.errors_.get("categories"):
        say("Labels", "{:.1%} of hidden cells wrong; with the commonest, {:.1%}".format(*errors))
    if save_as is not None:
        save(imputer, save_as)
        say("Saved", str(save_as))

    columns = imputer.columns_ or ColumnEncoder.for_numbers([])
    is_text, n_filled = output.suffix.lower() in _TEXT_SUFFIXES, 0

    def filled(table: Table) -> pd.DataFrame:
        """Cells that aren't filled keep their text, such as 007 or 1.10, where the format can."""
        nonlocal n_filled
        frame = imputer.set_output(transform="default").transform(table.frame)[table.frame.columns]
        is_new = frame.notna() & frame.ne(table.frame).fillna(True)
        n_filled += int(is_new.to_numpy(bool).sum())
        for name, typed in table.as_typed(list(table.typed)).items():
            if is_text and table.decimal != "," and typed.dtype.kind == "O":
                frame[name] = typed.astype(object).mask(is_new[name], frame[name].map(as_text))
            elif name not in columns.used_names and output.suffix.lower() != ".npy":
                frame[name] = typed
        return frame

    reading: dict[str, Any] = source.reading | {"as_typed": [*columns.input_names, *source.drop]}
    write_table(map(filled, read_chunks(data, **reading)), output)
    say("Wrote", f"{output}, with {count(n_filled, 'cell')} filled")


def _learn(source: Source, roles: Any = (), random_state: int = 0) -> AutoencoderImputer:
    """A file that is streamed is learnt from its sample."""
    table = source.read()
    say("Read", source.describe(table))
    frame = table.frame.drop(columns=source.pick(table.frame, source.drop))
    columns = ColumnEncoder.learn(frame, dict(roles), source.missing)
    say("Columns", columns.describe())
    imputer = AutoencoderImputer(random_state=random_state, verbose=sys.stderr.isatty())
    return imputer.fit(Encoded(columns.matrix(frame), columns))
