"""What `saestack.fit` trains on: the one place where its data is loaded and its task settled."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from saestack.compute.arrays import Mask
from saestack.compute.rows import Positions
from saestack.data.clocks import find_clock, find_clocks
from saestack.data.columns import ColumnEncoder
from saestack.data.files.table import ID_COLUMN, Table
from saestack.data.names import list_names
from saestack.data.targets import has_target
from saestack.data.window_encoder import WindowEncoder
from saestack.errors import ParameterError, TargetWarning
from saestack.network.patches import Shape
from saestack.workflow import suspicions, tasks
from saestack.workflow.loading import TIME_INDEX, Source, whole_rows, with_typed_classes
from saestack.workflow.matching import FILE_COLUMNS, Matcher, Record
from saestack.workflow.messages import count, note, say
from saestack.workflow.request import Request
from saestack.workflow.tasks import Task

_MOST_COLOURS = 4
_WITHOUT_TARGETS = {
    None: "learn features, since there is no target",
    "features": "learn features",
    "outliers": "find outliers, taking these rows as normal",
}


@dataclass
class Dataset:
    """A training file's rows, and what they are for."""

    table: Table
    """Every column of the file. `columns` says which are features."""
    columns: ColumnEncoder
    record: Record
    is_whole: Mask = field(init=False)
    """The rows that have a value, and the past that their window needs."""
    is_labelled: Mask = field(init=False)
    task: Task = "features"
    y: NDArray[Any] | None = None
    """A target for each row; it means nothing where the row isn't labelled."""
    groups: Positions | None = None
    """A number for each row's value of the column `group`."""
    group: str | None = None
    unlabelled: Table | None = None

    @property
    def is_scorable(self) -> Mask:
        return self.is_whole if self.y is None else self.is_whole & self.is_labelled

    @property
    def shape(self) -> dict[str, Shape]:
        """The parameter that tells an estimator of the pictures or signals in the rows, if any."""
        image, signal = self.record.image_shape_, self.table.signal_shape
        if image and np.prod(image[2:]) <= _MOST_COLOURS:  # else its channels may come first
            return {"image_shape": image}
        is_signal = signal and np.prod(signal) == len(self.columns.feature_names)
        return {"signal_shape": signal} if signal and is_signal else {}

    @property
    def is_outlier(self) -> Mask:
        return self.is_scorable & (self.task == "outliers" and self.y == 1)


def load_dataset(request: Request) -> Dataset:
    """Read the data and its targets, settle the task, and say what was found."""
    source = request.source
    table = source.read(has_windows=request.window > 1)
    say("Read", source.describe(table))
    frame, targets, target = table.frame, table.labels, list(source.target)
    if target and targets is None:
        targets = table.whole(target := source.pick(frame, target))
    group = None if request.group is None else source.pick(frame, [str(request.group)])[0]
    reading = {
        "columns": [name for name in frame.columns.tolist() if name not in FILE_COLUMNS],
        "target": target,
        "drop": (dropped := source.pick(frame, source.drop)),
        "group": group,
        "layout": table.layout,
        "usual_decimal": table.decimal,
        "header": source.reading.get("header"),
        "variable": source.reading.get("variable"),
        "segment": table.signal_shape and table.signal_shape[0],
        "unlabeled_label": source.unlabeled_label,
    }
    task = request.task or ("outliers" if source.normal_label is not None else None)
    left_out = [*dropped, *(() if targets is None else targets), group, *FILE_COLUMNS]
    left_out += table.annotations
    is_signal = task == "outliers" or request.window > 1
    columns = _learn_columns(request, frame.drop(columns=left_out, errors="ignore"), is_signal)
    say("Columns", columns.describe())
    clock = find_clock(frame[columns.input_names], or_elapsed=False)
    reading["clock"] = clock and clock.name
    if shape := _image_shape(request, table, columns):
        reading["levels"] = None if ID_COLUMN in frame else _levels(columns.encode(frame[:1000]))
    elif targets is None and not table.signal_shape:
        suspicions.warn_if_transposed(columns, frame)
    data = Dataset(table, columns, Record(reading, image_shape_=shape), group=group)
    if group is not None:
        data.groups = pd.factorize(table.whole([group])[group], use_na_sentinel=False)[0]
    _set_task(data, source, task or ("features" if "k" in request.settings else None), targets)
    if request.window > 1:
        data.columns = WindowEncoder.over(columns, request.window, group, frame)
    data.is_whole = whole_rows(data.columns, table)
    if targets is None and (others := [*table.variables, *table.annotations[1:]]) and not task:
        note(f"{source} also holds {list_names(others)}, any of which may be the target.")
    if request.unlabeled is not None:
        # It is usually a second export of the same kind, but has its own sheets and variables.
        alike = {k: v for k, v in source.reading.items() if k not in ("sheet", "variable")}
        more = Source(request.unlabeled, scheduler=source.scheduler, reading=alike)
        data.unlabelled = _read_unlabelled(
            Matcher(data.columns, data.record, more), request.window > 1
        )
    return data


def _learn_columns(request: Request, frame: pd.DataFrame, is_signal: bool) -> ColumnEncoder:
    """The clock of a signal, or of a detector's log, is no feature: later rows would outrun it."""
    source = request.source
    roles = {source.pick(frame, [str(name)])[0]: role for name, role in request.roles.items()}
    if TIME_INDEX in frame and frame[TIME_INDEX].dtype.kind == "M":
        roles.setdefault(TIME_INDEX, "id")
    if is_signal and len(clocks := list(find_clocks(frame))) < frame.shape[1]:
        roles = {clock.name: "id" for clock in clocks} | roles
    return ColumnEncoder.learn(frame, roles, source.missing)


def _image_shape(request: Request, table: Table, columns: ColumnEncoder) -> tuple[int, ...] | None:
    shape, n_features = request.source.reading.get("image_shape"), len(columns.feature_names)
    if shape and np.prod(shape) != n_features:
        message = f"The images have {np.prod(shape)} values, but rows have {n_features}."
        raise ParameterError(message, "image_shape")
    shape = shape or table.image_shape
    return tuple(shape) if shape and np.prod(shape) == n_features and request.window == 1 else None


def _levels(pixels: NDArray[Any]) -> tuple[float, float]:
    """The numbers that stand for black and white, so that later pictures can be given the same."""
    low, high = float(pixels.min()), float(pixels.max())
    if low < 0:
        return low, max(high, 0)
    return 0, 1 if high < 2 else 255 if high < 512 else max(high, 65535)


def _set_task(
    data: Dataset, source: Source, task: Task | None, targets: pd.DataFrame | None
) -> None:
    if targets is None and task in ("classify", "regress"):
        raise ParameterError(f"To {task} needs a target: a column, or a file of labels.", "target")
    if targets is None or task == "features":
        data.is_labelled = np.zeros(data.table.n_rows, bool)
        data.task = task or "features"
        say("Task", _WITHOUT_TARGETS[task])
        return
    targets = tasks.with_gaps(targets, source.missing)
    data.is_labelled = has_target(targets, source.unlabeled_label)
    known, names, why = targets[data.is_labelled], list_names(targets.columns.tolist()), ""
    if not len(known):
        raise ValueError(f"No row has a value for the target {names}.")
    typed = with_typed_classes("classify", data.table, targets)[data.is_labelled]
    if task is None:
        task, why = tasks.choose_task(known, typed.iloc[:, 0].nunique())
    normal, reading = source.normal_label, data.record.reading_ or {}
    if task == "outliers" and normal is None:
        normal = tasks.normal_label(known.iloc[:, 0])
    y = tasks.target_values(task, typed if task == "classify" else known, normal)
    data.task, data.y = task, y[np.maximum(np.cumsum(data.is_labelled) - 1, 0)]
    data.record = data.record._replace(target_names_=targets.columns.tolist())
    if task == "outliers":
        reading["normal_label"] = normal
        if y.all():
            raise ParameterError(f"No row of {names} is labelled {normal!r}.", "normal_label")
        if y.mean() > 0.75 and source.normal_label is None:
            message = f"Few rows are labelled {normal!r}, which is taken to mean normal."
            TargetWarning(message, "normal_label").give()
        doing = f"find outliers: learn from the {count((y == 0).sum(), 'row')} labelled {normal!r}"
    elif task == "classify":
        if len(counts := pd.Series(y).value_counts()) < 2:
            message = f"The target {names} has only the class '{y[0]}'. The task that finds rows"
            raise ParameterError(f"{message} unlike these is outliers.", "task")
        rarest = reading["rarest_class"] = str(counts.sort_index()[::-1].idxmin())
        doing = f"classify {names} into {len(counts):,} classes (the rarest is {rarest!r})"
        suspicions.warn_of_odd_classes(y)
    else:
        doing = f"regress {names}"
    say("Task", f"{doing}, since {why}" if why else doing)
    if n_unlabelled := len(targets) - len(known):
        say("Labels", f"{len(known):,} rows have a target; {n_unlabelled:,} unlabelled")
    frame = data.table.frame
    rows = np.flatnonzero(data.is_labelled[frame.index])
    suspicions.warn_of_giveaways(data.columns, frame, rows, data.y[frame.index[rows]])


def _read_unlabelled(matcher: Matcher, has_windows: bool) -> Table:
    table = matcher.source.read(has_windows=has_windows)
    say("Read", f"{matcher.given.describe(table)}; all unlabelled")
    table = matcher.match_table(table)
    try:
        matcher.columns.encode(table.frame)
    except ValueError as error:
        raise ValueError(f"In {matcher.given}: {error}") from error
    return table
