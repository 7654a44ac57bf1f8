"""What `demo` and `replay` share: running the strategies, and showing how they did."""

import argparse
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from statistics import median, median_low
from typing import Any

from .. import _checks
from .._atomic import replacing
from ..allocation.state import DESIGNS, STRATEGIES
from ..allocation.waves import FIRST_BATCH
from ..model.api import METHODS
from ..simulation import Outcome, Rehearsal, budget_saved
from .output import note, print_table


def add_comparison_options(parser: argparse.ArgumentParser, *, seeds: int) -> None:
    add = parser.add_argument
    add(
        "--strategy",
        action="append",
        choices=STRATEGIES,
        help="run only this strategy; may be repeated (default: all that apply)",
    )
    add("--p", type=float, default=math.inf, help="1 for total error, inf for the worst (default)")
    add("--design", choices=DESIGNS, default="auto", help="default: auto")
    add("--method", choices=METHODS, default="auto", help="default: auto")
    add("--seed", type=int, default=0, help="the first (default: 0)")
    add("--seeds", type=int, default=seeds, metavar="N", help=f"how many (default: {seeds})")
    add("--plot", type=Path, metavar="FILE", help="save a figure (needs matplotlib)")


def seeds_of(args: argparse.Namespace) -> range:
    first = _checks.integer("--seed", args.seed)
    return range(first, first + _checks.integer("--seeds", args.seeds, 1))


def allocation_options(args: argparse.Namespace) -> dict[str, Any]:
    names = {"design": "design", "method": "method", "n_threads": "threads", "progress": "progress"}
    return {name: getattr(args, option) for name, option in names.items()}


def check_plot(path: Path | None) -> None:
    """A missing package or folder should fail now, not after the runs."""
    if path:
        import_module("malocate.allocation.plots")
        path.parent.resolve(strict=True)


def save_plot(figure: Any, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:] or "png", dpi=110)


@dataclass
class Comparison:
    """Each way's outcomes at one budget, one for each seed."""

    rehearsals: Sequence[Rehearsal]
    budget: float
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)

    def run(self, ways: Sequence[str], *, optional: Sequence[str] = ()) -> None:
        for way in dict.fromkeys([*ways, *optional]):
            try:
                self.outcomes[way] = self.tried(way, self.budget)
            except ValueError as error:
                # The published first batches are large. That should not hide the other ways.
                if way in ways:
                    raise
                note(f"malocate: {way} left out: {error}")

    def tried(self, way: str, budget: float) -> list[Outcome]:
        return [rehearsal.run(way, budget) for rehearsal in self.rehearsals]

    def shown(self, error: float) -> float:
        """Errors of means are shown in the unit of the values."""
        return math.sqrt(error) if self.rehearsals[0].goal.endswith("_means") else error

    def error(self, outcomes: Sequence[Outcome]) -> float:
        """The mean over seeds for a share, which moves in steps; else the median."""
        errors = [outcome.error for outcome in outcomes]
        is_share = self.rehearsals[0].goal == "best_rows"
        return self.shown(sum(errors) / len(errors) if is_share else median(errors))

    @property
    def measure(self) -> str:
        first = self.rehearsals[0]
        if first.goal == "best_rows":
            return f"share of the best {first.top} rows that is missed"
        if first.goal == "cells":
            return "mean squared error per cell"
        line = "row" if first.goal == "row_means" else "column"
        return f"root mean squared error of a {line}'s mean"

    @property
    def overall_measure(self) -> str:
        """That of the markets together, which a relative loss frees of their units."""
        first = self.rehearsals[0]
        if first.loss != "relative" or first.goal == "best_rows":
            return self.measure
        spread = "variance" if first.goal == "cells" else "standard deviation"
        return f"{self.measure}, over the values' {spread}"

    def facts(self, title: str, *, saving: bool = True) -> dict[str, Any]:
        first = self.rehearsals[0]
        facts: dict[str, Any] = {"title": title, "budget": self.budget, "goal": first.goal}
        facts |= {"loss": first.loss, "p": f"{first.p:g}", "measure": self.measure}
        facts["overall_measure"] = self.overall_measure
        facts["seeds"] = [rehearsal.seed for rehearsal in self.rehearsals]
        ways = {way: self._facts(outcomes) for way, outcomes in self.outcomes.items()}
        facts["strategies"] = {way: ways[way] for way in ways if way in STRATEGIES}
        facts["baselines"] = {way: ways[way] for way in ways if way not in STRATEGIES}
        if saving and {"adaptive", "equal"} <= ways.keys() and first.goal != "best_rows":
            least = FIRST_BATCH * sum(market.cost for market in first.world.markets)
            facts["budget_saved"], facts["losses_met"] = budget_saved(
                ways["adaptive"]["true_loss"],
                self.budget,
                lambda amount: median(x.loss for x in self.tried("equal", max(amount, least))),
                ways["equal"]["true_loss"],
            )
        return facts

    def plot(self, path: Path) -> None:
        from ..allocation.plots import plot_comparison

        errors = {way: outcomes[0].errors for way, outcomes in self.outcomes.items()}
        history = next(x[0].result.history for x in self.outcomes.values() if x[0].result)
        save_plot(plot_comparison(history, errors), path)

    def _facts(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        results = [x.result for x in outcomes if x.result and x.result.goal == "cells"]
        markets = []
        for name in outcomes[0].errors:
            market = {
                "market": name,
                "samples": median_low(x.samples[name] for x in outcomes),
                "true_error": self.shown(median(x.errors[name] for x in outcomes)),
            }
            for heading, figure in _BELIEFS.items() if results else ():
                market[heading] = median(getattr(x[name].error, figure) for x in results)
            markets.append(market)
        errors = [self.shown(outcome.error) for outcome in outcomes]
        spread = {"error": self.error(outcomes), "least": min(errors), "most": max(errors)}
        return {"true_loss": median(x.loss for x in outcomes), **spread, "markets": markets}


#: What a strategy believed of its own error, by heading.
_BELIEFS = {"estimate": "estimate", "bound": "upper", "guaranteed": "guaranteed"}


def print_comparison(facts: Mapping[str, Any]) -> None:
    strategies, seeds = facts["strategies"], facts["seeds"]
    print(f"{facts['title']}, budget {facts['budget']:,.10g}; errors are the {facts['measure']}\n")
    print_table([{"strategy": x, **row} for x in strategies for row in strategies[x]["markets"]])
    several = len(next(iter(strategies.values()))["markets"]) > 1
    loss = f", over all markets (loss {facts['loss'].replace('_', ' ')}, p = {facts['p']})"
    print(f"\nEach way's {facts['overall_measure']}{loss * several}:\n")
    shown = ("error", "least", "most") if len(seeds) > 1 else ("error",)
    ways = (strategies | facts["baselines"]).items()
    print_table([{"way": way} | {key: found[key] for key in shown} for way, found in ways])
    print()
    if "budget_saved" in facts:
        saved, beyond = facts["budget_saved"], "" if facts["losses_met"] else "at least "
        verdict = "saved" if saved >= 0 else "lost"
        print(f"Budget {verdict} against the equal split, at equal loss: {beyond}{abs(saved):.0%}")
    if len(seeds) > 1:
        print(f"These figures sum up {len(seeds)} runs, with seeds {seeds[0]} to {seeds[-1]}.\n")
    else:
        print(f"That is one run, with seed {seeds[0]}; other seeds may differ widely.\n")
