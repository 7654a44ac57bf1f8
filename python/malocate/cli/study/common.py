"""What the study commands share."""

import argparse
from pathlib import Path

from ... import Study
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
