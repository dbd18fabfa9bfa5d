"""What every picture shares: its result, its colours, and text that stays text."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import NDArray

BLUE, ORANGE, GREEN, PURPLE, GREY, INK = (
    "#2b6cb0",
    "#d9622b",
    "#2f8f6b",
    "#8a5fb0",
    "#8b939e",
    "#1f2933",
)
COLOURS = (BLUE, ORANGE, GREEN, PURPLE)

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For users' own words, in which matplotlib would otherwise read ``$`` as mathematics."""

WIDTH = 4.4  # inches: half a laptop's page, and still legible when shrunk to a phone's

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # and illegal in SVG

_STYLE = {
    "font.size": 10,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "savefig.dpi": 160,
    "svg.fonttype": "none",  # the browser sets the text, so every script has its glyphs
    "svg.hashsalt": "saestack",
}


@dataclass(frozen=True, eq=False)
class Drawing:
    """What a plot function drew.

    Attributes
    ----------
    ax : Axes
    caption : str
        How to read the picture.
    values : ndarray
        The numbers that it shows. Each function says what they are.
    index : ndarray
        The units, rows, columns or classes that ``values`` belong to.
    figure : Figure
    """

    ax: Axes = field(repr=False)
    caption: str
    values: NDArray[Any] = field(repr=False)
    index: NDArray[Any] = field(repr=False)

    @property
    def figure(self) -> Any:
        return self.ax.figure


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


@contextmanager
def offscreen_axes(height: float = 3.5, width: float = WIDTH) -> Iterator[Axes]:
    """Axes in our own style, on a figure that pyplot knows nothing of. Save it in the block."""
    with matplotlib.style.context(["default", _STYLE]):
        yield Figure((width, height), layout="constrained").add_subplot()


@contextmanager
def any_script() -> Iterator[None]:
    """For SVG, in which a glyph that matplotlib's font lacks is still shown by the viewer."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def shorten(value: object, length: int = 24) -> str:
    """A name on one line. A long one loses its middle, since names often differ at the end."""
    text, tail = _UNPRINTABLE.sub(" ", str(value)), min(length // 3, 10)
    return text if len(text) <= length else f"{text[: length - tail - 1]}…{text[-tail:]}"


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[object], columns: int = 4) -> None:
    """A legend above the axes. Labels go in afterwards, as matplotlib drops any like ``_x``."""
    box = ax.legend(
        handles,
        ["-"] * len(labels),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
        borderpad=0,
        handlelength=1.2,
        handletextpad=0.4,
        columnspacing=1,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=str(label), **LITERAL)


def legend_dot(colour: Any) -> Line2D:
    return Line2D([], [], color=colour, marker="o", markersize=5, linestyle="")


def label_rows(ax: Axes, x: NDArray[Any]) -> None:
    """Label a horizontal axis of times or row numbers."""
    if x.dtype.kind == "M":
        ticks = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        labels = ConciseDateFormatter(ticks)  # type: ignore[no-untyped-call]
        ax.xaxis.set(major_locator=ticks, major_formatter=labels)
    else:
        whole = MaxNLocator(5, integer=True, steps=[1, 2, 5])
        ax.xaxis.set(major_locator=whole, major_formatter="{x:,.0f}", label_text="row")


def log_scale(ax: Axes) -> None:
    """Label it in plain numbers, which are easier to read than powers and far quicker to set."""
    ax.set_yscale("log", nonpositive="mask")
    low, high = ax.get_ylim()
    steps = (1, 2, 5) if high < 100 * low else (1,)
    ax.yaxis.set(major_locator=LogLocator(subs=steps, numticks=8), major_formatter="{x:,g}")
    ax.minorticks_off()


def draw_tiles(ax: Axes, tiles: NDArray[Any], per_row: int, room: float = 0) -> tuple[int, int]:
    """Lay out tiles of shape (n, height, width, channels) with values from 0 to 1.

    `room` is the share of a tile's height to leave free below it. Returns the distance in pixels
    from one tile to the next, down and across.
    """
    n, height, width, channels = tiles.shape
    colour = tiles if channels == 3 else tiles.mean(axis=3, keepdims=True)
    gap = max(1, max(height, width) // 24)
    down, across = height + gap + round(room * height), width + gap
    sheet = np.full((math.ceil(n / per_row) * down, per_row * across, 3), 255, np.uint8)
    for position, tile in enumerate(colour):
        top, left = position // per_row * down, position % per_row * across
        sheet[top : top + height, left : left + width] = np.round(255 * tile.clip(0, 1))
    is_small = max(sheet.shape) < 600
    ax.imshow(sheet[:-gap, :-gap], interpolation="none" if is_small else "antialiased")
    bare(ax)
    return down, across


def bare(ax: Axes) -> None:
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.tick_params(length=0)
