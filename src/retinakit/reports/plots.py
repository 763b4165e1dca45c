"""Plots as SVG and PDF, in which text stays text, and as PNG."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.transforms import Bbox

from retinakit.predictions.arrays import Floats
from retinakit.stats.curves import Curve
from retinakit.stats.estimate import Estimate

Arguments = ParamSpec("Arguments")
Point = tuple[float, float]

FORMATS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"dpi": 300, "pil_kwargs": {"compress_level": 1}},
}
_EAST_ASIAN_FONTS = ("Microsoft YaHei", "Arial Unicode MS", "Noto Sans CJK JP")
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "osD^vP*X"
_GREY = "#9aa3ae"
_WIDTH = 5.2
_PANELS_ACROSS = 8
_MOST_DOTS = 2000


class Plot:
    """A plot that is drawn when it is first asked for."""

    def __init__(self, draw: Callable[[], Figure]) -> None:
        self._draw = draw
        self._drawn: tuple[Figure, Bbox] | None = None
        self._files: dict[str, bytes] = {}

    def encoded(self, suffix: str) -> bytes:
        """The content of a file in one of `FORMATS`."""
        if suffix not in self._files:
            with _style():
                if self._drawn is None:
                    # Measured here, since bbox_inches="tight" draws everything twice.
                    FigureCanvasSVG(figure := self._draw())
                    self._drawn = figure, figure.get_tightbbox().padded(0.1)
                (figure, box), stream = self._drawn, io.BytesIO()
                figure.savefig(stream, format=suffix, bbox_inches=box, **FORMATS[suffix])
            self._files[suffix] = stream.getvalue()
        return self._files[suffix]


@contextmanager
def _style() -> Iterator[None]:
    installed = {font.name for font in fontManager.ttflist}
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rc("svg", fonttype="none", hashsalt="retinakit")
        mpl.rc("pdf", fonttype=42)  # journals refuse Type 3
        mpl.rc("figure", dpi=72)  # that of SVG
        mpl.rc("text", parse_math=False, usetex=False)
        family = ["sans-serif", *(name for name in _EAST_ASIAN_FONTS if name in installed)]
        mpl.rc("font", size=9, family=family, **{"sans-serif": ["DejaVu Sans"]})
        mpl.rc("axes.spines", top=False, right=False)
        # In the report, the browser draws the letters with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _plot(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Plot]:
    @wraps(draw)
    def later(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Plot:
        return Plot(partial(draw, *args, **kwargs))

    return later


@_plot
def lines(
    curves: Mapping[str, Curve],
    labels: tuple[str, str],
    *,
    points: Mapping[str, Point] | None = None,
    bands: Mapping[str, Curve] | None = None,
    diagonal: bool = False,
    dotted: bool = False,
    limits: Point | None = (-0.02, 1.02),
) -> Figure:
    """A line for each curve. `bands` has the low and high ends of curves of the same name."""
    figure, axes = _canvas(_WIDTH, 4, labels)
    if diagonal:
        axes.plot([0, 1], [0, 1], color=_GREY, linewidth=0.7)
    handles = []
    for n, (name, (x, y)) in enumerate(curves.items()):
        dashes, colour = divmod(n, len(_COLOURS))
        style = "o" * dotted + _DASHES[dashes % len(_DASHES)]
        handles += axes.plot(x, y, style, color=_COLOURS[colour], markersize=4, linewidth=1.4)
        if bands and name in bands:
            axes.fill_between(x, *bands[name], color=_COLOURS[colour], alpha=0.12, linewidth=0)
    for n, point in enumerate((points or {}).values()):
        handles += axes.plot(*point, _MARKERS[n % len(_MARKERS)], color=_COLOURS[-1 - n % 6])
    if limits:
        axes.set_ylim(*limits)
    if len(handles) > 1:
        names = [_short(name, 36) for name in (*curves, *(points or ()))]
        axes.legend(handles, names, loc="upper left", bbox_to_anchor=(0, -0.14), ncols=2).set(
            frame_on=False
        )
    return figure


@_plot
def panels(
    curves: Mapping[str, Curve], labels: tuple[str, str], points: Mapping[str, Sequence[Point]]
) -> Figure:
    """A small unit square for each curve. All are in one axes: forty would take seconds."""
    across = min(_PANELS_ACROSS, len(curves))
    down = -(-len(curves) // across)
    side = 1.3 if across > 5 else 2
    figure = Figure((side * across, 1.2 * side * down))
    axes = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[], frame_on=False)
    axes.set(xlim=(-0.05, 1.15 * across), ylim=(-1.38 * down + 1.33, 1.33))
    axes.set(xlabel=f"{labels[0]}, 0 to 1", ylabel=f"{labels[1]}, 0 to 1")
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    corners = [np.array((1.15 * (n % across), -1.38 * (n // across))) for n in range(len(curves))]
    axes.add_collection(LineCollection([square + c for c in corners], colors=_GREY, linewidths=0.5))
    for corner, (name, curve) in zip(corners, curves.items(), strict=True):
        axes.plot(*(np.column_stack(curve) + corner).T, color=_COLOURS[0], linewidth=1.3)
        title, _, remark = name.rpartition("\n")
        x, y = corner
        axes.text(x, y + 1.04, f"{_short(title, int(15 * side))}\n{remark}", size=7.5)
        for n, point in enumerate(points.get(name, ())):
            marker = _MARKERS[n % len(_MARKERS)]
            axes.plot(*(corner + point), marker, color=_COLOURS[1], markersize=3.5)
    return figure


@_plot
def forest(columns: Mapping[str, Sequence[Estimate]], names: Sequence[str]) -> Figure:
    """A forest plot, with a row for each name and a panel for each column."""
    figure = Figure((3.2 * len(columns), 0.21 * len(names) + 0.4))
    grid = figure.subplots(1, len(columns), squeeze=False, gridspec_kw={"top": 1, "bottom": 0})[0]
    for axes, (label, estimates) in zip(grid, columns.items(), strict=True):
        value, low, high = np.array([(e.value, e.low, e.high) for e in estimates], float).T
        rows = np.arange(len(names))
        axes.hlines(rows, 0, 1, "#e6e9ed", transform=axes.get_yaxis_transform(), linewidth=0.6)
        axes.hlines(rows, low, high, _COLOURS[0])
        axes.plot(value, rows, "s", color=_COLOURS[0], markersize=4)
        for row in rows[np.isnan(value)]:
            axes.text(0.02, row, "undefined", transform=axes.get_yaxis_transform(), va="center")
        axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6), yticks=[])
        axes.locator_params(axis="x", nbins=5)
    grid[0].set_yticks(range(len(names)), [_short(name, 44) for name in names])
    return figure


@_plot
def matrix(counts: Floats, called: Sequence[str]) -> Figure:
    """A confusion matrix, shaded by the share of each true class, so that rare classes show.

    `called` names the columns, and the first of them name the rows too.
    """
    cell = max(2.6 / len(called), 0.24)
    figure, axes = _canvas(cell * len(called), cell * len(counts), ("Predicted", "True"))
    figure.subplots_adjust(0, 0, 1, 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    many = len(called) > 8
    # In a large, full matrix the numbers would hide the pattern.
    least = 0.02 if many and np.count_nonzero(counts) > 400 else 0
    for row, column in np.argwhere((shares > least) | (not many)):
        count = counts[row, column]
        text = f"{count:.0f}" if count >= 10 else f"{round(count, 1):g}"
        colour = "white" if shares[row, column] > 0.55 else "black"
        number = axes.text(column, row, text, ha="center", va="center", color=colour)
        number.set(size=9 - 2.5 * many, in_layout=False)
    short = [_short(name, 28) for name in called]
    upright = many or sum(map(len, short)) > 30
    axes.set_xticks(range(len(called)), short, rotation=90 * upright, size=9 - many)
    axes.set_yticks(range(len(counts)), short[: len(counts)], size=9 - many)
    return figure


@_plot
def scatter(truth: Floats, predicted: Floats) -> Figure:
    """Predicted against true values, on equal axes."""
    figure, axes = _dots(truth, predicted, ("True", "Predicted"))
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    limits = min(ends), max(ends)
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    axes.plot(limits, limits, color=_GREY, linewidth=0.7)
    return figure


@_plot
def bland_altman(truth: Floats, predicted: Floats, levels: Mapping[str, float]) -> Figure:
    """Each difference against the pair's mean, with a labelled line at each of `levels`."""
    labels = "Mean of predicted and true", "Predicted less true"
    figure, axes = _dots((truth + predicted) / 2, predicted - truth, labels)
    for name, level in levels.items():
        axes.axhline(level, color=_COLOURS[1], linewidth=0.9, linestyle="--")
        place = axes.get_yaxis_transform()
        axes.text(1.01, level, f"{name}\n{level:.3g}", transform=place, va="center")
    return figure


def _dots(x: Floats, y: Floats, labels: tuple[str, str]) -> tuple[Figure, Axes]:
    figure, axes = _canvas(_WIDTH, 4, labels)
    step = -(-len(x) // _MOST_DOTS)
    axes.plot(x[::step], y[::step], ".", color=_COLOURS[0], alpha=0.5)
    return figure, axes


def _canvas(width: float, height: float, labels: tuple[str, str]) -> tuple[Figure, Axes]:
    figure = Figure((width, height))
    return figure, figure.add_subplot(xlabel=labels[0], ylabel=labels[1])


def _short(name: str, length: int) -> str:
    text = "".join(character if character.isprintable() else " " for character in name)
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"
