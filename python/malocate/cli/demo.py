"""`malocate demo`."""

import argparse

from ..simulation import experiment
from .arguments import Commands, add_command
from .comparison import add_comparison_options, compare
from .output import print_json

_BUDGETS = {1: 100_000, 2: 300_000}


def register(commands: Commands) -> None:
    summary = "run the published experiments, strategies side by side"
    parser = add_command(commands, "demo", run, summary)
    parser.add_argument("--experiment", type=int, choices=_BUDGETS, help="default: both")
    parser.add_argument("--budget", type=float, metavar="N", help="default: 100,000 and 300,000")
    add_comparison_options(parser)


def run(args: argparse.Namespace) -> None:
    outcomes: list[object] = []
    for number in [args.experiment] if args.experiment else _BUDGETS:
        plot = args.plot
        if plot and outcomes:
            plot = plot.with_stem(f"{plot.stem}-{number}")
        world = experiment(number, random_state=args.seed)
        budget = _BUDGETS[number] if args.budget is None else args.budget
        outcomes.append(compare(f"Experiment {number}", world, budget, "per_entry", plot, args))
    if args.json:
        print_json(outcomes)
