"""How a Result describes itself, in a terminal and in a notebook."""

import html
import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._types import Floats
from ..model.means import Means

if TYPE_CHECKING:
    from .result import MarketResult, Result

_MARKETS_LISTED, _MARKETS_ANSWERED = 20, 3
# So many lines are shown at the least, and so many at the most, however large `top` is.
_FEWEST_LINES, _MOST_LINES = 10, 30


class Leaders(NamedTuple):
    """The lines of one market that have the highest means, best first."""

    title: str
    labels: list[str]
    means: Means
    #: Of being among the best, if that is the goal.
    chances: Floats | None


def leaders(result: Result) -> list[Leaders]:
    """The answer to the goal, in the first few markets that were asked."""
    asked = (x for x in result.values() if x.market.askable and len(x.observations))
    shown = 0 if result.goal == "cells" else _MARKETS_ANSWERED
    return [_leaders_of(outcome, result) for outcome in islice(asked, shown)]


def _leaders_of(outcome: MarketResult, result: Result) -> Leaders:
    market, of_columns = outcome.market, result.goal == "col_means"
    means = outcome.col_means() if of_columns else outcome.row_means()
    size = np.count_nonzero(~np.isnan(means.estimate))
    count = min(max(result.top or 0, _FEWEST_LINES), _MOST_LINES, size)
    lines = np.argsort(-means.estimate, kind="stable")[:count]
    labels = market.col_labels if of_columns else market.row_labels
    return Leaders(
        f"{market.name}: the highest {count} of {size:,} {'column' if of_columns else 'row'} means",
        [str(labels[line] if labels else line) for line in lines],
        Means(*(x[lines] for x in means)),
        outcome.ranking().chance[lines] if result.top else None,
    )


def as_text(result: Result) -> str:
    listed = islice(result.items(), _MARKETS_LISTED)
    lines = [f"{name}: {x.samples:,} samples, {x.error}" for name, x in listed]
    return "\n  ".join([f"Result: {_spending(result)}", *lines, *_unlisted(result)])


def as_html(result: Result) -> str:
    parts = [f"<p><b>Result</b>: {_spending(result)}.</p>"]
    for title, labels, means, chances in leaders(result):
        headings = ["", "mean", "95% interval"]
        columns = [
            labels,
            [f"{x:.4g}" for x in means.estimate],
            [f"{low:.4g} to {high:.4g}" for low, high in zip(means.low, means.high, strict=True)],
        ]
        if chances is not None:
            headings.append(f"chance of being among the best {result.top}")
            columns.append([f"{x:.0%}" for x in chances])
        parts.append(_table(title, headings, zip(*columns, strict=True)))
    headings = ["market", "shape", "samples", "estimate", "share of variance", "upper bound", ""]
    rows = map(_market_row, islice(result.values(), _MARKETS_LISTED))
    parts.append(_table("The mean squared error of each completion", headings, rows))
    return "".join(parts + [f"<p>{line}</p>" for line in _unlisted(result)])


def _spending(result: Result) -> str:
    spent = f"{result.spent:,.10g} of {result.budget:,.10g} spent"
    left = f"; the markets have no room for the other {result.unspendable:,.10g}"
    return spent + left * bool(result.unspendable)


def _unlisted(result: Result) -> list[str]:
    return [f"… {len(result) - _MARKETS_LISTED:,} more"] * (len(result) > _MARKETS_LISTED)


def _market_row(outcome: MarketResult) -> list[str]:
    error, (rows, cols) = outcome.error, outcome.market.shape
    estimate, notes = error.shown_estimate, []
    share = error.estimate / outcome.variance if outcome.variance else math.nan
    if math.isfinite(error.estimate):
        notes += ["noise included"] * error.includes_noise
        notes += ["on cells like those observed"] * (error.scope == "observed")
    return [
        outcome.market.name,
        f"{rows:,}×{cols:,}",
        f"{outcome.samples:,}",
        estimate if isinstance(estimate, str) else _figure(estimate),
        f"{100 * share:.3g}%" if math.isfinite(share) and not isinstance(estimate, str) else "",
        _figure(error.upper),
        ", ".join(notes),
    ]


def _figure(value: float) -> str:
    return f"{value:.3g}" if math.isfinite(value) else "unknown"


def _table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def cells(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    lines = [cells("th", headings), *(cells("th", x[:1]) + cells("td", x[1:]) for x in rows)]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    # The classes keep a notebook from reading dollar signs in labels as mathematics.
    opening = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<caption>{html.escape(caption)}</caption>{body}</table>"
