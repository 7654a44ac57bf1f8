"""How the error falls with the budget, and so what budget a target needs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import linear_regression
from typing import Any

from ..simulation import budget_needed
from .comparison import Comparison, save_plot
from .output import format_value, note, print_table

# The curve halves the budget this many times.
_HALVINGS = 4
# The trend of so many points is followed no further than they span.
_TREND_POINTS, _FURTHEST = 3, 4


def budget_curve(comparison: Comparison, target: float | None) -> dict[str, Any]:
    """Repeats a comparison on smaller budgets, down to the least that every way can start on."""
    budgets = [comparison.budget]
    errors = {way: [comparison.error(x)] for way, x in comparison.outcomes.items()}
    for _ in range(_HALVINGS):
        budget = math.floor(budgets[0] / 2)
        try:
            found = {way: comparison.error(comparison.tried(way, budget)) for way in errors}
        except ValueError as error:
            note(f"the curve starts at {budgets[0]:,.10g}: {error}")
            break
        budgets.insert(0, budget)
        for way, curve in errors.items():
            curve.insert(0, found[way])
    facts: dict[str, Any] = {"budgets": budgets, "errors": errors, "target": target}
    if target is not None:
        facts["needed"] = {way: budget_needed(budgets, x, target) for way, x in errors.items()}
        short = (way for way, needed in facts["needed"].items() if needed == math.inf)
        facts["extrapolated"] = {way: extrapolated(budgets, errors[way], target) for way in short}
    return facts


def extrapolated(budgets: Sequence[float], errors: Sequence[float], target: float) -> float:
    """Where the power law of the last points meets `target`; infinite if that is far off."""
    budgets, errors = budgets[-_TREND_POINTS:], errors[-_TREND_POINTS:]
    if len(budgets) < _TREND_POINTS or min(errors) <= 0:
        return math.inf
    slope = linear_regression([*map(math.log, budgets)], [*map(math.log, errors)]).slope
    growth = math.log(target / errors[-1]) / slope if slope < 0 else math.inf
    return budgets[-1] * math.exp(growth) if growth <= math.log(_FURTHEST) else math.inf


def print_curve(curve: Mapping[str, Any], measure: str) -> None:
    budgets, errors = curve["budgets"], curve["errors"]
    print(f"The {measure}, by budget:\n")
    lines = enumerate(budgets)
    print_table([{"budget": round(b)} | {way: x[k] for way, x in errors.items()} for k, b in lines])
    if curve["target"] is not None:
        print(f"\nThe budget for an error of {format_value(curve['target'])}:\n")
        print_table([{"way": way, "budget": _in_words(curve, way)} for way in errors])


def plot_curve(curve: Mapping[str, Any], measure: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure, budgets = Figure(figsize=(7, 4.5), layout="constrained"), curve["budgets"]
    axes = figure.subplots()
    for way, errors in curve["errors"].items():
        axes.plot(budgets, errors, "o-", label=way)
    if curve["target"] is not None:
        axes.axhline(curve["target"], color="grey", linestyle=":", label="target")
    axes.set(xscale="log", xlabel="budget", ylabel=measure, ylim=(0, None))
    axes.set_xticks(budgets, [f"{budget:,.0f}" for budget in budgets])
    axes.minorticks_off()
    axes.legend(frameon=False)
    save_plot(figure, path)


def _in_words(curve: Mapping[str, Any], way: str) -> str:
    budgets, needed = curve["budgets"], curve["needed"][way]
    if needed < math.inf:
        return f"{needed:,.0f} or less" if needed == budgets[0] else _about(needed)
    words, beyond = f"more than {budgets[-1]:,.0f}", curve["extrapolated"][way]
    return words if beyond == math.inf else f"{words}; {_about(beyond)} if the trend holds"


def _about(budget: float) -> str:
    return f"about {float(f'{budget:.2g}'):,.0f}"
