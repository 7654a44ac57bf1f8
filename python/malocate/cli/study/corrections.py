"""Finding and mending mistyped answers: `suspects` and `correct`."""

import argparse
import math
from functools import cache
from typing import Any

from ... import Study
from ...files.numerals import Kind, kind, plain_number
from ..arguments import Commands
from ..matching import axis_labels
from ..output import counted, format_value, note, print_json, print_table
from .common import acknowledge, add_step, open_study

type Record = dict[str, Any]

# `tell` and `status` name this many, and leave the rest to `suspects`.
_MOST_NAMED = 5


def register(commands: Commands) -> None:
    add_step(commands, "suspects", suspects, "list answers that look mistyped, worst first")
    parser = add_step(commands, "correct", correct, "replace or withdraw one answer")
    parser.add_argument("request", type=int, metavar="REQUEST", help="as in the sheet")
    parser.add_argument("item", type=int, metavar="ITEM", help="as in the sheet")
    parser.add_argument(
        "value", metavar="VALUE", help="the right one, or NA to withdraw the answer"
    )


def suspects(args: argparse.Namespace) -> None:
    study = open_study(args)
    found, mended = suspect_records(study), correction_records(study)
    if args.json:
        print_json({"suspects": found, "corrections": mended})
        return
    print_table(in_full(found, "value"))
    if not found:
        note("no answer looks mistyped")
    if mended:
        print("\nCorrected so far:")
        print_table(in_full(mended, "old", "new"))


def correct(args: argparse.Namespace) -> None:
    value = plain_number(args.value)
    if math.isnan(value) and kind(args.value) != Kind.MISSING:
        raise ValueError(f"{args.value!r} is neither a number with a decimal point nor NA")
    study = open_study(args)
    request = next((x for x in study.requests() if x.id == args.request), None)
    if request is None:
        raise ValueError(f"there is no request {args.request}")
    if not 1 <= args.item <= len(request):
        raise ValueError(f"request {request.id} has items 1 to {len(request):,}, not {args.item}")
    item, old = args.item - 1, float(request.values[args.item - 1])
    if math.isnan(old) and all(earlier.item != item for earlier in request.corrections):
        raise ValueError(f"request {request.id}, item {args.item} has no answer yet; use tell")
    study.correct(request.id, item, value)
    cell = _Cells(study).record(request.id, item)
    outcome = "is withdrawn" if math.isnan(value) else f"is now {value:.15g}"
    acknowledge(args, f"{_place(cell)}: {old:.15g} {outcome}", **cell, old=old, new=value)


def suspect_records(study: Study) -> list[Record]:
    cells = _Cells(study)
    return [
        cells.record(x.request_id, x.item)
        | {"value": x.value, "expected": x.expected, "score": x.score}
        for x in study.suspects()
    ]


def correction_records(study: Study) -> list[Record]:
    cells = _Cells(study)
    made = (correction for request in study.requests() for correction in request.corrections)
    return [cells.record(x.request_id, x.item) | {"old": x.old, "new": x.new} for x in made]


def in_full(records: list[Record], *keys: str) -> list[Record]:
    """With all the digits that were typed, since the fault may lie in any of them."""
    return [
        record | {key: "withdrawn" if math.isnan(x := record[key]) else f"{x:.15g}" for key in keys}
        for record in records
    ]


def name_suspects(found: list[Record]) -> None:
    for record in found[:_MOST_NAMED]:
        expected = format_value(record["expected"])
        note(f"suspect: {_place(record)} is {record['value']:.15g}; about {expected} was expected")
    if found:
        note(
            f"{counted(len(found), 'answer')} may be mistyped; 'malocate study suspects' lists "
            "them, and 'malocate study correct' mends one"
        )


def _place(cell: Record) -> str:
    return "request {request}, item {item} ({market}, row {row}, col {col})".format(**cell)


class _Cells:
    """Names an item of a request as its sheet does."""

    def __init__(self, study: Study) -> None:
        markets = study.markets
        self._requests = {request.id: request for request in study.requests()}
        self._labels = cache(lambda name: axis_labels(markets[name]))

    def record(self, request_id: int, item: int) -> Record:
        request = self._requests[request_id]
        rows, cols = self._labels(request.market)
        cell = {"row": rows[request.rows[item]], "col": cols[request.cols[item]]}
        return {"request": request_id, "item": item + 1, "market": request.market, **cell}
