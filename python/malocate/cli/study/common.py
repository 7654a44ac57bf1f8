"""What the study commands share."""

import argparse
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ... import Market, Study
from ...files import ReadOptions, Table, read_table
from ...files.formats import suffix_of
from ...files.labels import as_text
from ...files.sheet import Sheet
from ...files.writing import MATRIX_FORMATS
from ..arguments import Commands, Runner, add_command
from ..matching import line_labels
from ..output import note, print_json


def add_step(
    commands: Commands, name: str, run: Runner, summary: str, *, computes: bool = False
) -> argparse.ArgumentParser:
    parser = add_command(commands, name, run, summary, computes=computes)
    parser.add_argument("study", type=Path, metavar="STUDY", help="the study's file")
    return parser


def open_study(args: argparse.Namespace) -> Study:
    return Study.open(args.study, n_threads=getattr(args, "threads", None))


def read_values(path: Path, options: ReadOptions, markets: Collection[Market]) -> Table:
    """A labelled table. A wide one may repeat its rows' features, as survey tools write them."""
    described = filter(None, {market.axes[0].features for market in markets})
    features = {as_text(name) for found in described for name in found.names}
    if features and suffix_of(path) not in MATRIX_FORMATS:
        names = Sheet(path, replace(options, header=True)).names or ()
        columns = {label for market in markets for label in line_labels(market, 1)}
        if not columns.isdisjoint(names):
            repeated = (name for name in names if name in features and name not in columns)
            options = replace(options, drop=(*options.drop, *repeated))
    table = read_table(path, options)
    note(table.summary)
    return table


def acknowledge(args: argparse.Namespace, message: str, **facts: object) -> None:
    if args.json:
        print_json(facts)
    else:
        note(message)
