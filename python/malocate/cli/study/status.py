"""`malocate study status`."""

import argparse
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from ... import MarketResult, MarketStatus, Result
from ..arguments import Commands
from ..findings import CONFIDENCE, typical_margin
from ..matching import LINES
from ..output import abridged, format_value, print_json, print_table
from .common import add_step, open_study
from .corrections import name_suspects, suspect_records

#: By heading, the attribute of an `ErrorBound` and its meaning.
_BOUNDS = {
    "bound": ("upper", "'Bound' is its 95% upper bound, calibrated by simulation."),
    "guaranteed": ("guaranteed", "'Guaranteed' is a proved 95% bound, from the value range alone."),
    "tolerance": (
        "tolerance",
        "With 95% confidence, 90% of new measurements lie within ± 'tolerance' of their estimates.",
    ),
}
_ANSWERS = {"row_means": "--ranking", "best_rows": "--ranking", "col_means": "--col-means"}


def register(commands: Commands) -> None:
    summary = "show each market's spending, error, bounds and forecast"
    parser = add_step(commands, "status", run, summary, computes=True)
    add_target_option(parser)
    parser.add_argument(
        "--no-refit", dest="refit", action="store_false", help="show the last fit's errors"
    )


def add_target_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        type=float,
        metavar="ERROR",
        help="forecast the budget to reach this mean squared error (default: the study's target)",
    )


def run(args: argparse.Namespace) -> None:
    study = open_study(args)
    statuses = study.status(args.target, refit=args.refit, progress=args.progress)
    options, suspects = study.options, suspect_records(study)
    target = args.target or options.target_error
    spent = math.fsum(status.spent for status in statuses)
    margins = _margins(study.result()) if args.refit and options.goal in _ANSWERS else {}
    if args.json:
        totals = {"budget": study.budget, "spent": spent, "unspendable": study.unspendable}
        markets = [asdict(status) | {"margin": margins.get(status.market)} for status in statuses]
        aim = {"goal": options.goal, "top": options.top, "target": target}
        print_json(totals | aim | {"markets": markets, "suspects": suspects})
        return
    print_table(status_records(statuses, margins))
    print(f"\n{spent:,.10g} of {study.budget:,.10g} spent.")
    if study.unspendable:
        print(
            f"The present rows and limits leave no room for {study.unspendable:,.10g} of the rest."
        )
    for remark in remarks(statuses, target):
        print(remark)
    if option := _ANSWERS.get(options.goal):
        if margins:
            line = LINES[options.goal == "col_means"]
            print(f"A {line}'s mean is typically known to ± 'margin', at {CONFIDENCE:.0%}.")
        print(f"'malocate study export {option}' gives the means themselves.")
    name_suspects(suspects)


def _margins(result: Result) -> dict[str, float]:
    """By market, how closely the means that the goal asks for are known."""
    means = MarketResult.col_means if result.goal == "col_means" else MarketResult.row_means
    return {name: typical_margin(*means(x, CONFIDENCE)[1:]) for name, x in result.items()}


def status_records(
    statuses: Sequence[MarketStatus], margins: Mapping[str, float] | None = None
) -> list[dict[str, object]]:
    """Without the columns of bounds that no market has."""
    records, bounds = [], _bounds_in_use(statuses)
    for status in statuses:
        record: dict[str, object] = {
            "market": status.market + " *" * _noisy(status) + " +" * (not status.current),
            "spent": status.spent,
            "answered": status.answered,
            "pending": status.pending,
            "supplied": status.supplied,
            **({"margin": margins[status.market]} if margins else {}),
            "error": status.error.shown_estimate,
        }
        record |= {heading: getattr(status.error, _BOUNDS[heading][0]) for heading in bounds}
        if (more := status.budget_to_target) is not None:
            record["to_target"] = "out of reach" if more == math.inf else more
        records.append(record)
    return records


def remarks(statuses: Sequence[MarketStatus], target: float | None) -> list[str]:
    """What a reader needs to know about the columns of `status_records`."""
    lines = ["'Error' is the mean squared error per cell."]
    lines += [_BOUNDS[heading][1] for heading in _bounds_in_use(statuses)]
    if target is not None:
        lines.append(
            f"'To target' forecasts the further budget for an error of {format_value(target)}."
        )
    if any(map(_noisy, statuses)):
        lines.append("* The error includes the noise, which only repeated cells can separate.")
    if not all(status.current for status in statuses):
        lines.append("+ The error does not yet reflect the latest answers.")
    judged = (status for status in statuses if math.isfinite(status.error.estimate))
    if narrow := [status.market for status in judged if status.error.scope != "matrix"]:
        lines.append(f"In {abridged(narrow)}, the figures speak only of cells like those answered.")
    return lines


def _bounds_in_use(statuses: Sequence[MarketStatus]) -> list[str]:
    return [
        heading
        for heading, (name, _) in _BOUNDS.items()
        if any(math.isfinite(getattr(status.error, name)) for status in statuses)
    ]


def _noisy(status: MarketStatus) -> bool:
    return status.error.includes_noise and math.isfinite(status.error.estimate)
