"""Handing out requests and taking them back: `ask`, `pending`, `close` and `cancel`."""

import argparse
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from ... import Study
from ...files.columns import Column, Text, constant, stacked, taken
from ...files.matrices import Cells, write_long
from ...files.writing import TABLE_FORMATS, write_columns
from ...study import RequestStatus
from ..arguments import Commands, add_output_options, check_output
from ..matching import axis_labels
from ..output import ConflictError, Exit, counted, note, print_json, print_table
from .common import acknowledge, add_step, open_study


def register(commands: Commands) -> None:
    summary = "plan a wave, and write its cells with an empty value column"
    asking = add_step(commands, "ask", ask, summary, computes=True)
    asking.add_argument("-n", type=int, required=True, metavar="CELLS", help="the most to ask for")
    add_output_options(asking, "the sheet to fill in: .csv, .tsv, .xlsx or .parquet")
    listing = add_step(commands, "pending", pending, "list the requests that await answers")
    add_output_options(listing, "write their unanswered cells, as ask does", required=False)
    for parser in (asking, listing):
        parser.add_argument("--force", action="store_true", help="overwrite OUT if it exists")
        parser.add_argument(
            "--forms", action="store_true", help="write a line per row, with the columns to ask it"
        )
    for parser in (
        add_step(commands, "close", close, "stop waiting for the rest of some requests"),
        add_step(commands, "cancel", cancel, "refund requests that were never sent out"),
    ):
        parser.add_argument("requests", type=int, nargs="*", metavar="REQUEST")
        parser.add_argument("--all", action="store_true", help="every pending request that can be")


def ask(args: argparse.Namespace) -> Exit:
    _check_sheet(args.output, args)
    study = open_study(args)
    issued = {request.id for request in study.ask(args.n, progress=args.progress)}
    try:
        code = _hand_out(study, [x for x in study.requests() if x.id in issued], args)
    except OSError, ValueError:
        note("the wave is stored; 'malocate study pending -o' writes it again")
        raise
    left = f"{study.budget - study.spent:,.10g} of the budget is left"
    if unspendable := study.unspendable:
        left += f", of which the present rows and limits leave no room for {unspendable:,.10g}"
    note(left if issued else f"nothing more to ask; {left}")
    return code


def pending(args: argparse.Namespace) -> Exit:
    if args.output:
        _check_sheet(args.output, args)
    study = open_study(args)
    if not (requests := _open_requests(study)):
        note("no request is pending")
    return _hand_out(study, requests, args)


def close(args: argparse.Namespace) -> None:
    study = open_study(args)
    numbers = _chosen(args, _open_requests(study))
    study.close_request(*numbers)
    acknowledge(args, f"closed {counted(len(numbers), 'request')}", closed=numbers)


def cancel(args: argparse.Namespace) -> None:
    study = open_study(args)
    numbers = _chosen(args, [request for request in _open_requests(study) if not request.returned])
    study.cancel(*numbers)
    message = f"cancelled {counted(len(numbers), 'request')}; {study.spent:,.10g} is now spent"
    acknowledge(args, message, cancelled=numbers, spent=study.spent)


def _chosen(args: argparse.Namespace, eligible: Sequence[RequestStatus]) -> list[int]:
    if args.all == bool(args.requests):
        raise ValueError("give either the numbers of requests or --all")
    return args.requests or [request.id for request in eligible]


def _open_requests(study: Study) -> list[RequestStatus]:
    return [request for request in study.requests() if request.status == "open"]


def _check_sheet(path: Path, args: argparse.Namespace) -> None:
    check_output(path, TABLE_FORMATS, inputs=[args.study])
    if path.exists() and not args.force:
        raise ConflictError(f"{path} exists and may hold answers; choose another name, or --force")


def _hand_out(study: Study, requests: Sequence[RequestStatus], args: argparse.Namespace) -> Exit:
    if requests and args.output:
        markets = study.markets
        labels = cache(lambda name: axis_labels(markets[name]))
        parts = [(x.market, _unanswered(x, *labels(x.market))) for x in requests]
        if args.forms:
            _write_forms(args.output, parts, plain_labels=args.plain_labels)
        else:
            leading = "request", "item"
            write_long(args.output, parts, leading=leading, plain_labels=args.plain_labels)
    records = [
        {
            "request": x.id,
            "market": x.market,
            "cells": len(x),
            "answered": np.count_nonzero(~np.isnan(x.values)),
        }
        for x in requests
    ]
    if args.json:
        print_json({"requests": records})
    else:
        print_table(records)
    return Exit.OK if requests else Exit.NOTHING_LEFT


def _unanswered(request: RequestStatus, row_labels: list[str], col_labels: list[str]) -> Cells:
    at = np.flatnonzero(np.isnan(request.values))
    numbers = {"request": np.full(len(at), request.id), "item": at + 1, "value": request.values[at]}
    return Cells(request.rows[at], request.cols[at], row_labels, col_labels, numbers)


def _write_forms(path: Path, parts: Sequence[tuple[str, Cells]], *, plain_labels: bool) -> None:
    """A line for each row of each request, with its columns in the market's order."""
    tables: list[dict[str, Column]] = []
    for name, cells in parts:
        order = np.lexsort((cells.cols, cells.rows))
        rows, firsts, counts = np.unique(cells.rows[order], return_index=True, return_counts=True)
        asked = Text(cells.col_labels, cells.cols[order])
        table: dict[str, Column] = {
            "market": constant(name, len(rows)),
            "row": Text(cells.row_labels, rows),
        }
        for k in range(counts.max(initial=0)):
            table[f"ask_{k + 1}"] = taken(asked, np.where(k < counts, firsts + k, -1))
        tables.append(table)
    forms = stacked(tables, [len(table["row"]) for table in tables])
    write_columns(path, list(forms), list(forms.values()), plain_labels=plain_labels)
