"""How far a mean may lie above that of a sample."""

import math
from typing import NamedTuple

import numpy as np

from .._types import Floats


class Figure(NamedTuple):
    """An estimate, its standard error, and how far the truth may lie on the side that matters."""

    mean: float
    spread: float = 0.0
    margin: float = 0.0


def standard_error(sample: Floats) -> float:
    if len(sample) < 2 or not (unit := float(np.ptp(sample))):
        return 0.0
    return unit * float(np.std(sample / unit, ddof=1)) / math.sqrt(len(sample))


def margin(sample: Floats, extreme: float, z: float) -> float:
    """The margin at the normal quantile `z`, if no value exceeds `extreme`.

    This is a quantile of the Bayesian bootstrap of the sample plus the extreme value (Gaffke's
    bound), through the gamma distribution with the same three moments (Wilson and Hilferty).
    """
    extended = np.append(sample, extreme)
    size, mean = len(extended), float(extended.mean())
    # Cubes of squared residuals would overflow.
    unit = float(np.ptp(extended))
    if not unit:
        return 0.0
    deviations = (extended - mean) / unit
    squares = deviations * deviations
    variance = float(squares.mean()) / (size + 1)
    skew = 2 * float((squares * deviations).mean()) / ((size + 1) * (size + 2)) / variance**1.5
    step = z / 6 - skew / 36
    reach = 2 * math.sqrt(variance) * step * (3 + 3 * skew * step + (skew * step) ** 2)
    return max(mean + unit * reach - float(sample.mean()), 0.0)


def trust_in(forecast: float, vagueness: float, measured: float, spread: float) -> float:
    """The weight of a forecast against a measurement, given the standard errors of the two.

    What chance does not explain of their gap is put down to the forecast.
    """
    return (
        (spread / max(math.hypot(spread, vagueness), abs(forecast - measured))) ** 2
        if spread
        else 0.0
    )
