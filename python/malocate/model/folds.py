"""Holding out observations, to choose between fits and to calibrate their intervals."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._types import Floats, Mask
from ..data.observations import Observations
from .completion import Completion
from .symmetry import cell_keys
from .uncertainty import calibration_scores

#: Folds are added until this many observations have been held out, or all of them.
HELD_OUT = 2500
_FOLDS = 8
_FEWEST_CELLS = 50


def folds(data: Observations, symmetric: bool, random: np.random.Generator) -> Iterator[Mask]:
    """Disjoint held-out sets. Copies of one measurement stay together, or they would leak."""
    _, first, groups = np.unique(cell_keys(data, symmetric), return_index=True, return_inverse=True)
    if len(first) < _FEWEST_CELLS:
        return
    count = len(first)
    if not symmetric and (data.values != data.values[first][groups]).any():
        groups, count = np.arange(len(data)), len(data)
    places = random.permutation(count)[groups]
    size = min(math.ceil(count / _FOLDS), max(2 * HELD_OUT, count // 50))
    for start in range(0, min(count, HELD_OUT), size):
        yield (start <= places) & (places < start + size)


def calibrated(completion: Completion, errors: Floats, variances: Floats) -> Completion:
    """Sets the intervals from held-out `errors` and the `variances` predicted for them."""
    assert completion.uncertainty
    scores = calibration_scores(errors, variances)
    return replace(completion, uncertainty=replace(completion.uncertainty, scores=scores))
