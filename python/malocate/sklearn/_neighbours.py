"""Rows of a tall table often lie in clusters or along curves, which their neighbours trace."""

import numpy as np

from .._types import Floats

NEIGHBOURS = 15
#: A row's own guessed cells do little more than break ties in its distances.
_TRUST_IN_GUESSES = 0.01
_ROWS_PER_SEARCH = 256
#: Rows this close in squared standard units are copies.
_COPY = 1e-6


def neighbourhood_means(
    reference: Floats, scores: Floats, filled: Floats, *, are_reference: bool = False
) -> Floats:
    """For each row of `scores`, `filled` in its gaps, a mean of the nearest `reference` rows.

    A row is not its own neighbour: copies of it are passed over, and so is the reference row of
    the same number if the rows `are_reference`.
    """
    terms = np.vstack([reference.T**2, -2 * reference.T, np.ones(len(reference))])
    trust = np.where(np.isnan(scores), _TRUST_IN_GUESSES, 1)
    weighted = trust * filled
    queries = np.column_stack([trust, weighted, np.vecdot(weighted, filled)])
    means = np.empty_like(filled)
    for first in range(0, len(filled), _ROWS_PER_SEARCH):
        part = slice(first, first + _ROWS_PER_SEARCH)
        distances = queries[part] @ terms
        distances[distances < _COPY] = np.inf
        if are_reference:
            np.fill_diagonal(distances[:, part], np.inf)
        nearest = distances.argpartition(NEIGHBOURS)[:, :NEIGHBOURS]
        weights = 1 / np.minimum(np.take_along_axis(distances, nearest, axis=1), 1e100)
        weights /= weights.sum(axis=1, keepdims=True)
        means[part] = np.vecmat(weights, reference[nearest])
    return means


def best_weight(errors: Floats, changes: Floats) -> float:
    """The share of `changes` that best removes `errors`. The prior is ½, give or take ¼."""
    if not (square := changes @ changes):
        return 0.0
    prior = 16 * (errors - changes / 2) ** 2 @ changes**2 / square
    return min(max(float((errors @ changes + prior / 2) / (square + prior)), 0.0), 1.0)
