"""Averages fits made under different assumptions, weighted by their held-out errors."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from .._types import Floats
from ..data.observations import Observations
from .bayes import Assumptions, Fit, Fitter, self_calibrated
from .completion import Completion
from .folds import HELD_OUT, calibrated, folds
from .jobs import Report, run_all
from .symmetry import symmetrised
from .tails import is_wild

#: The rivals of the default fit, and whether each starts from it.
_RIVALS = (
    # Two that overfit, and so pick up a little of each component too weak to resolve.
    (Assumptions(caution=0.6, max_rounds=5), False),
    (Assumptions(caution=0.5, max_rounds=3), True),
    # Rows and columns of very different sizes; even noise; outliers.
    (Assumptions(unevenness=0.5, proportional=True, max_rounds=4), True),
    (Assumptions(unevenness=0.0, max_rounds=4), True),
    (Assumptions(tail=0.25, max_rounds=4), True),
)
#: With barely enough samples for the rank, holding some out raises the error this much or more,
#: and then a fold says nothing of the full fit.
_CLIFF = 1.7
#: How far, before any evidence, a weight is expected to lie from an equal share.
_WEIGHT_DEVIATION = 0.3
#: Compressing the average may add this share to its error of estimation.
_COMPRESSION_LOSS = 0.003


def blended(fitter: Fitter, data: Observations, default: Fit, report: Report) -> Completion | None:
    """Improves on the `default` fit to `data` and calibrates it, if observations can be spared."""
    random = np.random.default_rng(fitter.seed)
    held_sets = list(folds(data, fitter.symmetric, random))
    if not held_sets:
        return None

    first = fitter.fit(data[~held_sets[0]], Assumptions(), None, lambda _: report(0))
    without, expected = (np.median(x.variances(data[held_sets[0]])) for x in (first, default))
    if without > _CLIFF * expected:
        return None

    def judge(number: int, fitter: Fitter, report: Report) -> tuple[Floats, Floats]:
        training, test = data[~held_sets[number]], data[held_sets[number]]
        fit = fitter.fit(training, Assumptions(), None, _part(report, 0)) if number else first
        members = _members(training, fit, fitter, report)
        predictions = [member.predict(test.rows, test.cols) for member in members]
        return test.values - predictions, fit.variances(test)

    jobs = [partial(judge, number) for number in range(len(held_sets))]
    members, *verdicts = run_all(
        [partial(_members, data, default), *jobs], fitter, len(data), report
    )
    held_errors, variances = (np.hstack(parts) for parts in zip(*verdicts, strict=True))

    rows, cols = random.choice(data.rows, 4 * HELD_OUT), random.choice(data.cols, 4 * HELD_OUT)
    weights = _weights(held_errors, np.array([member.predict(rows, cols) for member in members]))
    completion, uncertainty = self_calibrated(default, data), default.uncertainty
    if weights[0] < 1:
        doubt = uncertainty.row_doubt[rows].mean() + uncertainty.col_doubt[cols].mean()
        left, right, offset = _average(members, weights, _COMPRESSION_LOSS * doubt)
        freedom = weights @ np.array([member.degrees_of_freedom for member in members])
        completion = replace(completion, left=left, right=right, offset=offset)
        completion = symmetrised(completion) if fitter.symmetric else completion
        completion = replace(completion, degrees_of_freedom=float(freedom))
    return calibrated(completion, weights @ held_errors, variances)


def _part(report: Report, member: int) -> Report:
    return lambda done: report((member + done) / (len(_RIVALS) + 1))


def _members(data: Observations, default: Fit, fitter: Fitter, report: Report) -> list[Completion]:
    members = [default.completion]
    for assumptions, is_warm in _RIVALS:
        start = default.completion if is_warm else None
        members.append(fitter.fit(data, assumptions, start, _part(report, len(members))).completion)
    return members


def _weights(errors: Floats, predictions: Floats) -> Floats:
    """Weights that sum to 1, from each member's held-out `errors` and its `predictions` elsewhere.

    All go to the first member unless a blend beats it by more than chance would.
    """
    count, size = errors.shape
    only_first = np.eye(count)[0]
    unit = np.abs(errors).max() or 1.0
    errors, predictions = errors / unit, predictions / unit
    disagreement = errors.var(axis=0)
    if not disagreement.any():
        return only_first
    # The noise that counts is that of the cells where the members disagree.
    noise = np.average(errors.mean(axis=0) ** 2, weights=disagreement)
    # A member that strays further in the final fit than it did in the folds answers for the excess.
    straying = [np.mean((x - np.median(x, axis=0)) ** 2, axis=1) for x in (predictions, errors)]
    excess = np.maximum(straying[0] - 2 * straying[1], 0)
    loss = errors @ errors.T
    weights = _minimise_on_simplex(loss + np.diag(noise / _WEIGHT_DEVIATION**2 + size * excess))
    gains = errors[0] ** 2 - (weights @ errors) ** 2
    chance = 2 * loss[0, 0] / size
    if is_wild(errors[0]):  # one or two cells may be all the gain
        chance = max(chance, 1.5 * gains.std() * math.sqrt(size))
    return weights if gains.sum() > chance else only_first


def _minimise_on_simplex(form: Floats) -> Floats:
    """Minimises wᵀ·form·w, by dropping the most negative weight until none is left."""
    active = np.ones(len(form), dtype=bool)
    while True:
        weights = np.zeros(len(form))
        weights[active] = np.linalg.lstsq(form[np.ix_(active, active)], np.ones(active.sum()))[0]
        if weights.min() >= 0:
            return weights / weights.sum()
        active[weights.argmin()] = False


def _average(
    members: list[Completion], weights: Floats, tolerance: float
) -> tuple[Floats, Floats, float]:
    """Factors and offset of the weighted average, to within a mean square of `tolerance`."""
    used = [(member, weight) for member, weight in zip(members, weights, strict=True) if weight]
    left = np.hstack([member.left * weight for member, weight in used])
    right = np.hstack([member.right for member, _ in used])
    offset = float(sum(member.offset * weight for member, weight in used))
    # With right = basis·root, the singular vectors come from two small eigenproblems.
    squares, axes = np.linalg.eigh(right.T @ right / len(right))
    real = squares > 1e-13 * squares.max(initial=0)
    axes, lengths = axes[:, real], np.sqrt(squares[real])
    root = axes * lengths
    energies, rotation = np.linalg.eigh(root.T @ (left.T @ left / len(left)) @ root)
    kept = np.flatnonzero(np.cumsum(energies.clip(0)) > tolerance)[::-1]
    balance = energies[kept] ** 0.25
    rotation = rotation[:, kept]
    return left @ (root @ rotation / balance), right @ (axes / lengths @ rotation * balance), offset
