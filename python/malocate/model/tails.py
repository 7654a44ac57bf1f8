"""How heavy the tails of a sample are."""

import numpy as np

from .._types import Floats

#: No product of normal factors has tails this heavy.
_WILD_KURTOSIS = 20


def kurtosis(deviations: Floats) -> float:
    squares = np.square(deviations / (max(deviations.max(), -deviations.min()) or 1))
    return (
        len(squares) * float(np.einsum("i,i", squares, squares)) / (float(squares.sum()) ** 2 or 1)
    )


def is_wild(deviations: Floats) -> bool:
    return kurtosis(deviations) > _WILD_KURTOSIS
