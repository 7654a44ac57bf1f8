"""One market's observations, made ready for fitting."""

from typing import NamedTuple

import numpy as np

from .._types import Shape, ValueRange
from ..data.axis import Axis
from ..data.observations import Observations
from .likelihood import Likelihood, plain_likelihood
from .posterior import Occupied
from .screening import find_wild
from .survey import Survey
from .symmetry import mirrored
from .units import robust_scores

#: The scales of a low-rank matrix's lines seldom differ by more than the first ratio, unless it
#: has a rank of 1 or 2 and little noise. They do not differ by the second.
MAYBE_OWN_UNITS, OWN_UNITS = 4, 300
#: In a squarer table, lines of different scales are large and small ones of one kind.
_CASES_PER_VARIABLE = 4
#: Leave-one-out errors are approximate, and too small in lines with fewer observations than this.
SHORT_LINE = 8
#: A shape is nearly empty if it has this many lines, and this many for each observation.
_MANY_LINES, _LINES_PER_OBSERVATION = 50_000, 8


class Table(NamedTuple):
    #: Without wild values, mirrored if `symmetric`, and packed if `occupied`.
    data: Observations
    axes: tuple[Axis, Axis]
    #: With the identity link.
    likelihood: Likelihood
    survey: Survey
    symmetric: bool = False
    #: The observations that are not wild, as they were given.
    given: Observations = Observations([], [], [], (1, 1))
    wild: Observations | None = None
    occupied: Occupied | None = None
    #: The axis whose lines differ most in scale, and by what ratio.
    uneven_axis: int = 1
    unevenness: float = 1.0


def prepare(
    data: Observations,
    axes: tuple[Axis, Axis],
    kind: str,
    value_range: ValueRange | None,
    symmetric: bool,
    is_alone: bool,
) -> Table:
    occupied = None
    is_plain = is_alone and all(x.features is None and x.positions is None for x in axes)
    if is_plain and sum(data.shape) > max(_MANY_LINES, _LINES_PER_OBSERVATION * len(data)):
        lines = [np.append(data.rows, data.cols)] * 2 if symmetric else [data.rows, data.cols]
        occupied = Occupied(np.unique(lines[0]), np.unique(lines[1]), data.shape)
    seen = occupied.packed(data) if occupied else data
    if occupied:
        axes = Axis(seen.shape[0]), Axis(seen.shape[1])

    survey = Survey.of(seen)
    is_wild = find_wild(seen, seen.values, survey.low, survey.high)
    tame = seen if is_wild is None else seen[~is_wild]
    survey = survey if is_wild is None else Survey.of(tame)
    has_levels = kind in ("binary", "ordinal")
    axis, ratio = (1, 1.0) if symmetric or has_levels else _unevenness(survey, tame.shape)
    if ratio > OWN_UNITS:
        scores = robust_scores(seen, axis)
        is_wild = find_wild(seen, scores, scores.min(), scores.max())
        survey = Survey.of(tame := seen if is_wild is None else seen[~is_wild])
    likelihood = plain_likelihood(tame.values, survey, kind, value_range)

    given, wild = (data, None) if is_wild is None else (data[~is_wild], data[is_wild])
    tame = mirrored(tame) if symmetric else tame
    return Table(tame, axes, likelihood, survey, symmetric, given, wild, occupied, axis, ratio)


def _unevenness(survey: Survey, shape: Shape) -> tuple[int, float]:
    """The axis whose lines may be variables with units of their own, and their ratio of scales."""
    # Variables are usually the columns, and never far outnumber the cases.
    sides = (1, 0) if shape[0] < _CASES_PER_VARIABLE * shape[1] else (1,)
    ratio, axis = max((survey.scale_ratios[side], side) for side in sides)
    if ratio > OWN_UNITS:
        return axis, ratio
    if shape[1 - axis] < _CASES_PER_VARIABLE * shape[axis]:
        return axis, 1.0
    # Counts vary as the root of their size.
    return axis, ratio**0.5 if survey.are_whole and survey.low == 0 else ratio
