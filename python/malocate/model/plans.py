"""The models that the sampler may run on a group of markets."""

from collections.abc import Sequence

import numpy as np

from .._types import Floats, Indices
from .sampling import MOST_RANK, Plan, with_spare_components
from .stack import Stack
from .structure import Structure, has_empty_lines, shows_order
from .table import Table
from .terms import Term, pattern_term, side_terms
from .view import View

#: Latent values vary more than the levels that they are rounded to, and leave less to noise.
_PROBIT_GAIN, _LEAST_PROBIT_NOISE = 1.15, 0.05


def plan_alone(table: Table, view: View, structure: Structure, most_rank: int = MOST_RANK) -> Plan:
    terms: list[Term] = []
    for side, axis in enumerate(table.axes):
        terms += side_terms(side, [axis], [np.arange(axis.size)], structure)
        if (features := view.found.features[side]).size:
            terms.append(pattern_term(side, features))
    rows, cols = (x[:, : 1 + most_rank] for x in view.found.mean.coordinates())
    fewest = min(table.data.shape)
    if any(structure.described):
        # A chain that starts with a component for every line has no noise, and barely moves.
        # Spare ones may go that far, since features tell them from noise.
        kept, fewest = max(2 * fewest // 3, 1), 3 * fewest // 2 + 1
        rows, cols = rows[:, :kept], cols[:, :kept]
    start, noise = _for_link(view, with_spare_components((rows, cols), fewest), view.found.noise)
    # Order alone adds little to a line that has cells of its own.
    knows_more = any(structure.described) or any(has_empty_lines(table, side) for side in (0, 1))
    is_plain = not (structure and knows_more) and view.likelihood.link != "probit"
    return Plan([view], [start], [noise], terms, is_plain)


def plan_jointly(
    tables: Sequence[Table], stack: Stack, nodes: Sequence[Sequence[Indices]], structure: Structure
) -> Plan:
    """One model of all the markets. It starts from the `stack`, whose components correspond."""
    views, found, places = stack
    rows, cols = with_spare_components(found.mean.coordinates(), min(map(len, found.factors)))
    starts, noises = zip(
        *(
            _for_link(view, (rows[row_places], cols[col_places]), found.noise)
            for view, row_places, col_places in zip(views, *places, strict=True)
        ),
        strict=True,
    )
    # A shared side's order shows far better in all the markets together.
    ordered = [
        structure.ordered[side]
        or (at is nodes[side] and shows_order(tables[0].axes[side], at[0], found.mean, side))
        for side, at in enumerate(places)
    ]
    structure = structure._replace(ordered=(ordered[0], ordered[1]))
    terms = [
        term
        for side in (0, 1)
        for term in side_terms(side, [x.axes[side] for x in tables], nodes[side], structure)
    ]
    return Plan(views, starts, noises, terms)


def _for_link(
    view: View, start: tuple[Floats, Floats], noise: float
) -> tuple[tuple[Floats, Floats], float]:
    if view.likelihood.link != "probit":
        return start, max(noise, 1e-8)
    gains = np.full(start[0].shape[1], _PROBIT_GAIN**0.5)
    gains[0] = _PROBIT_GAIN
    noise = max(1 - _PROBIT_GAIN**2 * (1 - noise), noise / 2, _LEAST_PROBIT_NOISE)
    return (start[0] * gains, start[1] * gains), noise
