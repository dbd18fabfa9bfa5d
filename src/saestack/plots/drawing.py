"""What every picture shares: its result, its style, and text that stays text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import NDArray

from saestack.compute.arrays import Floats

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False, "size": "small"}
"""For users' own words, in which matplotlib would otherwise read ``$`` as mathematics."""

_WIDTH = 4.4  # inches: half a laptop's page, and still legible when shrunk to a phone's
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # and illegal in SVG
_STYLE = {
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.edgecolor": "grey",
    "axes.spines.top": False,
    "axes.spines.right": False,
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
def offscreen_axes(height: float = 3.5) -> Iterator[Axes]:
    """Axes in our own style, on a figure that pyplot knows nothing of. Save it in the block."""
    with matplotlib.style.context(["default", _STYLE]):
        yield Figure((_WIDTH, height), layout="constrained").add_subplot()


def shorten(value: object, length: int = 24) -> str:
    """A name on one line. A long one loses its middle, since names often differ at the end."""
    text, tail = _UNPRINTABLE.sub(" ", str(value)), min(length // 3, 10)
    return text if len(text) <= length else f"{text[: length - tail - 1]}…{text[-tail:]}"


def legend(ax: Axes, handles: Mapping[str, Artist]) -> None:
    """A legend above the axes. Labels go in afterwards, as matplotlib drops any like ``_x``."""
    tight = {"borderpad": 0, "handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 1}
    columns, blanks = 50 // (max(map(len, handles)) + 4), ["-"] * len(handles)
    box = ax.legend(handles.values(), blanks, loc=(0, 1.01), ncols=columns, frameon=False, **tight)
    for text, label in zip(box.get_texts(), handles, strict=True):
        text.set(text=label, **LITERAL)


def scatter(ax: Axes, x: NDArray[Any], y: Floats, **style: Any) -> Any:
    """Dots that are the smaller, the more there are."""
    size = np.clip(8000 / max(len(x), 1), 3, 24)
    return ax.scatter(x, y, s=size, alpha=0.7, linewidths=0, rasterized=True, **style)


def label_rows(ax: Axes, x: NDArray[Any]) -> None:
    """Label a horizontal axis of times or row numbers."""
    if x.dtype.kind == "M":
        ticks = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        labels = dates.ConciseDateFormatter(ticks)  # type: ignore[no-untyped-call]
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


def draw_tiles(
    ax: Axes, tiles: Floats, per_line: int, beside: Sequence[str] = (), below: Sequence[str] = ()
) -> None:
    """Lay out tiles (n, height, width, channels) from 0 to 1, with words by each line or tile."""
    n, height, width, channels = tiles.shape
    gap = max(1, max(height, width) // 24)
    down, across = height + gap + round(0.45 * height * bool(below)), width + gap
    sheet = np.full((max(-(-n // per_line), 1) * down, per_line * across, 3), 255, np.uint8)
    for position, tile in enumerate(tiles if channels == 3 else tiles.mean(axis=3, keepdims=True)):
        top, left = position // per_line * down, position % per_line * across
        sheet[top : top + height, left : left + width] = np.round(255 * tile.clip(0, 1))
        if below:
            x, y = left + (width - 1) / 2, top + 1.06 * height - 0.5
            ax.text(x, y, below[position], ha="center", va="top", **LITERAL).set_fontsize(7.5)
    ax.imshow(
        sheet[:-gap, :-gap], interpolation="none" if max(sheet.shape) < 600 else "antialiased"
    )
    bare(ax, beside, np.arange(len(beside)) * down + (height - 1) / 2)


def bare(ax: Axes, labels: Sequence[str] = (), heights: Floats | None = None) -> None:
    """Take the frame and ticks away, but for labels on the left, by default at 0, 1, …."""
    ax.set(xticks=[], frame_on=False)
    ax.set_yticks(np.arange(len(labels)) if heights is None else heights, labels, **LITERAL)
    ax.tick_params(length=0)
