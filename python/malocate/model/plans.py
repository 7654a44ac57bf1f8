"""The models that the sampler may run on a group of markets."""

from collections.abc import Sequence

import numpy as np

from .._types import Floats, Indices
from ..data.sharing import is_shared
from .pool import stacked
from .sampling import Plan, with_spare_components
from .search import Runner
from .structure import Structure, shows_order
from .table import Table
from .terms import Term, pattern_term, side_terms
from .view import View

#: The stacked fit grows for about this many rounds. Sampling costs the square of its rank, and
#: markets that need more share little.
_STACKED_ROUNDS = 12
#: Latent values vary more than the levels that they are rounded to, and leave less to noise.
_PROBIT_GAIN, _LEAST_PROBIT_NOISE = 1.15, 0.05


def plan_alone(table: Table, view: View, structure: Structure) -> Plan:
    terms: list[Term] = []
    for side, axis in enumerate(table.axes):
        terms += side_terms(side, [axis], [np.arange(axis.size)], structure)
        if (features := view.found.features[side]).size:
            terms.append(pattern_term(side, features))
    start = with_spare_components(view.found.mean.coordinates(), min(table.data.shape))
    start, noise = _for_link(view, start, view.found.noise)
    is_plain = not structure and view.likelihood.link != "probit"
    return Plan([view], [start], [noise], terms, is_plain)


def plan_jointly(
    tables: Sequence[Table],
    views: Sequence[View],
    nodes: Sequence[Sequence[Indices]],
    structure: Structure,
    runner: Runner,
) -> tuple[Plan, float]:
    """One model of all the markets, and the error of the stacked quick fit that it starts from.

    That fit joins the markets along one shared side, so that their components correspond.
    """
    scores = {at: view.scores(tables[at].data) for at, view in enumerate(views)}
    rounds = _STACKED_ROUNDS + max(view.found.factors[0].shape[1] for view in views) // 4
    stacks = []
    for side in (0, 1):
        if is_shared(nodes[side]):
            ends = np.cumsum([len(x) for x in nodes[1 - side]])
            apart = np.split(np.arange(ends[-1]), ends[:-1])
            places = (nodes[0], apart) if side == 0 else (apart, nodes[1])
            stacks.append((runner.search(stacked(scores, places), None, max_rounds=rounds), places))
    found, places = min(stacks, key=lambda stack: stack[0].error)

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
    return Plan(views, starts, noises, terms), found.error


def _for_link(
    view: View, start: tuple[Floats, Floats], noise: float
) -> tuple[tuple[Floats, Floats], float]:
    if view.likelihood.link != "probit":
        return start, max(noise, 1e-8)
    gains = np.full(start[0].shape[1], _PROBIT_GAIN**0.5)
    gains[0] = _PROBIT_GAIN
    noise = max(1 - _PROBIT_GAIN**2 * (1 - noise), noise / 2, _LEAST_PROBIT_NOISE)
    return (start[0] * gains, start[1] * gains), noise
