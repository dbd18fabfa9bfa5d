"""One self-contained page about a fitted model."""

import base64
import io
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np

from saestack import __version__
from saestack.estimators.evaluation import Evaluation, as_text, name_of
from saestack.plots import tables, verdict
from saestack.plots.codes import code_map, strongest_rows
from saestack.plots.drawing import Drawing, any_script, offscreen_axes, shorten
from saestack.plots.features import Kind, Model
from saestack.plots.gallery import filters, has_filters
from saestack.plots.mistakes import worst_rows
from saestack.plots.outliers import outlier_columns, outlier_scores
from saestack.plots.reconstruction import reconstructions
from saestack.plots.scene import Scene
from saestack.plots.supervised import confusion, predictions, residuals, trend
from saestack.plots.tables import Listing
from saestack.plots.training import activations, loss
from saestack.storage.atomic import atomic_write, check_writable
from saestack.workflow.advice import Spell, advise, in_python
from saestack.workflow.matching import Record
from saestack.workflow.messages import count

_TITLES = {
    "classify": "Classifier report",
    "regress": "Regression report",
    "outliers": "Outlier report",
    "features": "Autoencoder report",
}
_MOST_TARGETS = 4


class Picture(NamedTuple):
    title: str
    caption: str
    source: str


def write_report(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    path: str | os.PathLike[str],
    title: str | None = None,
    image_shape: Sequence[int] | None = None,
    row_names: Any = None,
    rows: str | None = None,
    kind: Kind = "auto",
    spell: Spell | None = None,
) -> None:
    """Write one HTML page, which works offline: a verdict, pictures, and the settings used.

    The page shows some rows of X, so share it only with those who may see the data.

    Parameters
    ----------
    model : fitted estimator, or a Pipeline that ends in one
        If it has ``evaluation_``, the verdict leads with that held-out score.
    X : array or DataFrame
        Best are rows that the model hasn't seen.
    y : array, optional
        Labels or targets. For a detector, True or 1 for each known outlier, or −1 among 1.
    path : path
    title : str, optional
    image_shape : (height, width) or (height, width, channels), optional
    row_names : sequence, optional
        By default a DataFrame's ID column or index, or else each row's position from 0. Whole
        numbers are taken as row numbers, and dates as the times of a log.
    rows : str, optional
        Which rows X holds, such as "held out for testing".
    kind : {"auto", "tiles", "curves", "columns"}, default="auto"
        Whether to show rows as pictures, as spectra or by named columns.
    spell : callable, optional
        ``spell(parameter, value=None)`` gives a setting as the page's reader would write it. The
        default is Python's way; the command line passes its own.
    """
    check_writable(path)
    scene = Scene(model, X, y, image_shape, row_names, kind)
    model, spell = scene.model, spell or in_python
    held_out, here = Record.of(model).evaluation_, scene.measure(rows or "")
    scores = [held_out] if verdict.is_repeat(held_out, here) else [held_out, here]
    sections = {
        "Results": list(_results(scene, is_scored=here is not None)),
        "What it learnt": list(_features(scene, spell)),
        "Training": list(_training(scene)),
    }
    template = jinja2.Template(
        (files(__package__) / "report.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = template.render(
        title=title or _TITLES[scene.task],
        summary=_summary(scene),
        headline=verdict.headline(scene, held_out or here, rows or ""),
        explanation=verdict.explanation(scene, held_out, here),
        scores=[_bars(found) for found in scores if found],
        advice=advise(scene, held_out, here, spell),
        rows=verdict.which_rows(scene.n_rows, rows or ""),
        sections={name: cards for name, cards in sections.items() if cards},
        settings=tables.settings(scene),
        columns=model.columns_.describe() if model.columns_ else "",
        counts_rows=scene.row_names.numbers[0] == 0 and not scene.row_names.are_named,
        version=__version__,
    )
    with atomic_write(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")


def _results(scene: Scene, *, is_scored: bool) -> Iterator[Picture | Listing]:
    given, is_pictures = (scene.model, scene, None), scene.features.kind == "tiles"
    if scene.task == "classify" and is_scored:
        yield _picture("Confusion matrix", partial(confusion, *given), 3.9)
        yield tables.classes(scene)
        if is_pictures and np.not_equal(*scene.classes[1:]).any():
            yield _picture("The surest mistakes", partial(worst_rows, *given), 3.2)
    elif scene.task == "regress" and is_scored:
        yield tables.targets(scene)
        for target, name in enumerate(scene.targets[0][:_MOST_TARGETS]):
            name = shorten(name, 40)
            yield _picture(f"Predictions of {name}", partial(predictions, *given, target=target), 3)
            errors = trend if scene.is_log else residuals
            title = f"{name} along the log" if scene.is_log else f"Errors in {name}"
            yield _picture(title, partial(errors, *given, target=target), 3)
    elif scene.task == "outliers":
        yield _picture("Scores along the rows", partial(outlier_scores, *given))
        yield _picture("Columns to blame", partial(outlier_columns, scene.model, scene))
        if is_pictures:
            yield _picture("The most unusual pictures", partial(worst_rows, *given), 3.2)
        yield tables.unusual_rows(scene)


def _features(scene: Scene, spell: Spell) -> Iterator[Picture | Listing]:
    model, kind = scene.model, scene.features.kind
    is_pictures, depth = kind == "tiles", len(model.hidden_layer_sizes_)
    height = 4.2 if is_pictures else 3.6
    if hasattr(model, "feature_importances_") and not is_pictures:
        yield tables.importances(scene)
    is_top_k = scene.is_top_k
    if is_top_k and (scene.row_names.are_named or not is_pictures):
        yield tables.strongest(scene)
    gallery = partial(
        filters, scene.given, image_shape=scene.features.image_shape or None, kind=kind
    )
    is_embedding = is_top_k and kind == "columns" and not hasattr(model, "feature_names_in_")
    layers = [] if is_embedding else sorted({0, depth - 1})
    for layer in (layer for layer in layers if has_filters(model, layer + 1)):
        title = f"What layer {layer + 1} looks for" if depth > 1 else "What the units look for"
        picture = _picture(title, partial(gallery, layer), height)
        if is_pictures and layer == 0 and scene.task == "features" and _is_dense(model):
            hint = f" If they look like noise, try {spell('sparsity_target', 0.01)}."
            picture = picture._replace(caption=picture.caption + hint)
        yield picture
    yield _picture("Map of the codes", partial(code_map, model, scene), height)
    if hasattr(model, "reconstruct") or model.layers_:
        yield _picture("Reconstructions", partial(reconstructions, model, scene), height)
    if is_pictures:
        yield _picture("Each unit's rows", partial(strongest_rows, model, scene, units=10), height)
    elif scene.row_names.are_named and not is_top_k:
        yield tables.strongest(scene)


def _is_dense(model: Any) -> bool:
    """Whether so many units share each picture that one alone may show no shape."""
    if hasattr(model, "k_") or not model.diagnostics_:
        return False
    return bool((model.diagnostics_[0].sparsity_target or 0) > 0.05)


def _training(scene: Scene) -> Iterator[Picture | Listing]:
    model = scene.model
    if any(stage.n_iter for stage in model.stages_):
        yield _picture("Loss by stage", partial(loss, model), 3)
    if model.diagnostics_:
        yield _picture("Activity of the units", partial(activations, model), 3)
    yield from (table for table in (tables.stages(scene), tables.layers(scene)) if table.rows)


def _picture(title: str, draw: Callable[..., Drawing], height: float = 3.5) -> Picture:
    svg = io.BytesIO()
    with offscreen_axes(height) as ax, any_script():
        drawing = draw(ax=ax)
        # Laid out here, the figure is drawn once. Left to savefig, it would be drawn twice.
        drawing.figure.get_layout_engine().execute(drawing.figure)
        drawing.figure.set_layout_engine(None)
        drawing.figure.savefig(svg, format="svg", metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Picture(title, drawing.caption, source)


def _summary(scene: Scene) -> str:
    model = scene.model
    parts = [count(scene.n_columns, "input")]
    parts += [count(size, "unit") for size in model.hidden_layer_sizes_]
    if getattr(model, "k_", None):
        parts[-1] += f", {model.k_:,} active a row"
    if scene.task == "classify":
        parts.append(count(len(model.classes_), "class", "classes"))
    elif scene.task == "regress":
        parts.append(count(model.network_.sizes[-1], "target"))
    stack = f"a committee of {scene.committee}. The stack: " if scene.committee else ""
    return f"{type(model).__name__} · {stack}{' → '.join(parts)}"


def _bars(found: Evaluation) -> tuple[str, list[tuple[str, str, float]]]:
    """A heading, then each bar's label, text and length in per cent."""
    scores = [
        ("This model", found.score),
        ("Before fine-tuning", found.before_fine_tuning),
        *found.baseline_scores.items(),
    ]
    rows = verdict.which_rows(found.n_rows, found.rows)
    return f"{_capital(name_of(found.metric))} on {rows}", [
        (_capital(label), as_text(found.metric, score), round(100 * max(0, score), 1))
        for label, score in scores
        if score is not None
    ]


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
