"""The report's tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from saestack.compute.arrays import Floats
from saestack.data.cells import as_dates
from saestack.data.inputs import Encoded
from saestack.estimators.base import Estimator
from saestack.estimators.evaluation import as_text, name_of
from saestack.plots.drawing import shorten
from saestack.plots.examples import find_strongest
from saestack.plots.gallery import choose_units
from saestack.plots.scene import Scene
from saestack.workflow.outcome import regression_scores

_MOST_UNITS, _ROWS_A_UNIT, _MOST_COLUMNS = 16_384, 5, 12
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
    rows: Sequence[Sequence[object]]
    numeric: tuple[int, ...] = (1, 2, 3)


def classes(scene: Scene) -> Listing:
    names, true, predicted = scene.classes
    wrong = true != predicted
    mistakes = Counter(zip(true[wrong].tolist(), predicted[wrong].tolist(), strict=True))
    usual = {own: shorten(names[other], 60) for (own, other), _ in mistakes.most_common()[::-1]}
    recalls = pd.Series(~wrong).groupby(true).agg(["size", "mean"]).sort_values("mean")
    rows = [
        [shorten(names[place], 60), f"{size:,}", as_text("accuracy", recall), usual.get(place, "")]
        for place, size, recall in recalls.itertuples()
    ]
    header = ["Class", "Rows", "Right", "Most often taken for"]
    return Listing("Class by class", "The hardest first.", header, rows, (1, 2))


def targets(scene: Scene) -> Listing:
    names, true, predicted = scene.targets
    found = [regression_scores(true[:, [i]], predicted[:, [i]]) for i in range(len(names))]
    rows = [
        [shorten(name, 60), *(as_text(*score) for score in scores.items()), f"{spread:.4g}"]
        for name, scores, spread in zip(names, found, true.std(axis=0), strict=True)
    ]
    header = ["Target", *map(name_of, found[0]), "Spread"]
    caption = "The error (RMSE) and spread (standard deviation) are in its own units."
    return Listing("Each target", caption, header, rows)


def importances(scene: Scene) -> Listing:
    columns = scene.model.columns_
    names = columns.input_names if columns else scene.features.names
    shares = pd.Series(scene.model.feature_importances_, names).nlargest(_MOST_COLUMNS)
    rows = [[shorten(name, 60), f"{share:.1%}"] for name, share in shares.items() if share]
    caption = "Each column's share of the say in the predictions. Alike columns divide theirs."
    return Listing("Columns that matter", caption, ["Column", "Share"], rows)


def unusual_rows(scene: Scene) -> Listing:
    index, header = scene.farthest(50), ["Row", "Distance"]
    caption = f"The threshold is {_number(-scene.model.offset_)}."
    cells: list[Iterable[object]] = [[shorten(scene.name(row), 80) for row in index]]
    cells.append(map(_number, scene.predictions[index]))
    if scene.features.kind != "tiles":  # single pixels say nothing
        header.append("Columns to blame")
        cells.append(_blame(scene, scene.rows(index)))
        caption += " Each column is given as its value vs a normal one. An ordinary value is "
        caption += "blamed when it doesn't fit the rest of the row."
    return Listing("The most unusual rows", caption, header, list(zip(*cells, strict=True)), (1,))


def _blame(scene: Scene, rows: Floats) -> Iterator[list[str]]:
    """For each row, its worst few features beside normal ones, in their columns' own terms."""
    model, names, sources = scene.model, scene.features.names, scene.features.sources
    normal = model.inverse_transform(model.code_distance_.mean[None])[0]
    is_indicator = model.columns_.indicator_mask if model.columns_ else np.zeros(len(names))
    dates = model.columns_.date_columns if model.columns_ else {}

    def words(feature: int, value: float, usual: float) -> str:
        if is_indicator[feature]:
            return f"{'yes' if value else 'no'} vs yes in {np.clip(usual, 0, 1):.0%} of normal rows"
        if sources[feature] in dates:  # one with no time of day needs none beside it
            form = "%Y-%m-%d" + " %H:%M:%S" * bool(value % _DAY)
            return " vs ".join(as_dates(pd.Series([value, usual])).dt.strftime(form))
        # Enough significant digits to show the first two of the difference.
        size, gap = max(abs(value), abs(usual)), abs(value - usual)
        digits = int(np.clip(np.ceil(np.log10(size / gap)) + 2, 4, 12)) if gap else 4
        return f"{_number(value, digits)} vs {_number(usual, digits)}"

    source = pd.factorize(pd.Index(sources))[0]
    for row, shares in zip(rows, model.column_shares(Encoded(rows, None)), strict=True):
        ranked = np.argsort(-shares, kind="stable")
        top = ranked[~pd.Index(source[ranked]).duplicated()][:3]  # a window's worst moment
        top = top[shares[top] >= shares[top[0]] / 5]
        yield [f"{shorten(names[i], 40)}: {words(i, row[i], normal[i])}" for i in top]


def strongest(scene: Scene) -> Listing:
    """Every unit of a dictionary that is in use, or else the deepest layer's strongest."""
    n_units, is_top_k = scene.model.hidden_layer_sizes_[-1], scene.is_top_k
    units = np.arange(n_units) if is_top_k else choose_units(scene.model, -1, 50)
    best, strength, n_active, total = find_strongest(scene, -1, units, _ROWS_A_UNIT)
    used = np.flatnonzero(n_active)
    # The busiest units are the least particular, and the rarest hard to read.
    oddness = abs(np.log(n_active[used] / np.median(n_active[used] if len(used) else 1)))
    names = {row: shorten(scene.name(row), 120) for row in np.unique(best[best >= 0])}
    rows = []
    for place in used[np.argsort(oddness, kind="stable")[:_MOST_UNITS]]:
        pairs, n = zip(best[place], strength[place], strict=True), n_active[place]
        found = [f"{names[row]} ({code:.3g})" for row, code in pairs if row >= 0]
        use = [f"{n:,} ({n / scene.n_rows:.2%})", f"{total[place] / n:.3g}"] * is_top_k
        rows.append([str(units[place]), *use, found])
    caption = f"The rows that most excite {len(rows):,} of {n_units:,} units, with their values."
    caption += " Units in ordinary use come first, and the busiest and rarest last." * is_top_k
    header = ["Unit", *["Rows using it", "Mean value there"] * is_top_k, "Strongest rows"]
    return Listing("Each unit's rows", caption, header, rows, tuple(range(len(header) - 1)))


def stages(model: Estimator) -> Listing:
    rows = []
    for stage in model.stages_:
        ending = _ENDINGS.get(stage.stop_reason, stage.stop_reason)
        rows.append([stage.name, f"{stage.n_iter:,}", f"{stage.seconds:,.1f}", ending])
    return Listing("Stages", "", ["Stage", "Iterations", "Seconds", "Ending"], rows, (1, 2))


def layers(model: Estimator) -> Listing:
    rows = []
    for depth, found in enumerate(model.diagnostics_, 1):
        counts, kept = (len(found.mean_activation), len(found.dead_units)), found.variance_explained
        share = "" if kept is None else as_text("variance_explained", kept)
        rows.append([f"layer {depth}", *map("{:,}".format, counts), share])
    return Listing("Layers", "", ["Layer", "Units", "Dead", "Variance kept"], rows)


def settings(model: Estimator) -> Iterator[tuple[str, str]]:
    """Each parameter, with the value that "auto" came to. Paths are left out."""
    for name, value in model.get_params(deep=False).items():
        owners = [model] if hasattr(model, f"{name}_") else getattr(model, "layers_", [])
        used = [getattr(owner, f"{name}_") for owner in owners if hasattr(owner, f"{name}_")]
        is_auto = isinstance(value, str) and value == "auto" and used
        if name not in _HOW_IT_RAN:
            yield name, f"{_setting(used)} (auto)" if is_auto else _setting(value)


def _setting(value: object) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(_setting, value))
    if isinstance(value, float | np.floating):
        return f"{value:.3g}"
    return shorten(getattr(value, "method", getattr(value, "__name__", value)), 80)


def _number(value: float, digits: int = 4) -> str:
    is_whole = 10 ** (digits - 1) <= abs(value) < 1e12  # ".4g" would give 12,345 an exponent
    return format(value, ",.0f" if is_whole else f",.{digits}g").replace("-", "−")
