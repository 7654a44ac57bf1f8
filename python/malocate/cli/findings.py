"""Means and rankings as tables, and the options that ask for them."""

import argparse
import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .. import Completion, Market, MarketResult, Observations
from .._types import Floats
from ..files.columns import Column, Text, constant, stacked
from ..files.lines import feature_columns
from ..files.matrices import rounded
from ..files.writing import write_columns
from ..simulation.plain import answers_of, plain_means
from .matching import line_labels
from .output import print_json, print_table

type Finding = dict[str, Column]

#: Of the intervals for means, unless the user asks for another.
CONFIDENCE = 0.95
# More features than this are markers or embeddings, which nobody wants beside each table.
_MOST_KEPT = 200
_MOST_DECIMALS = 9


def add_finding_options(forms: argparse._MutuallyExclusiveGroup) -> None:
    """`args.side` is 0 for the means of rows, and 1 for those of columns."""
    for side, (option, line) in enumerate([("--row-means", "row"), ("--col-means", "column")]):
        meaning = f"each {line}'s mean with an interval instead"
        forms.add_argument(option, dest="side", action="store_const", const=side, help=meaning)
    forms.add_argument(
        "--impute",
        type=int,
        metavar="N",
        help="N plausible whole tables instead, to analyse one by one and pool",
    )


def means_of(
    fit: Completion | MarketResult, market: Market, data: Observations, side: int, confidence: float
) -> Finding:
    means = (fit.row_means, fit.col_means)[side](confidence)
    numbers = {name: getattr(means, name) for name in ("estimate", "low", "high")}
    return _finding(market, data, side, numbers, {}, np.arange(market.shape[side]))


def ranking_of(outcome: MarketResult, top: int | None, confidence: float) -> Finding:
    """The rows, best first."""
    ranking = outcome.ranking(top, confidence)
    numbers = {name: getattr(ranking, name) for name in ("estimate", "low", "high")}
    ranks = {name: getattr(ranking, name) for name in ("rank", "best_rank", "worst_rank")}
    ranks[f"chance_top_{ranking.top}"] = ranking.chance
    return _finding(outcome.market, outcome.observations, 0, numbers, ranks, ranking.order)


def typical_margin(low: Floats, high: Floats) -> float:
    """Half the median width of the bounded intervals that have one; 0 if all means are exact."""
    widths = high - low
    if (is_open := (widths > 0) & (widths < math.inf)).any():
        return float(np.median(widths[is_open])) / 2
    return 0.0 if (widths == 0).any() else math.nan


def decimals_for(margin: float) -> int | None:
    """Those that show two digits of a margin; None where fixed decimals would not do."""
    decimals = 1 - math.floor(math.log10(margin)) if 0 < margin < math.inf else None
    return max(decimals, 0) if decimals is not None and abs(decimals) <= _MOST_DECIMALS else None


def kept_features(market: Market) -> dict[str, Column]:
    """The rows' features, which go beside an imputed table unless they are as many as markers."""
    features = market.axes[0].features
    return feature_columns(features) if features and len(features.names) <= _MOST_KEPT else {}


def deliver(findings: Sequence[Finding], args: argparse.Namespace) -> None:
    """Writes the tables to the output, or prints them if there is none."""
    table = stacked(findings)
    if args.output:
        names, columns = list(table), list(table.values())
        write_columns(args.output, names, columns, plain_labels=args.plain_labels)
    elif args.json:
        print_json({"lines": list(records_of(table))})
    else:
        print_table([_to_its_margin(record) for record in records_of(table)])


def records_of(table: Mapping[str, Column]) -> Iterator[dict[str, Any]]:
    cells = (
        [column.labels[code] for code in column.codes]
        if isinstance(column, Text)
        else column.tolist()
        for column in table.values()
    )
    return (dict(zip(table, line, strict=True)) for line in zip(*cells, strict=True))


def _to_its_margin(record: dict[str, Any]) -> dict[str, Any]:
    """Three digits would not tell day 181.2 from day 181.4."""
    decimals = decimals_for((record["high"] - record["low"]) / 2)
    style = ".6g" if decimals is None else f"z.{decimals}f"
    means = (key for key in ("estimate", "low", "high", "plain_mean") if math.isfinite(record[key]))
    return record | {key: Decimal(format(record[key], style)) for key in means}


def _finding(
    market: Market,
    data: Observations,
    side: int,
    means: Mapping[str, np.ndarray],
    others: Mapping[str, np.ndarray],
    order: np.ndarray,
) -> Finding:
    def shown(numbers: np.ndarray) -> np.ndarray:
        finite = np.isfinite(numbers)
        short = np.full(len(numbers), np.nan)
        if finite.any():
            short[finite] = rounded(numbers[finite])
        return short[order]

    data = answers_of(market, data)
    counts = np.bincount((data.rows, data.cols)[side], minlength=market.shape[side])
    return {
        "market": constant(market.name, len(order)),
        ("row", "col")[side]: Text(line_labels(market, side), order),
        **{name: shown(numbers) for name, numbers in means.items()},
        **{name: numbers[order] for name, numbers in others.items()},
        "answers": counts[order],
        "plain_mean": shown(plain_means(data, side)),
    }
