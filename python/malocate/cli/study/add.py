"""What joins a study unasked: values with `add`, and rows with `add-rows`."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ... import Market, Observations
from ...data.features import Features
from ...data.labels import listed, places
from ...files import Lines, ReadOptions, read_lines
from ...files.labels import as_text
from ..arguments import Commands, add_reader_options, add_text_options, column_list
from ..matching import MarketsByName, destinations, line_labels, measurements
from ..output import ConflictError, counted, note
from .common import acknowledge, add_step, open_study, read_values


def register(commands: Commands) -> None:
    summary = "record values that were not asked for, such as historical data"
    parser = add_step(commands, "add", add_values, summary)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a long or a wide table")
    add("--to", metavar="MARKET", help="if the file has no market column")
    add("--again", action="store_true", help="these are new values, though equal to earlier ones")
    add_reader_options(parser)

    summary = "let rows join: respondents, models or varieties that arrive later"
    parser = add_step(commands, "add-rows", add_rows, summary)
    add, new = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    new(
        "file", type=Path, nargs="?", metavar="FILE", help="a line for each: its label and features"
    )
    new("--label", action="append", metavar="LABEL", help="a row without features; repeatable")
    add("--to", action="append", metavar="MARKET", help="only this market; repeatable")
    add("--market", metavar="COLUMN", help="says which market each row joins (default: all)")
    for option, meaning in {
        "--row": "the labels (default: the first column)",
        "--columns": "the only features",
        "--drop": "columns to leave out",
        "--positions": "the rows' times, doses or places",
    }.items():
        add(option, action="extend", type=column_list, metavar="COLUMNS", help=meaning)
    add_text_options(parser)


def add_values(args: argparse.Namespace) -> None:
    study = open_study(args)
    markets, earlier = MarketsByName(study.markets), study.supplied()
    table = read_values(args.file, ReadOptions.of(vars(args)), markets.values())
    data = {}
    for part, market in destinations(table, markets, args.to).items():
        values = data[market.name] = measurements(table, part, market)
        if not args.again and _was_added(values, earlier[market.name], market.symmetric):
            raise ConflictError(
                f"{args.file}: market {market.name!r} already has exactly these values; "
                "pass --again if they are new measurements"
            )
    study.add_all(data)
    counts = {name: len(observations) for name, observations in data.items()}
    acknowledge(args, f"added {counted(sum(counts.values()), 'value')}", added=counts)


def _was_added(data: Observations, earlier: list[Observations], symmetric: bool) -> bool:
    """Running the command twice, say after a crash, must not count the values twice."""

    def entries(data: Observations) -> np.ndarray:
        ends = np.sort([data.rows, data.cols], axis=0) if symmetric else (data.rows, data.cols)
        return np.unique(np.column_stack([*ends, data.values]), axis=0)

    new = entries(data)
    return any(np.array_equal(entries(old), new) for old in earlier)


def add_rows(args: argparse.Namespace) -> None:
    study = open_study(args)
    additions = list(_additions(args, MarketsByName(study.markets)))
    for market, rows in additions:  # so that a fault in the last market leaves the first alone
        market.with_rows(*rows)
    for market, rows in additions:
        study.add_rows(market.name, *rows)
    counts = {market.name: len(rows[0]) for market, rows in additions}
    if not counts:
        raise ConflictError("the study already has all these rows")
    message = f"added {counted(sum(counts.values()), 'row')} to {listed(list(counts))}"
    acknowledge(args, message, added=counts)


type _Rows = tuple[list[str], Features | None, Features | None]


def _additions(args: argparse.Namespace, known: MarketsByName) -> Iterator[tuple[Market, _Rows]]:
    """Each market's new rows. Those that it has are passed over, so that a list may grow."""
    chosen = dict.fromkeys([known[name] for name in args.to or known])
    described: list[tuple[Market, list[str], Lines | None, Lines | None]] = []
    if args.label:
        described = [(market, list(map(as_text, args.label)), None, None) for market in chosen]
    else:
        options = ReadOptions.of(vars(args))
        where = tuple(args.positions or ())
        parts = read_lines(args.file, replace(options, drop=options.drop + where))
        located = read_lines(args.file, replace(options, columns=where)) if where else {}
        located = {name: lines.as_positions() for name, lines in located.items()}
        note(next(iter(parts.values())).summary)
        for name, lines in parts.items():
            markets = {known[name]} & chosen.keys() if lines.market_name else chosen
            described += [(market, lines.labels, lines, located.get(name)) for market in markets]

    for market, labels, *tables in described:
        new = np.flatnonzero(places(labels, line_labels(market, 0)) < 0)
        if len(new) < len(labels):
            note(f"market {market.name!r} already has {len(labels) - len(new):,} of these rows")
        if len(new):
            features, positions = (x.features.take(new) if x else None for x in tables)
            yield market, ([labels[k] for k in new], features, positions)
