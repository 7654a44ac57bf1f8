"""What the study commands share."""

import argparse
import difflib
from collections.abc import Collection
from pathlib import Path

from ...allocation import Market
from ...allocation.state import Record, State
from ...files.matrices import label_texts
from ...study import Study
from ..arguments import Commands, Runner, add_command
from ..output import note, print_json


def add_step(
    commands: Commands, name: str, run: Runner, summary: str, *, computes: bool = False
) -> argparse.ArgumentParser:
    parser = add_command(commands, name, run, summary, computes=computes)
    parser.add_argument("study", type=Path, metavar="STUDY", help="the study's file")
    return parser


def open_study(args: argparse.Namespace) -> Study:
    return Study.open(args.study, n_threads=getattr(args, "threads", None))


def acknowledge(args: argparse.Namespace, message: str, **facts: object) -> None:
    if args.json:
        print_json(facts)
    else:
        note(message)


def requests_by_id(state: State) -> dict[int, tuple[Market, Record]]:
    found = ((x.market, record) for x in state.ledgers.values() for record in x.records.values())
    return {record.id: (market, record) for market, record in found if record.status != "supplied"}


def axis_labels(market: Market) -> tuple[list[str], list[str]]:
    n_rows, n_cols = market.shape
    return label_texts(market.row_labels, n_rows), label_texts(market.col_labels, n_cols)


def suggestion(unknown: str, known: Collection[str]) -> str:
    """The end of a message about a name that does not exist."""
    spellings = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(unknown.casefold(), spellings, n=1)
    return f"; did you mean {spellings[close[0]]!r}?" if close else ""
