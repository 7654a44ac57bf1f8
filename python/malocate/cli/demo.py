"""`malocate demo`."""

import argparse

from ..simulation import Rehearsal, experiment
from .arguments import Commands, add_command
from .comparison import (
    Comparison,
    add_comparison_options,
    allocation_options,
    check_plot,
    print_comparison,
    seeds_of,
)
from .output import print_json

_BUDGETS = {1: 100_000, 2: 300_000}


def register(commands: Commands) -> None:
    summary = "run the published experiments, strategies side by side"
    parser = add_command(commands, "demo", run, summary)
    parser.add_argument("--experiment", type=int, choices=_BUDGETS, help="default: both")
    parser.add_argument("--budget", type=float, metavar="N", help="default: 100,000 and 300,000")
    add_comparison_options(parser, seeds=1)


def run(args: argparse.Namespace) -> None:
    check_plot(args.plot)
    options = {"p": args.p, "loss": "per_entry", "options": allocation_options(args)}
    outcomes: list[object] = []
    for number in [args.experiment] if args.experiment else _BUDGETS:
        worlds = {seed: experiment(number, random_state=seed) for seed in seeds_of(args)}
        rehearsals = [Rehearsal(world, seed, **options) for seed, world in worlds.items()]
        comparison = Comparison(
            rehearsals, _BUDGETS[number] if args.budget is None else args.budget
        )
        comparison.run(args.strategy or ["adaptive", "equal"], optional=args.strategy or ["paper"])
        facts = comparison.facts(f"Experiment {number}")
        if not args.json:
            print_comparison(facts)
        if plot := args.plot:
            comparison.plot(plot.with_stem(f"{plot.stem}-{number}") if outcomes else plot)
        outcomes.append(facts)
    if args.json:
        print_json(outcomes)
