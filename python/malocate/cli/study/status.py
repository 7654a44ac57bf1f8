"""`malocate study status`."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import asdict

from ...study import MarketStatus
from ..arguments import Commands
from ..output import format_value, print_json, print_table
from .common import add_step, open_study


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
    state = study.snapshot()
    target = args.target or state.settings.target_error
    spent = math.fsum(status.spent for status in statuses)
    if args.json:
        markets = [asdict(status) for status in statuses]
        print_json({"budget": state.budget, "spent": spent, "target": target, "markets": markets})
        return
    print_table(status_records(statuses))
    print(f"\n{spent:,.10g} of {state.budget:,.10g} spent.")
    for remark in remarks(statuses, target):
        print(remark)


def status_records(statuses: Sequence[MarketStatus]) -> list[dict[str, object]]:
    records = []
    for status in statuses:
        error = status.error
        record: dict[str, object] = {
            "market": status.market + " *" * _noisy(status) + " +" * (not status.current),
            "spent": status.spent,
            "answered": status.answered,
            "pending": status.pending,
            "supplied": status.supplied,
            "error": error.shown_estimate,
            "bound": error.upper,
            "guaranteed": error.guaranteed,
        }
        if (more := status.budget_to_target) is not None:
            record["to_target"] = "out of reach" if more == math.inf else more
        records.append(record)
    return records


def remarks(statuses: Sequence[MarketStatus], target: float | None) -> list[str]:
    """What a reader needs to know about the columns of `status_records`."""
    lines = ["Errors are mean squared errors per entry; both bounds hold with 95% confidence."]
    if target is not None:
        lines.append(
            f"'To target' forecasts the further budget for an error of {format_value(target)}."
        )
    if any(map(_noisy, statuses)):
        lines.append("* The error includes the noise, which only repeated cells can separate.")
    if not all(status.current for status in statuses):
        lines.append("+ The error does not yet reflect the latest answers.")
    return lines


def _noisy(status: MarketStatus) -> bool:
    return status.error.includes_noise and math.isfinite(status.error.estimate)
