"""Pictures of an allocation. The only module that needs matplotlib."""

import sys
from collections.abc import Mapping, Sequence

import numpy as np

from .display import Leaders
from .state import Step

try:
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter
except ImportError as error:
    raise ImportError("plots need matplotlib: install malocate with its [plot] extra") from error

# Past this many markets, a legend hides more than it shows.
_MOST_IN_LEGEND = 16


def plot_history(history: Sequence[Step], answers: Sequence[Leaders] = ()) -> Figure:
    """Error and bound against budget, beside where the samples went, below any answers."""
    figure = _figure(11, 8.5 if answers else 4)
    if answers:
        grid = figure.add_gridspec(2, 1)
        above, below = grid[0].subgridspec(1, len(answers)), grid[1].subgridspec(1, 2)
        for k, answer in enumerate(answers):
            _draw_leaders(figure.add_subplot(above[k]), answer)
        errors, spending = figure.add_subplot(below[0]), figure.add_subplot(below[1])
    else:
        errors, spending = figure.subplots(1, 2)
    draw_history(errors, spending, history)
    return figure


def plot_comparison(
    history: Sequence[Step], true_errors: Mapping[str, Mapping[str, float]]
) -> Figure:
    """One run's history, beside each strategy's true error by market."""
    figure = _figure(14, 4)
    errors, spending, outcome = figure.subplots(1, 3)
    draw_history(errors, spending, history)
    for (strategy, by_market), marker in zip(true_errors.items(), "osD^v", strict=False):
        outcome.plot(list(by_market.values()), marker, label=strategy)
        names = [_short(name) for name in by_market]
        outcome.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    outcome.set(title="True error at the end", ylabel="mean squared error", yscale="log")
    outcome.legend(frameon=False, fontsize="small")
    return figure


def draw_history(errors: Axes, spending: Axes, history: Sequence[Step]) -> None:
    by_market: dict[str, list[Step]] = {}
    for step in history:
        by_market.setdefault(step.market, []).append(step)
    palette = colormaps["tab10" if len(by_market) <= 10 else "tab20"]
    lines = []
    for k, steps in enumerate(by_market.values()):
        colour = palette(k % palette.N)
        budget, estimate, upper, samples = np.array(
            [(s.total_spent, s.estimate, s.upper, s.samples) for s in steps]
        ).T
        errors.plot(budget, _drawable(estimate), ".-", color=colour)
        errors.plot(budget, _drawable(upper), ":", marker="_", color=colour, linewidth=1)
        lines += spending.plot([0, *budget], [0, *samples], ".-", color=colour)

    errors.set(title="Estimated error, and its bound (dotted)", ylabel="mean squared error")
    if any(0 < step.upper < np.inf for step in history):
        errors.set_yscale("log")
    spending.set(title="Where the samples went", ylabel="samples")
    spending.yaxis.set_major_formatter(EngFormatter(sep=""))
    for axes in (errors, spending):
        axes.set_xlabel("budget spent")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if len(by_market) <= _MOST_IN_LEGEND:
        legend = spending.legend(lines, [""] * len(lines), frameon=False, fontsize="small")
        # Set afterwards, so that a name is never read as TeX or hidden for its underscore.
        for text, name in zip(legend.get_texts(), by_market, strict=True):
            text.set(text=_short(name), parse_math=False)


def _draw_leaders(axes: Axes, leaders: Leaders) -> None:
    (estimate, low, high), places = leaders.means, np.arange(len(leaders.labels))
    bounded = np.isfinite(high - low)
    axes.hlines(places[bounded], low[bounded], high[bounded])
    axes.plot(estimate, places, "o")
    axes.set_yticks(places, map(_short, leaders.labels), fontsize="small", parse_math=False)
    axes.set_title(leaders.title, fontsize="medium", parse_math=False, wrap=True)
    axes.set_xlabel("mean, with its 95% interval")
    axes.invert_yaxis()


def _short(name: str) -> str:
    return name if len(name) <= 20 else f"{name[:19]}…"


def _drawable(errors: np.ndarray) -> np.ndarray:
    return np.where((errors > 0) & np.isfinite(errors), errors, np.nan)


def _figure(width: float, height: float) -> Figure:
    """Users of pyplot get a figure that `show` knows; others need no window system."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    make = pyplot.figure if pyplot else Figure
    return make(figsize=(width, height), layout="constrained")
