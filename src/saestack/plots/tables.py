"""The report's tables."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from saestack.data.inputs import Encoded
from saestack.estimators.evaluation import as_text
from saestack.plots.codes import find_strongest
from saestack.plots.drawing import shorten
from saestack.plots.gallery import choose_units
from saestack.plots.outliers import farthest_rows
from saestack.plots.scene import Scene
from saestack.workflow.messages import count

_MOST_UNITS, _ROWS_A_UNIT = 16_384, 5
_MOST_COLUMNS = 12
_DAY = 86_400
_HOW_IT_RAN = ("checkpoint", "device", "n_jobs", "stack", "verbose", "warm_start")
_ENDINGS = {
    "max_iter": "ran its course",
    "no_progress": "could go no lower",
    "early_stopping": "stopped early",
}


class Listing(NamedTuple):
    """A cell is text, or a list of texts. `numeric` are the columns to align on the right."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[Any]]
    numeric: tuple[int, ...] = ()
    is_wide: bool = False


def classes(scene: Scene) -> Listing:
    names, true, predicted = scene.classes
    totals = np.bincount(true, minlength=len(names))
    hits = np.bincount(true[true == predicted], minlength=len(names))
    present = np.flatnonzero(totals)
    wrong = true != predicted
    mistakes = Counter(zip(true[wrong].tolist(), predicted[wrong].tolist(), strict=True))
    usual = dict(pair for pair, _ in reversed(mistakes.most_common()))  # the commonest comes last
    rows = [
        [
            shorten(names[place], 60),
            f"{totals[place]:,}",
            as_text("accuracy", hits[place] / totals[place]),
            shorten(names[usual[place]], 60) if place in usual else "",
        ]
        for place in present[np.argsort(hits[present] / totals[present], kind="stable")]
    ]
    header = ["Class", "Rows", "Right", "Most often taken for"]
    return Listing("Class by class", "The hardest first.", header, rows, (1, 2))


def targets(scene: Scene) -> Listing:
    names, true, predicted = scene.targets
    errors = np.sqrt(np.square(true - predicted).mean(axis=0))
    scores = r2_score(true, predicted, multioutput="raw_values")
    rows = [
        [shorten(name, 60), as_text("r2", score), _number(error), _number(spread)]
        for name, score, error, spread in zip(names, scores, errors, true.std(axis=0), strict=True)
    ]
    caption = "The error (root mean square) and spread (standard deviation) are in its own units."
    header = ["Target", "R²", "Error", "Spread"]
    return Listing("Each target", caption, header, rows, (1, 2, 3), is_wide=True)


def importances(scene: Scene) -> Listing:
    shares, columns = scene.model.feature_importances_, scene.model.columns_
    names = columns.input_names if columns else scene.features.names
    order = np.argsort(-shares, kind="stable")[:_MOST_COLUMNS]
    rows = [[shorten(names[place], 60), f"{shares[place]:.1%}"] for place in order]
    caption = "Each column's share of the say in the predictions. Alike columns divide theirs."
    return Listing("Columns that matter", caption, ["Column", "Share"], rows, (1,))


def unusual_rows(scene: Scene) -> Listing:
    index = farthest_rows(scene, 50)
    title, caption = "The most unusual rows", f"The threshold is {_number(-scene.model.offset_)}."
    rows: list[list[Any]] = [
        [shorten(scene.row_names[row], 80), _number(scene.predictions[row])] for row in index
    ]
    if scene.features.kind == "tiles":  # single pixels say nothing
        return Listing(title, caption, ["Row", "Distance"], rows, (1,))
    values = scene.rows(index)
    blame, (source, _) = _blamer(scene), pd.factorize(pd.Index(scene.features.sources))
    shares = scene.model.column_shares(Encoded(values, None))
    for row, value, share in zip(rows, values, shares, strict=True):
        ranked = np.argsort(-share, kind="stable")
        _, firsts = np.unique(source[ranked], return_index=True)  # a window's worst moment
        top = ranked[np.sort(firsts)[:3]]
        row.append([blame(i, value[i]) for i in top[share[top] >= share[top[0]] / 5]])
    caption += (
        " Each column is given as its value vs a normal one. An ordinary value is blamed when it "
        "doesn't fit the rest of the row."
    )
    return Listing(
        title, caption, ["Row", "Distance", "Columns to blame"], rows, (1,), is_wide=True
    )


def _blamer(scene: Scene) -> Callable[[int, float], str]:
    """Return what words a feature's value beside a normal one, in the column's own terms."""
    normal = scene.model.inverse_transform(scene.model.code_distance_.mean[None])[0]
    columns = scene.model.columns_
    is_indicator = columns.indicator_mask if columns else np.zeros(scene.n_columns, bool)
    dates = columns.date_columns if columns else {}

    def blame(feature: int, value: float) -> str:
        name, usual = scene.features.names[feature], normal[feature]
        if is_indicator[feature]:
            share = f"{np.clip(usual, 0, 1):.0%} of normal rows"
            return f"{shorten(name, 40)}: {'yes' if value else 'no'} vs yes in {share}"
        if name in dates or scene.features.sources[feature] in dates:
            # A date with no time of day needs none beside it.
            unit: Any = "s" if value % _DAY else "D"
            pair = np.datetime_as_string(np.array([value, usual]).astype("datetime64[s]"), unit)
            return f"{shorten(name, 40)}: " + " vs ".join(pair).replace("T", " ")
        digits = _digits_to_tell(value, usual)
        return f"{shorten(name, 40)}: {_number(value, digits)} vs {_number(usual, digits)}"

    return blame


def _digits_to_tell(a: float, b: float) -> int:
    """Enough significant digits to show the first two of the difference."""
    if a == b:
        return 4
    return int(np.clip(np.ceil(np.log10(max(abs(a), abs(b)) / abs(a - b))) + 2, 4, 12))


def strongest(scene: Scene) -> Listing:
    """Every unit of a top-k dictionary, or else the deepest layer's strongest."""
    n_units, is_top_k = scene.model.hidden_layer_sizes_[-1], scene.is_top_k
    units = (
        np.arange(n_units) if is_top_k else choose_units(scene.model, scene.model._depth(-1), 50)
    )
    best, strength, n_active, total = find_strongest(scene, -1, units, _ROWS_A_UNIT)
    order = np.flatnonzero(n_active)
    caption = "The rows that excite each unit most, the strongest first, with its value."
    if is_top_k:
        # The busiest units are the least particular, and the rarest have too few rows to read.
        usual = np.median(n_active[order]) if len(order) else 1
        order = order[np.argsort(abs(np.log(n_active[order] / usual)), kind="stable")][:_MOST_UNITS]
        caption += " Units in ordinary use come first, and the busiest and rarest last."
    if len(order) < n_units:
        caption += f" Shown: {len(order):,} of {count(n_units, 'unit')}."
    names = {row: shorten(scene.row_names[row], 120) for row in np.unique(best[best >= 0])}
    rows = [
        [
            str(units[place]),
            *[f"{n_active[place]:,} ({n_active[place] / scene.n_rows:.2%})"] * is_top_k,
            *[f"{total[place] / n_active[place]:.3g}"] * is_top_k,
            [
                f"{names[row]} ({code:.3g})"
                for row, code in zip(best[place], strength[place], strict=True)
                if row >= 0
            ],
        ]
        for place in order
    ]
    header = ["Unit", *["Rows using it", "Mean value there"] * is_top_k, "Strongest rows"]
    return Listing(
        "Each unit's rows", caption, header, rows, (0, 1, 2)[: len(header) - 1], is_wide=True
    )


def stages(scene: Scene) -> Listing:
    rows = [
        [
            stage.name,
            f"{stage.n_iter:,}",
            f"{stage.seconds:,.1f}",
            _ENDINGS.get(stage.stop_reason, stage.stop_reason),
        ]
        for stage in scene.model.stages_
    ]
    return Listing("Stages", "", ["Stage", "Iterations", "Seconds", "Ending"], rows, (1, 2))


def layers(scene: Scene) -> Listing:
    rows = [
        [
            f"layer {depth}",
            f"{len(found.mean_activation):,}",
            f"{len(found.dead_units):,}",
            "" if kept is None else as_text("variance_explained", kept),
        ]
        for depth, found in enumerate(scene.model.diagnostics_, 1)
        for kept in [found.variance_explained]
    ]
    return Listing("Layers", "", ["Layer", "Units", "Dead", "Variance kept"], rows, (1, 2, 3))


def settings(scene: Scene) -> dict[str, str]:
    """Each parameter, with the value that "auto" came to. Paths are left out."""
    model, shown = scene.model, {}
    for name, value in model.get_params(deep=False).items():
        if name in _HOW_IT_RAN:
            continue
        owners = [model] if hasattr(model, f"{name}_") else getattr(model, "layers_", [])
        used = [getattr(owner, f"{name}_") for owner in owners if hasattr(owner, f"{name}_")]
        is_auto = isinstance(value, str) and value == "auto" and used
        shown[name] = f"{_setting(used)} (auto)" if is_auto else _setting(value)
    return shown


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(_setting, value))
    if isinstance(value, float | np.floating):
        return f"{value:.3g}"
    return shorten(getattr(value, "method", getattr(value, "__name__", value)), 80)


def _number(value: float, digits: int = 4) -> str:
    is_whole = 10 ** (digits - 1) <= abs(value) < 1e12  # ".4g" would give 12,345 an exponent
    return format(value, ",.0f" if is_whole else f",.{digits}g").replace("-", "−")
