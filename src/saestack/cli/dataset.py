"""What ``fit`` trains on: the one place where its data is loaded."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.cli import tasks
from saestack.cli.loading import describe, pick, pick_whole, read_whole
from saestack.cli.matching import Matcher
from saestack.cli.messages import count, note, say, warn
from saestack.cli.request import Request
from saestack.cli.suspicions import find_giveaway, looks_transposed, warn_of_odd_targets
from saestack.data.clocks import is_elapsed_time
from saestack.data.columns import ColumnEncoder, list_names
from saestack.data.files.table import ID_COLUMN, Table

_WITHOUT_TARGETS = {
    None: "learn features, since there is no target",
    "features": "learn features",
    "outliers": "find outliers, taking these rows as normal",
}


@dataclass
class Dataset:
    """A training file's rows, and what they are for."""

    task: str
    table: Table
    """Every column of the file. `columns` says which are features."""
    columns: ColumnEncoder
    is_labelled: NDArray[np.bool_]
    y: NDArray[Any] | None
    """A target for each row; it means nothing where the row isn't labelled."""
    groups: NDArray[np.intp] | None
    unlabelled: Table | None
    """The rows of --unlabeled."""
    about: dict[str, Any]
    """The fitted attributes that tell later commands about this file."""

    @property
    def is_scorable(self) -> NDArray[np.bool_]:
        return np.ones(self.table.n_rows, bool) if self.y is None else self.is_labelled

    @property
    def is_outlier(self) -> NDArray[np.bool_]:
        return self.is_labelled & (self.task == "outliers" and self.y == 1)


def load_dataset(request: Request) -> Dataset:
    """Read the data and its targets, settle the task, and say what was found."""
    path, given = request.data, request.targets
    target, labels = given.get("target", ()), given.get("labels")
    table = read_whole(path, request.reading, target, labels, **request.access)
    say("Read", describe(path, table))
    frame = table.frame
    in_frame = bool(target) and table.labels is None
    targets = pick_whole(table, target, path) if in_frame else table.labels
    group = pick(frame, [request.group], path).columns[0] if request.group else None
    dropped = pick(frame, request.reading.get("drop", ()), path).columns.tolist()
    reading = {
        "columns": [name for name in frame.columns.tolist() if name != ID_COLUMN],
        "target": list(targets if in_frame and targets is not None else target),
        "drop": dropped,
        "group": group,
        "layout": table.layout,
        "header": request.reading.get("header"),
        "variable": request.reading.get("variable"),
        "unlabeled_label": given.get("unlabeled_label"),
    }
    left_out = [*dropped, *(() if targets is None else targets), group, ID_COLUMN]
    columns = ColumnEncoder.learn(frame.drop(columns=left_out, errors="ignore"))
    if request.task == "outliers" or request.window > 1:
        columns = _without_elapsed_time(columns, frame)
    say("Columns", columns.describe())
    about: dict[str, Any] = {"reading_": reading}
    if shape := _image_shape(request, table, columns):
        about["image_shape_"] = shape
        reading["levels"] = None if ID_COLUMN in frame else _levels(columns.encode(frame[:1000]))
    elif targets is None and looks_transposed(columns, frame):
        warn("Each row keeps to a level of its own. If columns are the samples, add --transpose.")
    groups = pd.factorize(table.whole([group])[group], use_na_sentinel=False)[0] if group else None
    data = Dataset(
        "features", table, columns, np.zeros(table.n_rows, bool), None, groups, None, about
    )
    _set_task(data, request, targets)
    if targets is None and table.variables and not request.task:
        note(f"{path} also holds {list_names(table.variables)}. To predict one, add --target.")
    if request.unlabeled is not None:
        data.unlabelled = _read_unlabelled(
            request.unlabeled, request, Matcher(columns, reading, shape)
        )
    return data


def _without_elapsed_time(columns: ColumnEncoder, frame: pd.DataFrame) -> ColumnEncoder:
    """Take a signal's first column for an ID if it only ticks on: later rows would outrun it."""
    first, *others = columns.used_names
    if not others or not is_elapsed_time(frame[first]):
        return columns
    return replace(columns, id_columns=[*columns.id_columns, first]).relearn(frame)


def _image_shape(request: Request, table: Table, columns: ColumnEncoder) -> tuple[int, ...] | None:
    shape, n_features = request.reading.get("image_shape"), len(columns.feature_names)
    if shape and np.prod(shape) != n_features:
        raise ValueError(f"--image-shape has {np.prod(shape)} values, but rows have {n_features}.")
    shape = shape or table.image_shape
    return tuple(shape) if shape and np.prod(shape) == n_features and request.window == 1 else None


def _levels(pixels: NDArray[Any]) -> tuple[float, float]:
    """The numbers that stand for black and white, so that later pictures can be given the same."""
    low, high = float(pixels.min()), float(pixels.max())
    if low < 0:
        return low, max(high, 0)
    return 0, 1 if high < 2 else 255 if high < 512 else max(high, 65535)


def _set_task(data: Dataset, request: Request, targets: pd.DataFrame | None) -> None:
    task, why = request.task or ("features" if "k" in request.settings else None), ""
    if targets is None and task in ("classify", "regress"):
        raise ValueError(f"--task {task} needs a target. Add --target COLUMN or --labels FILE.")
    if targets is None or task == "features":
        data.task = task or "features"
        say("Task", _WITHOUT_TARGETS[task])
        return
    data.is_labelled = tasks.has_target(targets, request.targets.get("unlabeled_label"))
    known, names = targets[data.is_labelled], list_names(targets.columns.tolist())
    if not len(known):
        raise ValueError(f"No row has a value for the target {names}.")
    if task is None:
        task, why = tasks.choose_task(known)
    normal = None
    if task == "outliers":
        normal = request.targets.get("normal_label") or tasks.normal_label(known.iloc[:, 0])
        data.about["reading_"]["normal_label"] = normal
    y = tasks.target_values(task, known, normal)
    data.task, data.about["target_names_"] = task, targets.columns.tolist()
    data.y = y[np.maximum(np.cumsum(data.is_labelled) - 1, 0)]
    if task == "outliers":
        if y.all():
            raise ValueError(f"No row of {names} has the normal label {normal!r}.")
        if y.mean() > 0.75 and "normal_label" not in request.targets:
            warn(f"Few rows are labelled {normal!r}. If they aren't normal, add --normal-label.")
        doing = f"find outliers: learn from the {count((y == 0).sum(), 'row')} labelled {normal!r}"
    elif task == "classify":
        if (n_classes := len(pd.unique(y))) < 2:
            raise ValueError(
                f"The target {names} has only the class '{y[0]}'. To find rows unlike these, "
                "use --task outliers."
            )
        doing = f"classify {names} into {n_classes:,} classes"
    else:
        doing = f"regress {names}"
    say("Task", f"{doing}, since {why}" if why else doing)
    if n_unlabelled := len(targets) - len(known):
        say("Labels", f"{len(known):,} rows have a target; {n_unlabelled:,} unlabelled")
    warn_of_odd_targets(task, y, np.flatnonzero(data.is_labelled))
    frame = data.table.frame
    rows = np.flatnonzero(data.is_labelled[frame.index])
    if warning := find_giveaway(data.columns, frame, rows, data.y[frame.index[rows]]):
        warn(warning)


def _read_unlabelled(path: Path, request: Request, matcher: Matcher) -> Table:
    # It is usually a second export of the same kind, but has its own sheets and variables.
    alike = {k: v for k, v in request.reading.items() if k not in ("sheet", "variable")}
    table = read_whole(path, matcher.options(path, alike), **request.access)
    say("Read", f"{describe(path, table)}; all unlabelled")
    table = matcher.match_table(table, path, ())
    try:
        matcher.columns.encode(table.frame)
    except ValueError as error:
        raise ValueError(f"In {path}: {error}") from error
    return table
