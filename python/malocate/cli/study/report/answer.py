"""The report's first section, which answers the question that the study was set."""

import math
from collections.abc import Sequence

import numpy as np

from .... import MarketResult, Result
from ...findings import CONFIDENCE, means_of, ranking_of, records_of, typical_margin
from ...output import counted
from .markup import (
    SHOWN_LINES,
    Html,
    Label,
    Scale,
    figure,
    folded,
    html,
    joined,
    lead,
    remark,
    section,
    table,
)
from .means import Line, charted, listed, with_interval

# The page has tables of means for this many markets, with this many lines each. Export has all.
_MOST_MARKETS, _MOST_LINES = 12, 300
_NEIGHBOURS = 3
_KEY = (
    f"A dot is an estimate, and its line the {CONFIDENCE:.0%} interval. The orange stroke is the "
    "plain mean of the answers."
)
_RANKS = (
    " 'Could be' gives the ranks that are still open. A row that could be 3 to 7 is really behind "
    "two others, and really ahead of all but six."
)


def answer(result: Result, subjects: dict[str, set[str]]) -> Html:
    """`subjects` holds, by market, the labels of the rows to show first."""
    outcomes = [outcome for outcome in result.values() if len(outcome.observations)]
    if not outcomes:
        return section("No answer yet", lead("Tell the study its first answers, and ask again."))
    outcomes.sort(key=lambda outcome: not outcome.market.askable)
    if result.goal == "cells":
        return _errors([outcome for outcome in outcomes if outcome.market.askable] or outcomes)
    if result.goal == "col_means":
        return _col_means(outcomes)
    return _rankings(outcomes, result.top, subjects)


def _errors(outcomes: Sequence[MarketResult]) -> Html:
    def share(error: float, outcome: MarketResult) -> float:
        return error / outcome.variance if outcome.variance else math.nan

    shares = [(share(x.error.estimate, x), share(x.error.upper, x), x) for x in outcomes]
    shares.sort(key=lambda found: -found[0] if math.isfinite(found[0]) else math.inf)
    known = [found for found in shares if math.isfinite(found[0])]
    title = "How much is still unknown"
    if not known:
        return section(title, lead("There are too few answers yet to measure the error."))
    worst = known[0]
    verdict = f"The error is {_percent(worst[0])} of the variance in {worst[2].market.name}"
    if len(known) > 1:
        median = float(np.median([found[0] for found in known]))
        verdict += f", the most of {len(known):,} markets. The median is {_percent(median)}"
    ends = [number for found in known for number in found[:2] if math.isfinite(number)]
    scale = Scale(0, min(max(ends), max(1, worst[0])), ".1%" if max(ends) < 0.1 else ".0%")
    records = [
        {
            "market": Label(x.market.name + " *" * x.error.includes_noise),
            "error": _percent(error),
            "bound": _percent(upper),
            scale.heading(): scale.bar(error, error, upper),
            "typical miss": math.sqrt(x.error.estimate),
            "answers": x.samples,
        }
        for error, upper, x in shares
    ]
    key = (
        "Each market's mean squared error is shown as a share of the variance of its values: 0% is "
        "exact, and 100% no better than their mean. The line reaches to the 95% upper bound. The "
        "typical miss is the error's square root, in the market's own unit."
    )
    noise = " * The error includes the noise." * any(x.error.includes_noise for x in outcomes)
    return section(title, lead(verdict + "."), table(records), remark(key + noise))


def _col_means(outcomes: Sequence[MarketResult]) -> Html:
    shown = outcomes[:_MOST_MARKETS]
    found = [means_of(x, x.market, x.observations, 1, CONFIDENCE) for x in shown]
    tables = [list(records_of(finding)) for finding in found]
    everything = [line for lines in tables for line in lines]
    ranges = {outcome.market.value_range for outcome in shown}
    if len(shown) > 1 and len(ranges) == 1 and None not in ranges:
        # The markets have one unit, so each column's means are shown together, for comparison.
        order = {label: k for k, label in enumerate(dict.fromkeys(x["col"] for x in everything))}
        everything.sort(key=lambda line: order[line["col"]])
        reach = typical_margin(*np.array([[x[end] for x in everything] for end in ("low", "high")]))
        verdict = lead(
            f"A column's mean in one market is typically known to ± {figure(reach, '.2g')}."
        )
        lines = charted(everything[: _MOST_LINES * len(shown)], ("col", "market"))
        parts = [verdict, table(lines, shown=SHOWN_LINES - SHOWN_LINES % len(shown))]
    else:
        parts = [
            html(t"<h3>{x.market.name}</h3>{table(charted(lines[:_MOST_LINES], ('col',)))}")
            for x, lines in zip(shown, tables, strict=True)
        ]
    cut = len(outcomes) > len(shown) or any(len(lines) > _MOST_LINES for lines in tables)
    return section("The mean of each column", *parts, remark(_KEY + _rest(cut, "--col-means")))


def _rankings(
    outcomes: Sequence[MarketResult], top: int | None, subjects: dict[str, set[str]]
) -> Html:
    tables = [list(records_of(ranking_of(outcome, top, CONFIDENCE))) for outcome in outcomes]
    parts = []
    if few := [x for lines in tables for x in lines if x["row"] in subjects[x["market"]]]:
        parts += [lead(_standing(few[0], tables)), table(listed(few, ("row", "market")))]
    elif len(tables) > _MOST_MARKETS:
        leaders = listed([lines[0] for lines in tables], ("market", "row"))
        parts += [lead(f"These rows lead the {len(tables):,} markets."), table(leaders)]
    for lines in tables[:_MOST_MARKETS]:
        name, is_first = lines[0]["market"], not parts
        verdict = lead(_leader(lines, top)) if is_first else html(t"<p>{_leader(lines, top)}</p>")
        height = max(SHOWN_LINES if is_first else SHOWN_LINES // 2, top or 0)
        shown = _ranking(lines, subjects[name], height)
        parts.append(html(t"<h3>{name}</h3>{verdict}{shown}"))
    cut = len(tables) > _MOST_MARKETS or any(len(lines) > _MOST_LINES for lines in tables)
    title = f"The best {counted(top, 'row')}" if top else "The rows, ranked by their means"
    return section(title, *parts, remark(_KEY + _RANKS + _rest(cut, "--ranking")))


def _ranking(lines: Sequence[Line], marked: set[str], height: int) -> Html:
    """The first lines, or else the marked ones among their neighbours; the rest is folded."""
    places = [place for place, line in enumerate(lines) if line["row"] in marked]
    near = {
        k for place in (0, *places) for k in range(place - _NEIGHBOURS, place + _NEIGHBOURS + 1)
    }
    kept = {k: line for k, line in enumerate(lines) if k < _MOST_LINES or k in near}
    records = charted(list(kept.values()), ("rank", "row"), marked)
    if not places or len(kept) <= height:
        return table(records, height)
    shown = [record for k, record in zip(kept, records, strict=True) if k in near]
    return joined([table(shown, len(shown)), folded(records)])


def _leader(lines: Sequence[Line], top: int | None) -> str:
    first, rivals = lines[0], sum(line["best_rank"] == 1 for line in lines[1:])
    text = f"{first['row']} leads, with a mean of {with_interval(first)}"
    text += f"; {counted(rivals, 'other')} could be first." if rivals else ", and its lead is real."
    if top and top > 1:
        expected = sum(line[f"chance_top_{top}"] for line in lines[:top])
        text += f" Of the first {top}, about {expected:.0f} should be among the true best."
    return text


def _standing(line: Line, tables: Sequence[Sequence[Line]]) -> str:
    size = next(len(lines) for lines in tables if lines[0]["market"] == line["market"])
    return (
        f"In {line['market']}, {line['row']} has a mean of {with_interval(line)}, "
        f"and ranks {line['rank']:,} of {size:,}."
    )


def _percent(share: float) -> str:
    if 0 < share < 1e-4:
        return "under 0.01%"
    return f"{100 * share:.2g}%" if share < 0.1 else figure(share, ",.0%")


def _rest(is_cut: bool, option: str) -> str:
    return f" Only a part is shown here; 'malocate study export {option}' gives all." * is_cut
