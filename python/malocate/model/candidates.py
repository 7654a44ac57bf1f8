"""The models that may suit a group of markets: under each link, jointly and alone."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..data.sharing import is_shared, shared_nodes
from .calibration import FEWEST_CELLS
from .plans import plan_alone, plan_jointly
from .pool import Pool
from .search import Runner
from .smoothing import error_as_picture
from .stack import Stack
from .structure import Structure, has_empty_lines
from .table import Table
from .trials import Candidate
from .view import View, best_views, common_view

#: Stacked, markets have components in common if the error grows by less than the first factor,
#: and the rank goes less than the second share of the way to the sum of theirs.
_RELATED_ERROR, _RELATED_RANK = 1.5, 0.6
#: A table is a picture if a field has this share of the quick fit's error. It keeps this rank.
_PICTURE_ERROR, _PICTURE_RANK = 0.7, 4


class Options(NamedTuple):
    candidates: list[Candidate]
    #: Where there is no candidate: the quick fits, to which the sampler could add nothing.
    views: Sequence[View] = ()
    has_borrowed: bool = False


def candidates_for(
    tables: Sequence[Table],
    plain: Mapping[int, View],
    structure: Structure,
    are_settled: bool,
    runner: Runner,
) -> Options:
    @cache
    def own_views(at: int) -> list[View]:
        return [plain[at]] if are_settled else best_views(tables[at], plain[at], runner)

    def alone() -> list[Candidate]:
        return [
            [plan_alone(table, view, structure) for table, view in zip(tables, views, strict=True)]
            for views in zip(*map(own_views, plain), strict=False)
        ]

    if len(tables) == 1:
        if view := _as_picture(tables[0], plain[0], structure, runner):
            return Options([[plan_alone(tables[0], view, structure, _PICTURE_RANK)]])
        return Options(_with_field(tables[0], plain[0], alone(), structure, runner))

    nodes = [shared_nodes([x.axes[side] for x in tables]) for side in (0, 1)]
    pool = Pool.of(tables, plain, nodes, structure)
    others = {at: own_views(at)[0] for at in plain if at not in pool.members}
    links = () if are_settled else pool.links
    stacks = [
        Stack.of(tables, [x for _, x in sorted((pool.views(link) | others).items())], nodes, runner)
        for link in (links if links == ("probit",) else ("identity", *links))
    ]
    first, may_part = stacks[0], len(plain) == len(tables)
    ratio = first.found.error / _error_alone(tables, plain, first.views)
    if are_settled and may_part:
        if ratio <= 1 and first.is_one_matrix and not all(map(is_shared, nodes)):
            return Options([], list(map(first.part, plain)), has_borrowed=True)
        if ratio > (_RELATED_ERROR if first.added_rank < _RELATED_RANK else 1):
            return Options([], list(plain.values()))
    joint: list[Candidate] = [[plan_jointly(tables, x, nodes, structure)] for x in stacks]
    return Options(joint + alone() if may_part and ratio > 1 and not are_settled else joint)


def _as_picture(table: Table, plain: View, structure: Structure, runner: Runner) -> View | None:
    """If a field alone is so much better that links and more components would add nothing."""
    is_possible = structure.is_smooth and all(structure.ordered) and len(table.data) >= FEWEST_CELLS
    if not is_possible or structure.needs_own_units(table):
        return None
    view = plain if plain.units.axis is None else common_view(table, None, runner)
    return view if error_as_picture(table, view) < _PICTURE_ERROR else None


def _with_field(
    table: Table, plain: View, candidates: list[Candidate], structure: Structure, runner: Runner
) -> list[Candidate]:
    """Adds one that can take a field, if the first cannot."""
    if not (structure.is_smooth and _bars_field(table, candidates[0][0].views[0], structure)):
        return candidates
    if (side := plain.units.axis) is None:
        return [*candidates, [plan_alone(table, plain, structure)]]
    view = best_views(table, common_view(table, None, runner), runner)[0]
    common = [plan_alone(table, view, structure)]
    # Units of their own would be guessed for lines never seen, which no held-out cell shows.
    is_guess = structure.ordered[side] and has_empty_lines(table, side)
    return [common] if is_guess else [*candidates, common]


def _bars_field(table: Table, view: View, structure: Structure) -> bool:
    """Levels of a latent value take no field, and units for each line would break one up."""
    if view.likelihood.link == "probit":
        return all(structure.ordered) or not any(structure.ordered)
    return view.units.axis is not None and not structure.needs_own_units(table)


def _error_alone(
    tables: Sequence[Table], plain: Mapping[int, View], views: Sequence[View]
) -> float:
    """The quick fits' expected error, in the standard units of `views`."""
    errors = []
    for at, view in plain.items():
        data = tables[at].data
        own, common = (x.units.at(data.rows[:1024], data.cols[:1024])[1] for x in (view, views[at]))
        is_latent = views[at].likelihood.link == "probit"
        errors.append(view.found.error * (1 if is_latent else np.mean((own / common) ** 2)))
    return float(np.average(errors, weights=[x.found.cells for x in plain.values()])) or 1e-300
