"""What `saestack.fit` trains on: the one place where its data is loaded and its task settled."""

from typing import Any

import numpy as np
import pandas as pd

from saestack.compute.arrays import Floats, Mask
from saestack.compute.rows import Positions
from saestack.data.clocks import find_clock, find_clocks
from saestack.data.columns import ColumnEncoder
from saestack.data.files.table import ID_COLUMN, Table
from saestack.data.names import list_names
from saestack.data.targets import has_target
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import ParameterError, TargetWarning
from saestack.network.patches import Shape
from saestack.workflow import loading, suspicions, tasks
from saestack.workflow.loading import TIME_INDEX, Source, TableOrPath
from saestack.workflow.matching import FILE_COLUMNS, Matcher
from saestack.workflow.messages import count, note, say
from saestack.workflow.request import Request

_MOST_COLOURS = 4
_WITHOUT_TARGETS = {
    None: "learn features, since there is no target",
    "features": "learn features",
    "outliers": "find outliers, taking these rows as normal",
}


class Dataset:
    """A training file's rows, and what they are for. It says what it finds as it reads.

    `table` has every column of the file, and `columns` says which are features. `y` has a target
    for each row, which means nothing unless the row `is_scorable`. A row `is_whole` if it has a
    value, and the past that its window needs. `record` has the attributes to leave in the model.
    """

    columns: ColumnEncoder

    def __init__(self, request: Request) -> None:
        self.request, self.table = request, request.read(has_windows=request.window > 1)
        say("Read", request.describe(table := self.table))
        targets, named = table.labels, list(request.target)
        if named and targets is None:
            targets = table.whole(named := request.pick(table.frame, named))
        task = request.task or ("outliers" if request.normal_label is not None else None)
        self._learn_columns(named, targets, is_log=task == "outliers" or request.window > 1)
        task = task or ("features" if "k" in request.settings else None)
        is_labelled = self._set_task(task, targets)
        if request.window > 1:
            self.columns = WindowEncoder.over(self.columns, request.window, self.group, table.frame)
            suspicions.warn_of_mixed_windows(self.columns, table.frame)
        self.is_whole = loading.whole_rows(self.columns, table)
        self.is_scorable = self.is_whole & is_labelled
        self.is_outlier = self.is_scorable & (self.task == "outliers" and self.y == 1)
        self.normal_rows = np.flatnonzero(self.is_scorable & ~self.is_outlier)
        self.unlabelled = [] if request.unlabeled is None else [self._read_more(request.unlabeled)]

    @property
    def shape(self) -> dict[str, Shape]:
        """The parameter that tells an estimator of the pictures or signals in the rows, if any."""
        image, signal = self.reading.get("image_shape"), self.table.signal_shape
        if image and np.prod(image[2:]) <= _MOST_COLOURS:  # else its channels may come first
            return {"image_shape": image}
        is_signal = signal and np.prod(signal) == len(self.columns.feature_names)
        return {"signal_shape": signal} if signal and is_signal else {}

    def _learn_columns(self, named: list[str], targets: pd.DataFrame | None, is_log: bool) -> None:
        """Settle the features and groups, and how later files are to be read."""
        request, table, frame = self.request, self.table, self.table.frame
        self.group: str | None = None
        self.groups: Positions | None = None
        if request.group is not None:
            (self.group,) = request.pick(frame, [str(request.group)])
            self.groups = table.whole([self.group])[self.group].factorize(use_na_sentinel=False)[0]
        dropped = request.pick(frame, request.drop)
        others = [*dropped, *(() if targets is None else targets), self.group, *FILE_COLUMNS]
        inputs = frame.drop(columns=[*others, *table.annotations], errors="ignore")
        self.roles = _roles(request, inputs, is_log=is_log)
        self.columns = columns = ColumnEncoder.learn(inputs, self.roles, request.missing)
        say("Columns", columns.describe())
        self.reading: dict[str, Any] = {
            "columns": [name for name in frame.columns.tolist() if name not in FILE_COLUMNS],
            "target": named,
            "drop": dropped,
            "group": self.group,
            "clock": (clock := find_clock(inputs, or_elapsed=False)) and clock.name,
            "layout": table.layout,
            "usual_decimal": table.decimal,
            "header": request.reading.get("header"),
            "variable": request.reading.get("variable"),
            "segment": table.signal_shape and table.signal_shape[0],
            "channels": table.channels,
            "unlabeled_label": request.unlabeled_label,
        }
        self.record: dict[str, object] = {"reading_": self.reading}
        if shape := _image_shape(request, table, columns):
            self.record["image_shape_"] = self.reading["image_shape"] = shape
            if ID_COLUMN not in frame:
                self.reading["levels"] = _levels(columns.encode(frame[:1000]))
        elif targets is None and not table.signal_shape:
            suspicions.warn_if_transposed(columns, frame)

    def _set_task(self, task: tasks.Task | None, targets: pd.DataFrame | None) -> Mask:
        """Settle the task and `y`, and mark the rows that have any target which it needs."""
        request, table = self.request, self.table
        self.task: tasks.Task = task or "features"
        self.y: tasks.Targets = np.zeros(table.n_rows, np.int8)
        self.target_names: list[str] = []
        if targets is not None and task != "features":
            return self._take_targets(task, tasks.with_gaps(targets, request.missing))
        if task not in _WITHOUT_TARGETS:
            raise ParameterError(f"To {task} needs a target: a column, or a file.", "target")
        say("Task", _WITHOUT_TARGETS[task])
        if not task and (spare := [*table.variables, *table.annotations[1:]]):
            note(f"{request} also holds {list_names(spare)}, any of which may be the target.")
        return np.ones(table.n_rows, bool)

    def _take_targets(self, task: tasks.Task | None, targets: pd.DataFrame) -> Mask:
        request, sample = self.request, self.table.frame
        self.record["target_names_"] = self.target_names = targets.columns.tolist()
        is_labelled = has_target(targets, request.unlabeled_label)
        known, names, why = targets[is_labelled], list_names(self.target_names), ""
        if not len(known):
            raise ValueError(f"No row has a value for the target {names}.")
        typed = loading.with_typed_classes("classify", self.table, targets)[is_labelled]
        if task is None:
            task, why = tasks.choose_task(known, typed.iloc[:, 0].nunique())
        normal, doing = request.normal_label, f"regress {names}"
        if task == "outliers" and normal is None:
            normal = tasks.normal_label(known.iloc[:, 0])
        y = tasks.target_values(task, typed if task == "classify" else known, normal)
        self.task, self.y = task, y[np.maximum(np.cumsum(is_labelled) - 1, 0)]
        if task == "outliers":
            self.reading["normal_label"] = normal
            if y.all():
                raise ParameterError(f"No row of {names} is labelled {normal!r}.", "normal_label")
            if y.mean() > 0.75 and request.normal_label is None:
                message = f"Few rows are labelled {normal!r}, which is taken to mean normal."
                TargetWarning(message, "normal_label").give()
            doing = f"find outliers: learn from {count((y == 0).sum(), 'row')} labelled {normal!r}"
        elif task == "classify":
            if len(counts := pd.Series(y).value_counts()) < 2:
                message = f"The target {names} has only the class '{y[0]}'. The task that finds"
                raise ParameterError(f"{message} rows unlike these is outliers.", "task")
            rarest = self.reading["rarest_class"] = str(counts.sort_index()[::-1].idxmin())
            doing = f"classify {names} into {len(counts):,} classes (the rarest is {rarest!r})"
            suspicions.warn_of_odd_classes(y)
        say("Task", f"{doing}, since {why}" if why else doing)
        if n_unlabelled := len(targets) - len(known):
            say("Labels", f"{len(known):,} rows have a target; {n_unlabelled:,} unlabelled")
        rows = sample.index  # which of a streamed table are not all
        suspicions.warn_of_giveaways(self.columns, sample, self.y[rows], is_labelled[rows])
        return is_labelled

    def _read_more(self, data: TableOrPath) -> Table:
        request = self.request
        # It is usually a second export of the same kind, but has its own sheets and variables.
        alike = {k: v for k, v in request.reading.items() if k not in ("sheet", "variable")}
        source = Source(data, scheduler=request.scheduler, reading=alike)
        matcher = Matcher(self.columns, self.reading, source)
        table = matcher.source.read(has_windows=request.window > 1)
        say("Read", f"{source.describe(table)}; all unlabelled")
        table = matcher.match_table(table)
        try:
            self.columns.encode(table.frame)
        except ValueError as error:
            raise ValueError(f"In {source}: {error}") from error
        return table


def _roles(request: Request, frame: pd.DataFrame, *, is_log: bool) -> dict[str, str]:
    """The user's. The clock of a signal, or of a detector, is an ID: later rows would outrun it."""
    roles = {request.pick(frame, [str(name)])[0]: role for name, role in request.roles.items()}
    if TIME_INDEX in frame and frame[TIME_INDEX].dtype.kind == "M":
        roles.setdefault(TIME_INDEX, "id")
    if is_log and len(clocks := list(find_clocks(frame))) < frame.shape[1]:
        return {clock.name: "id" for clock in clocks} | roles
    return roles


def _image_shape(request: Request, table: Table, columns: ColumnEncoder) -> Shape | None:
    shape, n_features = request.reading.get("image_shape"), len(columns.feature_names)
    if shape and np.prod(shape) != n_features:
        message = f"The images have {np.prod(shape)} values, but rows have {n_features}."
        raise ParameterError(message, "image_shape")
    shape = shape or table.image_shape
    return tuple(shape) if shape and np.prod(shape) == n_features and request.window == 1 else None


def _levels(pixels: Floats) -> tuple[float, float]:
    """The numbers that stand for black and white, so that later pictures can be given the same."""
    low, high = float(pixels.min()), float(pixels.max())
    if low < 0:
        return low, max(high, 0)
    return 0, 1 if high < 2 else 255 if high < 512 else max(high, 65535)
