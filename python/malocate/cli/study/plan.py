"""Setting a study up and enlarging it: `init`, `add-market` and `raise-budget`."""

import argparse
from pathlib import Path

from ... import Study
from ..arguments import Commands
from ..output import counted
from .common import acknowledge, add_step, open_study
from .config import blaming, read_config


def register(commands: Commands) -> None:
    parser = add_step(commands, "init", init, "create a study from a TOML file")
    parser.add_argument("config", type=Path, metavar="TOML", help="the budget and the markets")
    parser = add_step(commands, "add-market", add_market, "let more markets share the budget")
    parser.add_argument("config", type=Path, metavar="TOML", help="the new markets, as for init")
    parser = add_step(commands, "raise-budget", raise_budget, "raise the total budget")
    parser.add_argument("total", type=float, metavar="TOTAL", help="counting what has been spent")


def init(args: argparse.Namespace) -> None:
    if args.study.suffix.lower() == ".toml":
        raise ValueError("name the new study's file first, and the TOML file second")
    markets, data, options = read_config(args.config)
    with blaming(args.config):
        if "budget" not in options:
            raise ValueError("it needs a budget, above the first section")
        budget = Study.create(args.study, markets, data=data, **options).budget
    names = [market.name for market in markets]
    message = f"created {args.study}: {counted(len(names), 'market')}, budget {budget:,.10g}"
    if supplied := sum(map(len, data.values())):
        message += f", {counted(supplied, 'value')} in hand"
    acknowledge(args, message, study=str(args.study), markets=names, budget=budget)


def add_market(args: argparse.Namespace) -> None:
    markets, data, options = read_config(args.config)
    if options:
        raise ValueError(f"{args.config} must hold only the new markets, not the study's options")
    study = open_study(args)
    study.add_market(*markets)
    study.add_all(data)
    names = [market.name for market in markets]
    acknowledge(args, f"added {', '.join(names)}", markets=names)


def raise_budget(args: argparse.Namespace) -> None:
    study = open_study(args)
    study.raise_budget(args.total)
    message = f"the budget is {args.total:,.10g}, of which {study.spent:,.10g} is spent"
    acknowledge(args, message, budget=args.total, spent=study.spent)
