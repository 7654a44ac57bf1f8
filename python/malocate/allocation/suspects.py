"""Answers that look mistyped."""

from dataclasses import dataclass

import numpy as np

from .._types import Floats, Indices
from .sample import Sample
from .state import Ledger

#: An answer beyond this is a failure code, and is never fitted: its square could overflow.
LARGEST = 1e130
# An answer is suspect beyond this many deviations, which normal noise never reaches.
_DEVIATIONS = 8.0
# The deviation is read from this quantile of the distances, which a few wild ones do not move.
_QUANTILE, _NORMAL_QUANTILE = 0.9, 1.645
_FEWEST_ANSWERS = 5


@dataclass(frozen=True)
class Suspect:
    """An answer that lies `score` deviations from the value expected. `item` counts from 0."""

    request_id: int
    item: int
    market: str
    row: int
    col: int
    value: float
    expected: float
    score: float


def suspects_in(ledger: Ledger) -> list[Suspect]:
    """Judges each answer by the market's other values, and by its last quick fit if it has one."""
    whole = Sample.of(ledger.market, ledger.records.values())
    items = np.arange(len(whole)) - np.searchsorted(whole.record_ids, whole.record_ids)
    sample, items = whole[whole.answered], items[whole.answered]
    expected, scores = _among_values(sample)
    if (last := ledger.steering) and (fit := last.completion).posterior:
        known = sample.rows < fit.shape[0]
        fitted = sample.among(last.records) & ~sample.audit
        for part in (np.flatnonzero(known & fitted), np.flatnonzero(known & ~fitted)):
            mean, doubt, noise = fit.moments(sample.rows[part], sample.cols[part])
            distances = np.abs(sample.values[part].clip(-LARGEST, LARGEST) - mean)
            # A line with few answers may seem far surer than the market's others.
            spread = np.sqrt(doubt + noise)
            spread = np.maximum(spread, np.median(spread) / 2 if len(part) else 0)
            distances = np.divide(distances, spread, out=np.zeros(len(part)), where=spread > 0)
            distances /= max(_deviation(distances), 1)
            scores[part] = np.maximum(scores[part], distances)
            # A fit that has followed a strange answer is not what makes it suspect.
            expected[part] = np.where(distances > _DEVIATIONS, mean, expected[part])
    columns = sample.record_ids, items, sample.rows, sample.cols, sample.values, expected, scores
    found = (column[sample.paid & (scores > _DEVIATIONS)].tolist() for column in columns)
    name = ledger.market.name
    return [Suspect(i, item, name, *rest) for i, item, *rest in zip(*found, strict=True)]


def worst_is_wild(sample: Sample) -> int | None:
    """The position of an answer that is suspect among the others, and by far the most."""
    if len(sample) < _FEWEST_ANSWERS:
        return None
    middle = len(sample) // 2
    distances = np.abs(sample.values - np.partition(sample.values, middle)[middle])
    second, worst = np.argpartition(distances, -2)[-2:]
    if distances[worst] <= 2 * distances[second]:
        return None
    return int(worst) if distances[worst] > _DEVIATIONS * _deviation(distances) else None


def _among_values(sample: Sample) -> tuple[Floats, Floats]:
    """The median, and distances from it in the deviations of the market, the row or the column."""
    values = sample.values.clip(-LARGEST, LARGEST)
    median = float(np.median(values)) if len(values) else 0.0
    distances = np.abs(values - median)
    # Rows or columns may be in units of their own.
    lines = (_line_medians(x, distances) for x in (sample.rows, sample.cols))
    scores = distances / np.maximum(np.maximum(*lines), _deviation(distances))
    return np.full(len(values), median), np.where(np.abs(values) < LARGEST, scores, np.inf)


def _deviation(distances: Floats) -> float:
    """Where most values are equal, the usual distance of the others, so that those can be rare."""
    if len(distances) < _FEWEST_ANSWERS or not distances.any():
        return np.inf
    usual = float(np.quantile(distances, _QUANTILE, method="lower")) / _NORMAL_QUANTILE
    return usual or float(np.quantile(distances[distances > 0], 0.5, method="lower"))


def _line_medians(lines: Indices, values: Floats) -> Floats:
    """The lower median of each value's line; zero for a value that is alone in it."""
    order = np.lexsort((values, lines))
    first, end = (np.searchsorted(lines[order], lines, side=side) for side in ("left", "right"))
    return np.where(end - first > 1, values[order][(first + end - 1) // 2], 0.0)
