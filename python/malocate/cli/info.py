"""`malocate info`."""

import argparse
import platform

import numpy as np

from .. import __version__, _runtime
from .arguments import Commands, add_command
from .output import print_json


def register(commands: Commands) -> None:
    summary = "show the version, the instruction set in use and the number of threads"
    add_command(commands, "info", run, summary, computes=False)


def run(args: argparse.Namespace) -> None:
    from .. import _native

    facts = {
        "version": __version__,
        "instruction_set": _native.instruction_set,
        "available": _native.available,
        "threads": _runtime.thread_count(None),
        "python": platform.python_version(),
        "numpy": np.__version__,
    }
    if args.json:
        print_json(facts)
        return
    for name, fact in facts.items():
        print(f"{name.replace('_', ' '):17}{', '.join(fact) if isinstance(fact, tuple) else fact}")
