"""What `demo` and `replay` share: running the strategies, and showing how they did."""

import argparse
import math
from importlib import import_module
from pathlib import Path
from typing import Any

from .._atomic import replacing
from ..allocation.state import STRATEGIES
from ..allocation.waves import FIRST_BATCH
from ..simulation import Trial, World, budget_saved, trial
from .output import format_value, note, print_table


def add_comparison_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--strategy",
        action="append",
        choices=STRATEGIES,
        help="run only this strategy; may be repeated (default: all three)",
    )
    add("--p", type=float, default=math.inf, help="1 for total error, inf for the worst (default)")
    add("--design", choices=["balanced", "uniform"], default="balanced", help="default: balanced")
    add("--method", choices=["auto", "fast", "sqrt_lasso"], default="auto", help="default: auto")
    add("--seed", type=int, default=0, help="default: 0")
    add("--plot", type=Path, metavar="FILE", help="save a figure (needs matplotlib)")


def compare(
    title: str, world: World, budget: float, loss: str, plot: Path | None, args: argparse.Namespace
) -> dict[str, Any]:
    """Runs the strategies and returns how they did, which it prints unless JSON is wanted."""
    # A missing package or folder should fail now, not after the runs.
    plots = import_module("malocate.allocation.plots") if plot else None
    if plot:
        plot.parent.resolve(strict=True)

    def run(strategy: str, amount: float) -> Trial:
        return trial(
            world,
            amount,
            p=args.p,
            loss=loss,
            strategy=strategy,
            design=args.design,
            method=args.method,
            random_state=args.seed,
            n_threads=args.threads,
            progress=args.progress,
        )

    trials = {}
    for strategy in dict.fromkeys(args.strategy or STRATEGIES):
        try:
            trials[strategy] = run(strategy, budget)
        except ValueError as error:
            # The published first batches are large. That should not hide the other strategies.
            if strategy != "paper" or args.strategy:
                raise
            note(f"malocate: paper left out: {error}")

    facts: dict[str, Any] = {"title": title, "budget": budget, "loss": loss, "p": f"{args.p:g}"}
    facts["strategies"] = {name: _facts(outcome) for name, outcome in trials.items()}
    if {"adaptive", "equal"} <= trials.keys():
        least = FIRST_BATCH * sum(market.cost for market in world.markets)
        facts["budget_saved"], facts["losses_met"] = budget_saved(
            trials["adaptive"].loss,
            budget,
            lambda amount: run("equal", max(amount, least)).loss,
            trials["equal"].loss,
        )
    if not args.json:
        _print(facts, args.seed)
    if plot and plots:
        errors = {name: outcome.true_errors for name, outcome in trials.items()}
        figure = plots.plot_comparison(next(iter(trials.values())).result.history, errors)
        with replacing(plot) as scratch:
            figure.savefig(scratch, format=plot.suffix[1:] or "png", dpi=110)
    return facts


def _facts(outcome: Trial) -> dict[str, Any]:
    markets = [
        {
            "market": name,
            "samples": market.samples,
            "true_error": outcome.true_errors[name],
            "estimate": market.error.estimate,
            "bound": market.error.upper,
            "guaranteed": market.error.guaranteed,
        }
        for name, market in outcome.result.items()
    ]
    return {"true_loss": outcome.loss, "markets": markets}


def _print(facts: dict[str, Any], seed: int) -> None:
    print(f"{facts['title']}, budget {facts['budget']:,.10g}; errors are mean squared, per entry\n")
    strategies = facts["strategies"]
    print_table([{"strategy": x, **row} for x in strategies for row in strategies[x]["markets"]])
    losses = ", ".join(f"{x} {format_value(strategies[x]['true_loss'])}" for x in strategies)
    print(f"\nTrue loss ({facts['loss'].replace('_', ' ')}, p = {facts['p']}): {losses}")
    if "budget_saved" in facts:
        saved, beyond = facts["budget_saved"], "" if facts["losses_met"] else "at least "
        verdict = "saved" if saved >= 0 else "lost"
        print(f"Budget {verdict} against the equal split, at equal loss: {beyond}{abs(saved):.0%}")
        print(f"That is one run, with seed {seed}; other seeds may differ widely.")
    print()
