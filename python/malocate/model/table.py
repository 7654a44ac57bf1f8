"""One market's observations, made ready for fitting."""

from typing import NamedTuple

import numpy as np

from .._types import Mask, ValueRange
from ..data.axis import Axis
from ..data.observations import Observations
from .likelihood import Likelihood, plain_likelihood
from .posterior import Occupied
from .screening import find_wild
from .survey import Survey
from .symmetry import mirrored
from .units import robust_units

#: The scales of a low-rank matrix's lines seldom differ by more than the first ratio, unless it
#: has a rank of 1 or 2 and little noise. They do not differ by the second.
MAYBE_OWN_UNITS, OWN_UNITS = 4, 300
#: In a squarer table, lines are large and small ones of one kind, up to the second ratio of scales.
_CASES_PER_VARIABLE, _UNLIKE = 4, 30
#: Leave-one-out errors are approximate, and too small in lines with fewer observations than this.
SHORT_LINE = 8
#: A value is ordinary within so many median deviations of its line's median.
_ORDINARY = 5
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

    may_have_units = not (symmetric or kind in ("binary", "ordinal"))

    def without(is_wild: Mask | None, survey: Survey) -> tuple[Observations, Survey, int, float]:
        tame = seen if is_wild is None else seen[~is_wild]
        survey = survey if is_wild is None else Survey.of(tame)
        return tame, survey, *(_unevenness(tame, survey) if may_have_units else (1, 1.0))

    whole = Survey.of(seen)
    is_wild = find_wild(seen, seen.values, whole.low, whole.high)
    tame, survey, axis, ratio = without(is_wild, whole)
    # A large variable hides the wild values of small ones, and these in turn even out the scales.
    if ratio > MAYBE_OWN_UNITS or (may_have_units and _recurs_below_zero(tame, survey)):
        scores = robust_units(seen, axis).scores(seen, seen.values)
        is_wild = find_wild(seen, scores, scores.min(), scores.max())
        tame, survey, axis, ratio = without(is_wild, whole)
    likelihood = plain_likelihood(tame.values, survey, kind, value_range)

    given, wild = (data, None) if is_wild is None else (data[~is_wild], data[is_wild])
    tame = mirrored(tame) if symmetric else tame
    return Table(tame, axes, likelihood, survey, symmetric, given, wild, occupied, axis, ratio)


def _unevenness(data: Observations, survey: Survey) -> tuple[int, float]:
    """The axis whose lines may be variables with units of their own, and their ratio of scales."""
    shape, found = data.shape, (1, 1.0)

    def telling(ratio: float, axis: int) -> float:
        if ratio > OWN_UNITS:
            return ratio
        # Counts vary as the root of their size.
        ratio = ratio**0.5 if survey.are_whole and survey.low == 0 else ratio
        cases = shape[1 - axis] / shape[axis]
        is_unlike = axis == 1 and cases > 1 and ratio > _UNLIKE
        return ratio if cases >= _CASES_PER_VARIABLE or is_unlike else 1.0

    # Variables are usually the columns, and never far outnumber the cases.
    for axis in (1,) if shape[0] >= _CASES_PER_VARIABLE * shape[1] else (1, 0):
        if telling(survey.scale_ratios[axis], axis) > MAYBE_OWN_UNITS:
            # One large value, or one large column, must not make a row look large.
            centres, scales = robust_units(data, axis).at(data.rows, data.cols)
            reach = _ORDINARY * scales
            tamed = data.with_values(data.values.clip(centres - reach, centres + reach))
            if (ratio := telling(Survey.of(tamed).scale_ratios[axis], axis)) > found[1]:
                found = axis, ratio
    return found


def _recurs_below_zero(data: Observations, survey: Survey) -> bool:
    """Whether the lowest value looks like a failure code."""
    is_possible = survey.low < 0 and not survey.levels
    return is_possible and int(np.count_nonzero(data.values == survey.low)) > 2
