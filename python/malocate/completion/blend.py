"""Averages fits made under different assumptions, weighted by their held-out errors."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .._types import Floats, Mask
from ..observations import Observations
from .bayes import Assumptions, Fit, Fitter, self_calibrated
from .model import Completion
from .symmetry import symmetrised
from .uncertainty import calibration_scores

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
#: Folds are added until this many observations have been held out, or all of them.
_HELD_OUT = 2500
_FOLDS = 8
_FEWEST_CELLS = 50
#: With barely enough samples for the rank, holding some out raises the error this much or more,
#: and then a fold says nothing of the full fit.
_CLIFF = 1.7
#: How far, before any evidence, a weight is expected to lie from an equal share.
_WEIGHT_DEVIATION = 0.3
#: Compressing the average may add this share to its error of estimation.
_COMPRESSION_LOSS = 0.003


def blended(
    fitter: Fitter, data: Observations, default: Fit, report: Callable[[float], object]
) -> Completion:
    """Improves on the `default` fit to `data`, and calibrates it on held-out observations."""
    random = np.random.default_rng(fitter.seed)
    folds = list(_folds(data, fitter.symmetric, random))
    if not folds:
        return self_calibrated(default, data)

    def stage(number: int) -> Callable[[float], object]:
        return lambda done: report((number + done) / (len(folds) + 1))

    errors, variances = [], []
    for number, held in enumerate(folds):
        training, test = data[~held], data[held]
        fit = fitter.fit(training, Assumptions(), None, _part(stage(number), 0))
        variances.append(fit.uncertainty.variance(test.rows, test.cols))
        expected = default.uncertainty.variance(test.rows, test.cols)
        if number == 0 and np.median(variances[0]) > _CLIFF * np.median(expected):
            return self_calibrated(default, data)
        members = _members(fitter, training, fit, stage(number))
        errors.append(test.values - [member.predict(test.rows, test.cols) for member in members])
    held_errors = np.hstack(errors)

    members = _members(fitter, data, default, stage(len(folds)))
    rows, cols = random.choice(data.rows, 4 * _HELD_OUT), random.choice(data.cols, 4 * _HELD_OUT)
    weights = _weights(held_errors, np.array([member.predict(rows, cols) for member in members]))
    completion, uncertainty = self_calibrated(default, data), default.uncertainty
    if weights[0] < 1:
        doubt = uncertainty.row_doubt[rows].mean() + uncertainty.col_doubt[cols].mean()
        left, right, offset = _average(members, weights, _COMPRESSION_LOSS * doubt)
        freedom = weights @ np.array([member.degrees_of_freedom for member in members])
        completion = replace(completion, left=left, right=right, offset=offset)
        completion = symmetrised(completion) if fitter.symmetric else completion
        completion = replace(completion, degrees_of_freedom=float(freedom))
    scores = calibration_scores(weights @ held_errors, np.concatenate(variances))
    return replace(completion, uncertainty=replace(uncertainty, scores=scores))


def _folds(data: Observations, symmetric: bool, random: "np.random.Generator") -> Iterator[Mask]:
    """Disjoint held-out sets. Copies of one measurement stay together, or they would leak."""
    rows, cols = data.rows, data.cols
    if symmetric:
        rows, cols = np.minimum(rows, cols), np.maximum(rows, cols)
    _, first, groups = np.unique(
        rows * data.shape[1] + cols, return_index=True, return_inverse=True
    )
    if len(first) < _FEWEST_CELLS:
        return
    count = len(first)
    if not symmetric and (data.values != data.values[first][groups]).any():
        groups, count = np.arange(len(data)), len(data)
    places = random.permutation(count)[groups]
    size = min(math.ceil(count / _FOLDS), max(2 * _HELD_OUT, count // 50))
    for start in range(0, min(count, _HELD_OUT), size):
        yield (start <= places) & (places < start + size)


def _part(report: Callable[[float], object], member: int) -> Callable[[float], object]:
    return lambda done: report((member + done) / (len(_RIVALS) + 1))


def _members(
    fitter: Fitter, data: Observations, default: Fit, report: Callable[[float], object]
) -> list[Completion]:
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
    gain = loss[0, 0] - weights @ loss @ weights
    return weights if gain > 2 * loss[0, 0] / size else only_first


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
