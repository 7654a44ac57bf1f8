"""`malocate replay`."""

import argparse
from pathlib import Path

from .. import _checks
from ..simulation import World, recorded_market
from .arguments import Commands, add_command, add_reader_options, read
from .comparison import add_comparison_options, compare
from .output import print_json


def register(commands: Commands) -> None:
    summary = "show what each strategy would have achieved on complete matrices from the past"
    parser = add_command(commands, "replay", run, summary)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="a market each, or see --market")
    add("--budget", type=float, required=True, metavar="N", help="cells to measure in all")
    add(
        "--noise",
        type=float,
        default=0.0,
        metavar="SD",
        help="add independent Gaussian noise; without it, no cell is measured twice",
    )
    add("--loss", choices=["total", "per_entry"], default="total", help="default: total")
    add_comparison_options(parser)
    add_reader_options(parser)


def run(args: argparse.Namespace) -> None:
    noise = _checks.positive("--noise", args.noise, or_zero=True)
    stems_differ = len({path.stem for path in args.files}) == len(args.files)
    recorded = []
    for path in args.files:
        tables = read(path, args).markets
        source = path.stem if stems_differ else str(path)
        for part, data in tables.items():
            name = part if len(args.files) == 1 else f"{source}: {part}"
            recorded.append(recorded_market(name if len(tables) > 1 else source, data, noise))
    markets, truths = zip(*recorded, strict=True)
    world = World(markets, truths, noise, random_state=args.seed)
    outcome = compare("Replay", world, args.budget, args.loss, args.plot, args)
    if args.json:
        print_json(outcome)
