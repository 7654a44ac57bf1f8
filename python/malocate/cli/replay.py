"""`malocate replay`: what a study would have achieved on tables from the past."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from .. import Market, Observations, _checks
from ..allocation.state import GOALS, LOSSES
from ..data.observations import as_observations
from ..simulation import Rehearsal, World, recorded_market
from .arguments import Commands, add_command, add_reader_options, read_tables
from .comparison import (
    Comparison,
    add_comparison_options,
    allocation_options,
    check_plot,
    print_comparison,
    seeds_of,
)
from .curve import budget_curve, plot_curve, print_curve
from .fitting import fit_markets
from .markets import build_markets, entry_of
from .output import note, print_json
from .terms import add_limit_options, add_model_options, terms_of


def register(commands: Commands) -> None:
    summary = "show what a study would have achieved on past data, and what budget it needs"
    parser = add_command(commands, "replay", run, summary)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="a market each, or see --market")
    add("--budget", type=float, required=True, metavar="N", help="cells to measure in all")
    add("--goal", choices=GOALS, default="cells", help="what is to be learnt (default: cells)")
    add("--top", type=int, metavar="N", help="how many best rows are to be found")
    add("--loss", choices=LOSSES, default="total", help="default: total")
    add("--waves", type=int, metavar="N", help="the most rounds of asking")
    add(
        "--noise",
        type=float,
        default=0.0,
        metavar="SD",
        help="add independent Gaussian noise; without it, no cell is measured twice",
    )
    add("--known", type=float, metavar="SHARE", help="of the rows, known whole and for free")
    add("--pilot", action="store_true", help="fill the gaps with plausible values first")
    add("--curve", action="store_true", help="also try a half, a quarter, ... of the budget")
    add("--target", type=float, metavar="ERROR", help="read the budget for this off the curve")
    add_comparison_options(parser, seeds=3)
    add_limit_options(parser)
    add_model_options(parser)
    add_reader_options(parser)


def run(args: argparse.Namespace) -> None:
    _checks.positive("--noise", args.noise, or_zero=True)
    known = 0.0 if args.known is None else _checks.probability("--known", args.known)
    wants_curve = args.curve or args.target is not None
    if args.target is not None:
        _checks.positive("--target", args.target)
    check_plot(args.plot)
    seeds, (markets, data) = seeds_of(args), _markets(args)
    tables = _plausible(markets, data, len(seeds), args) if args.pilot else [data] * len(seeds)
    options = allocation_options(args) | {"share": args.share, "waves": args.waves}
    aim = {"goal": args.goal, "top": args.top, "p": args.p, "loss": args.loss}
    rehearsals = [
        Rehearsal(
            _world(markets, truths, args.noise, seed), seed, known=known, options=options, **aim
        )
        for seed, truths in zip(seeds, tables, strict=True)
    ]

    comparison = Comparison(rehearsals, args.budget)
    is_published = args.goal == "cells" and args.loss != "relative"
    is_published &= not (args.strategy or wants_curve or args.waves)
    strategies = args.strategy or ["adaptive", "equal"][: len(markets)]
    comparison.run(strategies, optional=["paper"] * is_published)
    comparison.run(rehearsals[0].baselines)
    facts = comparison.facts("Replay", saving=not wants_curve)
    if wants_curve:
        facts["curve"] = budget_curve(comparison, args.target)
    if args.json:
        print_json(facts)
    else:
        print_comparison(facts)
        if wants_curve:
            print_curve(facts["curve"], comparison.overall_measure)
    if args.plot and wants_curve:
        plot_curve(facts["curve"], comparison.overall_measure, args.plot)
    elif args.plot:
        comparison.plot(args.plot)


def _markets(args: argparse.Namespace) -> tuple[list[Market], dict[str, Observations]]:
    terms, sources = terms_of(args)
    tables = read_tables(args).items()
    entries = [terms | entry_of(name, x) for name, x in tables if any(x.markets.values())]
    return build_markets(entries, sources)


def _plausible(
    markets: Sequence[Market],
    data: Mapping[str, Observations],
    count: int,
    args: argparse.Namespace,
) -> list[dict[str, Observations]]:
    """For each seed, whole tables that agree with the pilot."""
    note("the gaps are filled by the model itself, so expect a real study to need somewhat more")
    options = {"random_state": args.seed, "n_threads": args.threads}
    fits = fit_markets(markets, data, share=args.share, **options)
    drawn = {name: fit.impute(data[name], count, **options) for name, fit in fits.items()}
    return [{name: as_observations(x[k]) for name, x in drawn.items()} for k in range(count)]


def _world(
    markets: Sequence[Market], tables: Mapping[str, Observations], noise: float, seed: int
) -> World:
    """The markets as described, on the terms that their tables imply."""
    described, truths = [], []
    for market in markets:
        recorded, truth = recorded_market(market.name, tables[market.name], noise)
        required, measurable = market.required, recorded.measurable
        described.append(
            replace(
                market,
                value_range=recorded.value_range,
                repeatable=recorded.repeatable,
                symmetric=recorded.symmetric and not market.limited,
                measurable=measurable,
                required=required
                if required is None or measurable is None
                else required & measurable,
            )
        )
        truths.append(truth)
    return World(described, truths, noise, random_state=seed)
