"""Handing out requests and taking them back: `ask`, `pending`, `close` and `cancel`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...allocation import Market
from ...allocation.state import Record
from ...files.matrices import Cells, write_long
from ...files.writing import TABLE_FORMATS
from ...study import Study
from ..arguments import Commands, add_output_options, check_output
from ..output import ConflictError, Exit, counted, note, print_json, print_table
from .common import acknowledge, add_step, axis_labels, open_study, requests_by_id

_Entry = tuple[Market, Record]


def register(commands: Commands) -> None:
    summary = "plan a wave, and write its cells with an empty value column"
    asking = add_step(commands, "ask", ask, summary, computes=True)
    asking.add_argument("-n", type=int, required=True, metavar="CELLS", help="the most to ask for")
    add_output_options(asking, "the sheet to fill in: .csv, .tsv, .xlsx or .parquet")
    listing = add_step(commands, "pending", pending, "list the requests that await answers")
    add_output_options(listing, "write their unanswered cells, as ask does", required=False)
    for parser in (asking, listing):
        parser.add_argument("--force", action="store_true", help="overwrite OUT if it exists")
    for parser in (
        add_step(commands, "close", close, "stop waiting for the rest of some requests"),
        add_step(commands, "cancel", cancel, "refund requests that were never sent out"),
    ):
        parser.add_argument("requests", type=int, nargs="*", metavar="REQUEST")
        parser.add_argument("--all", action="store_true", help="every pending request that can be")


def ask(args: argparse.Namespace) -> Exit:
    _check_sheet(args.output, args)
    study = open_study(args)
    issued = [request.id for request in study.ask(args.n, progress=args.progress)]
    state = study.snapshot()
    known = requests_by_id(state)
    try:
        code = _hand_out([known[number] for number in issued], args)
    except OSError, ValueError:
        note("the wave is stored; 'malocate study pending -o' writes it again")
        raise
    left = f"{state.budget - state.spent:,.10g} of the budget is left"
    note(left if issued else f"nothing more to ask; {left}")
    return code


def pending(args: argparse.Namespace) -> Exit:
    if args.output:
        _check_sheet(args.output, args)
    entries = _open_requests(open_study(args))
    if not entries:
        note("no request is pending")
    return _hand_out(entries, args)


def close(args: argparse.Namespace) -> None:
    study = open_study(args)
    numbers = _chosen(args, _open_requests(study))
    study.close_request(*numbers)
    acknowledge(args, f"closed {counted(len(numbers), 'request')}", closed=numbers)


def cancel(args: argparse.Namespace) -> None:
    study = open_study(args)
    numbers = _chosen(args, [entry for entry in _open_requests(study) if not entry[1].returned])
    study.cancel(*numbers)
    message = f"cancelled {counted(len(numbers), 'request')}; {study.spent:,.10g} is now spent"
    acknowledge(args, message, cancelled=numbers, spent=study.spent)


def _chosen(args: argparse.Namespace, eligible: Sequence[_Entry]) -> list[int]:
    if args.all == bool(args.requests):
        raise ValueError("give either the numbers of requests or --all")
    return args.requests or [record.id for _, record in eligible]


def _open_requests(study: Study) -> list[_Entry]:
    known = requests_by_id(study.snapshot())
    return [known[number] for number in sorted(known) if known[number][1].status == "open"]


def _check_sheet(path: Path, args: argparse.Namespace) -> None:
    check_output(path, TABLE_FORMATS, inputs=[args.study])
    if path.exists() and not args.force:
        raise ConflictError(f"{path} exists and may hold answers; choose another name, or --force")


def _hand_out(entries: Sequence[_Entry], args: argparse.Namespace) -> Exit:
    if entries and args.output:
        _write_sheet(entries, args)
    records = [
        {"request": r.id, "market": m.name, "cells": len(r.rows), "answered": r.answers}
        for m, r in entries
    ]
    if args.json:
        print_json({"requests": records})
    else:
        print_table(records)
    return Exit.OK if entries else Exit.NOTHING_LEFT


def _write_sheet(entries: Sequence[_Entry], args: argparse.Namespace) -> None:
    labels = {market: axis_labels(market) for market in {market for market, _ in entries}}
    parts = []
    for market, record in entries:
        at = np.flatnonzero(np.isnan(record.values))
        numbers = {
            "request": np.full(len(at), record.id),
            "item": at + 1,
            "value": record.values[at],
        }
        parts.append(
            (market.name, Cells(record.rows[at], record.cols[at], *labels[market], numbers))
        )
    write_long(args.output, parts, leading=("request", "item"), plain_labels=args.plain_labels)
