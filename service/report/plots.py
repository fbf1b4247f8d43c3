"""The report's plots, each from plain numbers to an SVG element. Their cost does not grow with the model."""

import io
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from engine.arrays import Floats
from service.report.wording import percent, shorten

WIDTH = 9.0  # inches
NAME_LENGTH = 32
TRACE_POINTS = 500
RANK_BINS = 20
MOST_BINS = 30
LARGEST = 1e150  # Matplotlib's arithmetic overflows well before a double does
BLUE, ORANGE, GREY, INK = "#1f6fb2", "#d9730d", "#8a929c", "#1d2530"
SERIES = [BLUE, ORANGE, "#1a9171", "#a2529b", "#b8a000", "#56b4e9", "#7a4b2a", GREY]

_STYLE = {
    "svg.fonttype": "none",  # text stays text, in the browser's fonts, so every script shows
    "svg.hashsalt": "bayesd",
    "text.parse_math": False,  # a label may hold dollar signs
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=SERIES),
    "axes.formatter.limits": (-6, 10),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "figure.constrained_layout.wspace": 0.06,
    "figure.constrained_layout.use": True,
}
_drawing = threading.Lock()  # Matplotlib's settings and font cache are global
warnings.filterwarnings("ignore", "Glyph .* missing from font")  # Matplotlib only measures the text


class Curve(NamedTuple):
    values: Floats
    heights: Floats


class Belief(NamedTuple):
    name: str
    posterior: Curve
    prior: Curve | None
    ticks: Sequence[str] | None = None  # the names of the values, if they are discrete


class Estimate(NamedTuple):
    name: str
    median: float
    lower: float
    upper: float


def can_draw(values: Iterable[float | None]) -> bool:
    return all(value is not None and abs(value) < LARGEST for value in values)


def _as_svg[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, Markup]:
    @wraps(draw)
    def svg(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Markup:
        text = io.StringIO()
        with _drawing, matplotlib.rc_context(_STYLE), np.errstate(all="ignore"):  # type: ignore[arg-type]
            figure = draw(*arguments, **keywords)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        width, height = figure.get_size_inches() * 72
        body = text.getvalue().partition("<svg")[2].partition(">")[2]  # Matplotlib has escaped the labels
        return Markup(f'<svg aria-hidden="true" viewBox="0 0 {width:g} {height:g}">{body}')

    return svg


def _name(text: str) -> str:
    return shorten(" ".join(text.split()), NAME_LENGTH)


def _without_heights(axes: Axes) -> None:
    axes.set_ylim(bottom=0)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


@_as_svg
def beliefs(panels: Sequence[Belief]) -> Figure:
    columns = 2 if len(panels) in (2, 4) else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure((WIDTH, 0.5 + 1.8 * rows))
    legend: dict[str, Any] = {}
    for place, (name, posterior, prior, ticks) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place, title=_name(name))
        if ticks:
            legend["Posterior"] = axes.bar(*posterior, color=BLUE, alpha=0.6)
            step = math.ceil(len(ticks) * columns / 16)
            axes.set_xticks(posterior.values[::step], [shorten(tick, 12) for tick in ticks[::step]])
        else:
            axes.fill_between(*posterior, color=BLUE, alpha=0.2, linewidth=0)
            (legend["Posterior"],) = axes.plot(*posterior, color=BLUE)
            axes.margins(x=0)
            axes.xaxis.set_major_locator(MaxNLocator(12 // columns, steps=[1, 2, 5, 10]))
        if prior:
            (legend["Prior"],) = axes.plot(*prior, "o" if ticks else "--", color=ORANGE)
            axes.set_ylim(
                top=1.08 * np.clip(np.nanmax(prior.heights), *np.nanmax(posterior.heights) * np.array([1, 3]))
            )
        _without_heights(axes)
    figure.legend(list(legend.values()), list(legend), loc="outside upper right", ncols=2)
    return figure


@_as_svg
def chains(draws: Mapping[str, Floats], diverging: NDArray[np.bool_] | None) -> Figure:
    """Each of `draws` has shape (chain, draw)."""
    figure = Figure((WIDTH, 0.3 + 1.3 * len(draws)))
    grid = figure.subplots(len(draws), 2, squeeze=False, sharex="col", width_ratios=[2, 1])
    for (name, values), (trace, ranks) in zip(draws.items(), grid, strict=True):
        shown = values[: len(SERIES)]
        places = np.arange(0, values.shape[1], math.ceil(values.shape[1] / TRACE_POINTS))
        trace.plot(places, shown[:, places].T, linewidth=0.5, alpha=0.75)
        if diverging is not None:
            chain, draw = (where[:TRACE_POINTS] for where in np.nonzero(diverging))
            trace.plot(draw, values[chain, draw], "x", color="crimson", markersize=4)
        trace.set_title(_name(name))
        trace.margins(x=0)

        order = np.searchsorted(np.sort(values, axis=None), shown) / values.size
        for chain_ranks in order:
            ranks.stairs(*np.histogram(chain_ranks, RANK_BINS, (0, 1), density=True), baseline=None)
        ranks.axhline(1, color=INK, linewidth=0.6, linestyle=":")
        ranks.set_ylim(top=max(2, ranks.get_ylim()[1]))
        ranks.set_xticks([0, 1], ["lowest", "highest"])
        _without_heights(ranks)
    grid[-1, 0].set_xlabel("draw")
    grid[-1, 1].set_xlabel("rank among all chains")
    return figure


def _rows(count: int) -> Figure:
    return Figure((WIDTH, 0.7 + 0.22 * max(count, 3)))


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(_name, names)))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(left=False)


def _mark_zero(axes: Axes) -> None:
    lower, upper = axes.get_xlim()
    if lower < 0 < upper:
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)


@_as_svg
def forest(estimates: Sequence[Estimate], as_percent: bool = False) -> Figure:
    figure = _rows(len(estimates))
    axes = figure.add_subplot()
    names, medians, lowers, uppers = zip(*estimates, strict=True)
    axes.hlines(range(len(names)), lowers, uppers, color=BLUE, linewidth=2)
    axes.plot(medians, range(len(names)), "o", color=INK, markersize=4)
    if as_percent:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    _name_rows(axes, names)
    _mark_zero(axes)
    return figure


@_as_svg
def caterpillar(ascending: Sequence[Estimate]) -> Figure:
    """Too many estimates to name, thinned evenly."""
    places = np.unique(np.linspace(0, len(ascending) - 1, 300).astype(int))
    _, medians, lowers, uppers = zip(*(ascending[place] for place in places), strict=True)
    figure = Figure((WIDTH, 2.6))
    axes = figure.add_subplot(xlabel="place, from the lowest median to the highest")
    axes.vlines(places + 1, lowers, uppers, color=BLUE, alpha=0.4)
    axes.plot(places + 1, medians, color=INK)
    axes.margins(x=0.005)
    return figure


@_as_svg
def bars(heights: Mapping[str, float], are_probabilities: bool = True) -> Figure:
    figure = _rows(len(heights))
    axes = figure.add_subplot()
    drawn = axes.barh(range(len(heights)), list(heights.values()), color=BLUE, height=0.6)
    axes.bar_label(drawn, fmt=percent if are_probabilities else "%.4g", padding=4)
    axes.margins(x=0.12)
    if are_probabilities:
        axes.set(xlim=(0, 1.12), xticks=np.linspace(0, 1, 5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    _name_rows(axes, list(heights))
    return figure


@_as_svg
def risk_curves(lines: Mapping[str, Curve], states: Sequence[str] | None) -> Figure:
    """With `states`, the values are their indices, and nothing lies between them."""
    figure = Figure((WIDTH, 3.4))
    axes = figure.add_subplot(xlabel="the truth", ylabel="risk")
    if states and len(states) <= MOST_BINS:
        axes.set_xticks(range(len(states)), [shorten(state, 12) for state in states])
        axes.margins(x=0.2)
    drawn = [
        axes.plot(*curve, "o" if states else ".-" if len(curve.values) < 25 else "-")[0] for curve in lines.values()
    ]
    axes.set_ylim(bottom=min(0, axes.dataLim.ymin))
    figure.legend(drawn, list(map(_name, lines)), loc="outside right upper")
    return figure


@_as_svg
def predictive(name: str, observed: Floats, replicates: Floats) -> Figure:
    """The data's histogram, over the range of histograms of `replicates`, which has shape (replicate, row)."""
    edges = _bin_edges(observed, replicates)
    counts = np.diff((replicates[..., None] < edges).sum(axis=1))
    figure = Figure((WIDTH, 2.6))
    axes = figure.add_subplot(xlabel=_name(name))
    if len(observed) == 1:
        axes.stairs(counts.mean(axis=0), edges, fill=True, color=BLUE, alpha=0.3, label="Simulated")
        axes.axvline(observed[0], color=INK, label="Data")
        _without_heights(axes)
    else:
        lower, median, upper = np.quantile(counts, [0.05, 0.5, 0.95], axis=0)
        axes.stairs(upper, edges, baseline=lower, fill=True, color=BLUE, alpha=0.2, label="Simulated: 90% range")
        axes.stairs(median, edges, baseline=None, color=BLUE, label="Simulated: median")
        centres = edges[:-1] / 2 + edges[1:] / 2
        axes.plot(centres, np.histogram(observed, edges)[0], "o", color=INK, markersize=4, label="Data", clip_on=False)
        axes.set(ylabel="observations", ylim=(0, None))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10], integer=bool((observed % 1 == 0).all())))
    figure.legend(loc="outside upper right", ncols=3)
    return figure


def _bin_edges(observed: Floats, replicates: Floats) -> Floats:
    """Over all the data and the bulk of the replicates; whole numbers stay off the edges."""
    low, high = np.quantile(
        np.append(replicates[abs(replicates) < LARGEST], observed), [0.005, 0.995], method="nearest"
    )
    low, high = min(low, observed.min()), max(high, observed.max())
    count = int(np.clip(2 * math.sqrt(len(observed)), 8, MOST_BINS))
    if (observed % 1 == 0).all() and high - low < 1e9 and max(-low, high) < 1e15:
        width = math.ceil((high - low + 1) / (MOST_BINS if (replicates % 1 == 0).all() else count))
        return np.arange(math.floor(low) - 0.5, high + width, width)
    margin = max(1e-9 * abs(high), 1e-300)
    return np.linspace(low - margin, high + margin, count + 1)
