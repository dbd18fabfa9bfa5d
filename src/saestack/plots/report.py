"""One self-contained page about a fitted model."""

import base64
import io
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np

from saestack import __version__, plots
from saestack.estimators.evaluation import as_text, name_of
from saestack.plots import tables, verdict
from saestack.plots.drawing import Drawing, offscreen_axes, shorten
from saestack.plots.features import ImageShape, Kind, Model
from saestack.plots.scene import Scene
from saestack.storage.atomic import atomic_write, check_writable
from saestack.workflow.advice import Spell, advise, in_python
from saestack.workflow.fitting import describe

_MOST_TARGETS = 4


class Picture(NamedTuple):
    title: str
    caption: str
    source: str


Cards = Iterator[Picture | tables.Listing]


def write_report(
    model: Model,
    X: object,
    y: object = None,
    *,
    path: str | os.PathLike[str],
    title: str | None = None,
    image_shape: ImageShape = None,
    row_names: object = None,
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
    scene, rows = Scene.of(model, X, y, image_shape, kind, row_names), rows or ""
    held_out, here = getattr(scene.model, "evaluation_", None), verdict.measure(scene, rows)
    spell = spell or in_python
    is_repeat = verdict.is_repeat(held_out, here)
    whose = "its stack" if scene.committee else "it"
    source = (files(__package__) / "report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template.globals.update(verdict=verdict, as_text=as_text, name_of=name_of, version=__version__)
    page = template.render(
        title=title or f"{type(scene.model).__name__} report",
        summary=describe(scene.model),
        scene=scene,
        rows=rows,
        held_out=held_out,
        here=None if is_repeat else here,
        is_repeat=is_repeat,
        advice=list(advise(scene, held_out, here, spell)),
        sections={
            "Results": list(_results(scene)),
            f"What {whose} learnt": list(_features(scene, spell)),
            f"How {whose} was trained": list(_training(scene)),
        },
        settings=tables.settings(scene.model),
    )
    with atomic_write(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")


def _results(scene: Scene) -> Cards:
    given, is_pictures = (scene.model, scene, None), scene.features.kind == "tiles"
    if scene.task == "classify" and scene.main_score is not None:
        yield _picture("Confusion matrix", partial(plots.confusion, *given), 3.9)
        yield tables.classes(scene)
        if is_pictures and np.not_equal(*scene.classes[1:]).any():
            yield _picture("The surest mistakes", partial(plots.worst_rows, *given), 3.2)
    elif scene.task == "regress" and scene.main_score is not None:
        errors = ("Course of", plots.trend) if scene.is_log else ("Errors in", plots.residuals)
        for target, name in enumerate(scene.targets[0][:_MOST_TARGETS]):
            for title, draw in ("Predictions of", plots.predictions), errors:
                yield _picture(f"{title} {shorten(name, 40)}", partial(draw, *given, target=target))
        yield tables.targets(scene)
    elif scene.task == "outliers":
        yield _picture("Scores along the rows", partial(plots.outlier_scores, *given))
        yield _picture("Columns to blame", partial(plots.outlier_columns, scene.model, scene))
        if is_pictures:
            yield _picture("The most unusual pictures", partial(plots.worst_rows, *given), 3.2)
        yield tables.unusual_rows(scene)
    if np.any(getattr(scene.model, "feature_importances_", 0)) and not is_pictures:
        yield tables.importances(scene)


def _features(scene: Scene, spell: Spell) -> Cards:
    model, kind, shape = scene.model, scene.features.kind, scene.features.image_shape or None
    height = 4.2 if kind == "tiles" else 3.6
    if scene.is_top_k and (scene.is_named or kind != "tiles"):
        yield tables.strongest(scene)
    is_embedding = scene.is_top_k and kind == "columns" and scene.features.names[0] == "column 0"
    for layer in () if is_embedding else sorted({0, len(model.hidden_layer_sizes_) - 1}):
        gallery = partial(plots.filters, scene.given, layer, image_shape=shape, kind=kind)
        picture = _picture(f"What layer {layer + 1} looks for", gallery, height)
        if kind == "tiles" and scene.task == "features" and hasattr(model, "sparsity_target"):
            hint = f" If they look like noise, lower {spell('sparsity_target')}."
            picture = picture._replace(caption=picture.caption + hint)
        yield picture
    yield _picture("Map of the codes", partial(plots.code_map, model, scene), height)
    if hasattr(model, "reconstruct") or model.layers_:
        yield _picture("Reconstructions", partial(plots.reconstructions, model, scene), height)
    if kind == "tiles":
        strongest = partial(plots.strongest_rows, model, scene, units=10)
        yield _picture("Each unit's rows", strongest, height)
    elif scene.is_named and not scene.is_top_k:
        yield tables.strongest(scene)


def _training(scene: Scene) -> Cards:
    if any(stage.n_iter for stage in scene.model.stages_):
        yield _picture("Loss by stage", partial(plots.loss, scene.model), 3)
        yield tables.stages(scene.model)
    if scene.model.diagnostics_:
        yield _picture("Activity of the units", partial(plots.activations, scene.model), 3)
        yield tables.layers(scene.model)


def _picture(title: str, draw: Callable[..., Drawing], height: float = 3.3) -> Picture:
    svg = io.BytesIO()
    with offscreen_axes(height) as ax, warnings.catch_warnings():
        # In SVG, a glyph that matplotlib's font lacks is still shown by the viewer.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        drawing = draw(ax=ax)
        # Laid out here, the figure is drawn once. Left to savefig, it would be drawn twice.
        drawing.figure.get_layout_engine().execute(drawing.figure)
        drawing.figure.set_layout_engine(None)
        drawing.figure.savefig(svg, format="svg", metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Picture(title, drawing.caption, source)
