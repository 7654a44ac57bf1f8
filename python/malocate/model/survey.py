"""What the values show before any fit."""

from typing import NamedTuple

from .._native import core
from ..data.observations import Observations

#: The longest rating scale in common use has eleven points.
MOST_EVIDENT_LEVELS = 11


class Survey(NamedTuple):
    """cpp/bayes/survey.hpp explains each."""

    size: int
    low: float
    high: float
    mean: float
    deviation: float
    are_whole: bool
    levels: list[float]
    highest_count: int
    scale_ratios: list[float]

    @classmethod
    def of(cls, data: Observations) -> Survey:
        return cls(len(data), **core.survey(data, MOST_EVIDENT_LEVELS))
