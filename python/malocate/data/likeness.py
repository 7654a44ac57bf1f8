"""How alike lines are by their features and coordinates: the terms of a kernel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices
from .features import Features, Table

type Singles = NDArray[np.float32]

#: Up to this many features, each has an effect of its own, so that useless ones blur little.
#: Among thousands of markers none stands out, and distance alone predicts best.
_FEW_FEATURES = 100
#: Distances over many features all lie near their mean, so the kernel falls faster there.
_CONTRAST = 2
#: Bumps at these scores span the smooth functions of one feature.
_KNOTS = np.arange(-3.5, 4, 0.7, dtype=np.float32)
#: Features are converted this many values at a time, so that markers stay compact.
_BLOCK_VALUES = 2**22


class _Scores(NamedTuple):
    """Features as coordinates, which are centred, and zero in the gaps."""

    points: Singles
    #: For each line, the variance of the coordinates that it lacks.
    doubt: Singles


def feature_terms(features: Features, counts: Indices, landmarks: Indices) -> list[Singles]:
    """Kernels between every line and the `landmarks`. A line stands for `counts` equal ones."""
    are_few = len(features.names) <= _FEW_FEATURES
    shape = len(features), len(landmarks)
    distances, linear, smooth = (np.zeros(shape, np.float32) for _ in range(3))
    for block, is_graded in _blocks(features, counts, len(landmarks)):
        scores = even = _centred(block)
        if are_few:
            linear += scores.points @ scores.points[landmarks].T
            bumps = scores.points
            if is_graded:
                tamed = _tamed(block)
                even = _centred(tamed)
                bumps = _centred(np.exp(-((tamed[..., None] - _KNOTS) ** 2))).points
            smooth += bumps @ bumps[landmarks].T
        distances += _square_distances(even, landmarks)
    # The rational quadratic kernel mixes Gaussian kernels of all widths, so none need be chosen.
    if are_few:
        return [linear, smooth, 1 / (1 + _relative(distances, landmarks))]
    return [1 / (1 + _CONTRAST * _relative(distances, landmarks))]


def coordinate_term(coordinates: Floats, landmarks: Indices) -> Singles:
    """The exponential kernel, which suits rough fields. Coordinates share one unit."""
    from scipy.spatial.distance import cdist

    points = coordinates / (np.abs(coordinates).max() or 1)
    distances = cdist(points, points[landmarks], "sqeuclidean").astype(np.float32)
    return np.exp(-np.sqrt(_relative(distances, landmarks)))


def _blocks(
    features: Features, counts: Indices, most_levels: int
) -> Iterator[tuple[Singles, bool]]:
    """Columns on a common scale, with NaN in the gaps, and whether they are graded numbers."""
    width = max(_BLOCK_VALUES // len(features), 1)
    numbers = np.setdiff1d(np.arange(len(features.names)), list(features.levels))
    for first in range(0, len(numbers), width):
        yield from _scaled(features.values.take(numbers[first : first + width], axis=1))
    waiting: list[Singles] = []
    waiting_width = 0
    for number in features.levels:
        waiting.append(_indicators(features.values[:, number], counts, most_levels))
        if (waiting_width := waiting_width + waiting[-1].shape[1]) >= width:
            yield np.hstack(waiting), False
            waiting, waiting_width = [], 0
    if waiting_width:
        yield np.hstack(waiting), False


def _scaled(values: Table) -> Iterator[tuple[Singles, bool]]:
    """Graded numbers get variance 1. Flags and doses of an allele run from -1 to 1 instead,
    since a rare one has no larger effect for being rare."""
    values = values.astype(np.promote_types(values.dtype, np.float32))
    low, high = np.fmin.reduce(values) / 2, np.fmax.reduce(values) / 2
    varies = high - low > 4 * np.finfo(float).eps * np.abs(high)
    values -= low + high
    values /= np.where(varies, high - low, np.inf)
    spans = values.astype(np.float32, copy=False)
    is_graded = (np.abs(spans - np.rint(spans)) > 1e-6).any(axis=0)
    if (is_flag := varies & ~is_graded).any():
        yield spans if is_flag.all() else spans.compress(is_flag, axis=1), False
    if is_graded.any():
        yield _standardised(spans.compress(is_graded, axis=1)), True


def _indicators(codes: Table, counts: Indices, most_levels: int) -> Singles:
    """Categories lie as far apart as the ends of a flag. One that occurs once tells nothing."""
    known = ~np.isnan(codes)
    totals = np.bincount(codes[known].astype(np.int64), counts[known])
    commonest = np.argsort(-totals, kind="stable")[: min(np.sum(totals > 1), most_levels)]
    indicators = np.float32(2**0.5) * (codes[:, None] == commonest)
    indicators[~known] = np.nan
    return indicators


def _standardised(block: Singles) -> Singles:
    return (block - np.nanmean(block, axis=0)) / np.nanstd(block, axis=0)


def _tamed(block: Singles) -> Singles:
    """Half-way to normal scores, so that a long tail leaves the bulk of the lines apart."""
    from scipy.special import ndtri

    scores = np.empty_like(block)
    for column, out in zip(block.T, scores.T, strict=True):
        ordered = np.sort(column[~np.isnan(column)])
        ranks = ordered.searchsorted(column, "left") + ordered.searchsorted(column, "right")
        out[:] = ndtri(ranks / (2 * len(ordered)))
    return _standardised(block + scores)


def _centred(block: Singles) -> _Scores:
    points = block.reshape(len(block), -1)
    gaps = np.isnan(points)
    if not gaps.any():
        return _Scores(points - points.mean(axis=0), np.zeros(len(points), np.float32))
    points = np.where(gaps, 0, points - np.nanmean(points, axis=0))
    variances = (points**2).sum(axis=0) / (~gaps).sum(axis=0, dtype=np.float32)
    return _Scores(points, gaps @ variances)


def _square_distances(scores: _Scores, landmarks: Indices) -> Singles:
    """Expected ones: two lines are no more alike for both having gaps."""
    points, doubt = scores
    norms = np.vecdot(points, points) + doubt
    others = points if len(landmarks) == len(points) else points[landmarks]  # halves the product
    return (norms[:, None] + norms[landmarks] - 2 * (points @ others.T)).clip(0)


def _relative(distances: Singles, landmarks: Indices) -> Singles:
    return distances / (distances[landmarks].mean() or 1)
