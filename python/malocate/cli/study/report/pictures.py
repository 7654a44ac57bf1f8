"""The report's figures: each market's estimates and doubt, and the study's progress."""

import base64
import io
import math
import warnings
from typing import Any

import numpy as np

from .... import MarketResult, Result
from ...._types import Floats, Indices
from ....data.labels import places
from ...matching import axis_labels
from .markup import Html, html, remark, section

_MOST_PICTURES = 8
# A picture has at most this many rows and columns, and names at most this many of them.
_MOST_LINES, _MOST_NAMED = 200, (64, 30)
_LONGEST_LABEL = 22
# Past this many markets, their curves hide each other.
_MOST_CURVES = 16


def pictures(result: Result, subjects: dict[str, set[str]]) -> Html:
    outcomes = [outcome for outcome in result.values() if len(outcome.observations)]
    if not outcomes:
        return Html()
    if result.goal == "cells":
        outcomes.sort(key=lambda x: -x.error.estimate / (x.variance or np.inf))
    outcomes.sort(key=lambda outcome: not outcome.market.askable)
    key = (
        "The second picture takes away each column's mean, so that the rows can be compared. Doubt "
        "is the model's standard error of a cell's estimate."
    )
    if len(outcomes) > _MOST_PICTURES:
        order = ", the least known first" * (result.goal == "cells")
        key += f" {_MOST_PICTURES} of {len(outcomes):,} markets are shown{order}."
    shown = (_picture(x, result.goal, subjects[x.market.name]) for x in outcomes[:_MOST_PICTURES])
    return section("Estimates and doubt", remark(key), *shown)


def progress(result: Result) -> Html:
    """Only where the cells' error, which the curves show, is what the study was for."""
    fits = len({step.total_spent for step in result.history})
    if result.goal != "cells" or len(result) > _MOST_CURVES or fits < 2:
        return Html()
    return section("Progress", _image(result.plot(), "Error and samples against the budget spent"))


def _picture(outcome: MarketResult, goal: str, subjects: set[str]) -> Html:
    """The rows labelled `subjects` are drawn and named, among fewer others."""
    from matplotlib.figure import Figure

    market, fit = outcome.market, outcome.completion
    is_ranked = goal in {"row_means", "best_rows"}
    order = outcome.ranking().order if is_ranked else np.arange(market.shape[0])
    row_labels, col_labels = axis_labels(market)
    rows, cols = _thinned(order, _MOST_LINES), _thinned(np.arange(market.shape[1]), _MOST_LINES)
    if subjects:
        others = _thinned(order, _MOST_NAMED[0] // 2)
        rows = order[np.isin(order, [*others, *places(list(subjects), row_labels)])]
        row_labels = [f"▶ {label}" if label in subjects else label for label in row_labels]
    estimates = fit.predict(rows[:, None], cols)
    exists = True if market.measurable is None else market.measurable[np.ix_(rows, cols)]

    def shown(values: Floats) -> np.ma.MaskedArray[Any, Any]:
        return np.ma.masked_invalid(np.where(exists, values, np.nan))

    panels = {
        "Estimate": (shown(estimates), "viridis"),
        "Above or below the column's mean": (
            shown(estimates) - shown(estimates).mean(axis=0),
            "RdBu_r",
        ),
    }
    if fit.posterior is not None:
        _, doubt, noise = fit.moments(rows[:, None], cols)
        # Where asking again gives the same answer, the noise is part of the truth.
        if (variances := doubt if market.repeatable else doubt + noise).any():
            panels["Doubt"] = shown(np.sqrt(variances)), "Purples"

    named = _MOST_NAMED if market.row_labels or market.col_labels else (8, 8)
    height = max(3.4, 1.2 + 0.125 * math.ceil(len(rows) / math.ceil(len(rows) / named[0])))
    figure = Figure(figsize=(11, height), layout="constrained")
    (frames,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for frame, (title, (values, colours)) in zip(frames, panels.items(), strict=True):
        numbers = values.compressed()
        numbers = numbers[numbers > 0] if title == "Doubt" else numbers  # known cells have none
        low, high = np.quantile(numbers if len(numbers) else [0], [0.01, 0.99])
        if colours == "RdBu_r":
            low, high = -max(-low, high), max(-low, high)
        limits: dict[str, Any] = {"vmin": 0 if title == "Doubt" else low, "vmax": high}
        image = frame.imshow(values, colours, aspect="auto", interpolation="none", **limits)
        figure.colorbar(image, ax=frame, pad=0.02).ax.tick_params(labelsize=8)
        frame.set_title(title, fontsize=10)
        frame.set_xticks(*_ticks(cols, col_labels, named[1]), rotation=90, size=8, parse_math=False)
    frames[0].set_yticks(*_ticks(rows, row_labels, named[0]), size=8, parse_math=False)

    caption = (
        f"{market.shape[0]:,} rows{', best first,' * is_ranked} and {market.shape[1]:,} columns"
    )
    if (len(rows), len(cols)) != market.shape:
        caption += f"; an even sample of {len(rows):,}×{len(cols):,} is drawn"
    image = _image(figure, f"The estimates of {market.name}, and the doubt about them")
    return html(t"<figure><figcaption><b>{market.name}</b> {caption}</figcaption>{image}</figure>")


def _thinned(lines: Indices, most: int) -> Indices:
    return lines[:: -(-len(lines) // most)]


def _ticks(lines: Indices, labels: list[str], most: int) -> tuple[range, list[str]]:
    ticks = range(0, len(lines), -(-len(lines) // most))
    # SVG has no way to write a control character.
    texts = ("".join(filter(str.isprintable, labels[lines[tick]])) for tick in ticks)
    return ticks, [x if len(x) <= _LONGEST_LABEL else f"{x[: _LONGEST_LABEL - 1]}…" for x in texts]


def _image(figure: Any, description: str) -> Html:
    import matplotlib

    drawing = io.BytesIO()
    # The browser sets the text, in fonts that have the glyphs which matplotlib's own may lack.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    content = base64.b64encode(drawing.getvalue()).decode()
    return html(t'<img alt="{description}" src="data:image/svg+xml;base64,{content}">')
