"""Lines of means or of a ranking, as the records of a table on the page."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ...findings import decimals_for, typical_margin
from .markup import Label, Scale, figure

#: One line of a finding.
type Line = dict[str, Any]
type Shown = dict[str, object]

# An interval is cut off at the chart's edge past this many times the typical width.
_WIDEST_ON_SCALE = 2


def charted(
    lines: Sequence[Line], keys: Sequence[str], marked: Collection[str] = ()
) -> list[Shown]:
    """Lines in one unit, with a bar each. They start with `keys`, and `marked` rows stand out."""
    margin = typical_margin(*np.array([[x[key] for x in lines] for key in ("low", "high")]))
    scale = _scale(lines, margin)
    records = []
    for line, start in zip(lines, _starts(lines, keys), strict=True):
        if line.get("row") in marked:
            start["row"] = Label(f"{line['row']} ◀")
        # Lines show alike, unless one is so much finer that it would lose its digits.
        style = _style(min(margin, 10 * _margin(line) or margin))
        bar = scale.bar(*(line[key] for key in ("estimate", "low", "high", "plain_mean")))
        records.append(start | _mean(line, style) | {scale.heading(): bar} | _rest(line, style))
    return records


def listed(lines: Sequence[Line], keys: Sequence[str]) -> list[Shown]:
    """Lines in units of their own."""
    return [
        start | _mean(line, style := _style(_margin(line))) | _rest(line, style)
        for line, start in zip(lines, _starts(lines, keys), strict=True)
    ]


def with_interval(line: Line) -> str:
    shown = _mean(line, _style(_margin(line)))
    return shown["mean"] if line["low"] == line["high"] else "{mean} ({interval})".format(**shown)


def _scale(lines: Sequence[Line], margin: float) -> Scale:
    """Covers the estimates and their intervals, but for those so wide as to squash the others."""
    estimate, low, high = np.array([[x[key] for x in lines] for key in ("estimate", "low", "high")])
    reach = _WIDEST_ON_SCALE * margin
    ends = np.fmax(low, estimate - reach), np.fmin(high, estimate + reach)
    return Scale.covering(np.concatenate([estimate, *ends]), _style(margin))


def _starts(lines: Sequence[Line], keys: Sequence[str]) -> list[Shown]:
    """The leading cells. The first is left blank where it repeats the one above."""
    starts: list[Shown] = []
    for k, line in enumerate(lines):
        starts.append({key: line[key] if key == "rank" else Label(line[key]) for key in keys})
        if k and line[keys[0]] == lines[k - 1][keys[0]]:
            starts[-1][keys[0]] = Label()
    return starts


def _mean(line: Line, style: str) -> dict[str, str]:
    estimate, low, high = (figure(line[key], style) for key in ("estimate", "low", "high"))
    if math.isnan(line["high"] - line["low"]):
        return {"mean": estimate, "interval": "unbounded"}
    is_exact = line["low"] == line["high"]
    return {"mean": estimate, "interval": "exact" if is_exact else f"{low} to {high}"}


def _rest(line: Line, style: str) -> Shown:
    record: Shown = {}
    if "rank" in line:
        ends = dict.fromkeys(f"{line[key]:,}" for key in ("best_rank", "worst_rank"))
        chance = next(key for key in line if key.startswith("chance"))
        heading = "chance first" if chance == "chance_top_1" else chance
        record = {
            "rank": line["rank"],
            "could be": " to ".join(ends),
            heading: _chance(line[chance]),
        }
    return record | {"answers": line["answers"], "plain mean": figure(line["plain_mean"], style)}


def _chance(share: float) -> str:
    """Rounding must not make anything certain."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _margin(line: Line) -> float:
    return (line["high"] - line["low"]) / 2


def _style(margin: float) -> str:
    return ".4g" if (decimals := decimals_for(margin)) is None else f"z,.{decimals}f"
