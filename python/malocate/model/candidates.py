"""The models that may suit a group of markets: under each link, jointly and alone."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from ..data.sharing import shared_nodes
from .plans import plan_alone, plan_jointly
from .pool import Pool
from .search import Runner
from .structure import Structure, has_empty_lines
from .table import Table
from .trials import Candidate
from .view import View, best_views, common_view


def candidates_for(
    tables: Sequence[Table],
    plain: Mapping[int, View],
    structure: Structure,
    are_settled: bool,
    runner: Runner,
) -> list[Candidate]:
    """None, if the quick fits `are_settled` and have nothing to lend each other."""

    @cache
    def own_views(at: int) -> list[View]:
        return [plain[at]] if are_settled else best_views(tables[at], plain[at], runner)

    candidates: list[Candidate] = []
    may_part = len(plain) == len(tables)
    if len(tables) > 1:
        nodes = [shared_nodes([x.axes[side] for x in tables]) for side in (0, 1)]
        pool = Pool.of(tables, plain, nodes, structure)
        others = [at for at in plain if at not in pool.members]
        ratios = []
        links = () if are_settled else pool.links
        for link in links if links == ("probit",) else ("identity", *links):
            views = pool.views(link) | {at: own_views(at)[0] for at in others}
            plan, error = plan_jointly(
                tables, [views[at] for at in sorted(views)], nodes, structure, runner
            )
            candidates.append([plan])
            ratios.append(error / _error_alone(tables, plain, views))
        may_part &= ratios[0] > 1
        if are_settled and may_part:
            return []
    if may_part:
        candidates += (
            [plan_alone(table, view, structure) for table, view in zip(tables, views, strict=True)]
            for views in zip(*map(own_views, plain), strict=False)
        )
    if (
        len(tables) == 1
        and structure.is_smooth
        and _bars_field(tables[0], own_views(0)[0], structure)
    ):
        view = plain[0]
        if view.units.axis is not None:
            view = best_views(tables[0], common_view(tables[0], None, runner), runner)[0]
        # Units of their own would be guessed for lines never seen, which no held-out cell shows.
        side = plain[0].units.axis
        if side is not None and structure.ordered[side] and has_empty_lines(tables[0], side):
            candidates = []
        candidates.append([plan_alone(tables[0], view, structure)])
    return candidates


def _bars_field(table: Table, view: View, structure: Structure) -> bool:
    """Levels of a latent value take no field, and units for each line would break one up."""
    if view.likelihood.link == "probit":
        return all(structure.ordered) or not any(structure.ordered)
    return view.units.axis is not None and not structure.needs_own_units(table)


def _error_alone(
    tables: Sequence[Table], plain: Mapping[int, View], views: Mapping[int, View]
) -> float:
    """The quick fits' expected error, in the standard units of `views`."""
    errors = []
    for at, view in plain.items():
        data = tables[at].data
        own, common = (x.units.at(data.rows[:1024], data.cols[:1024])[1] for x in (view, views[at]))
        is_latent = views[at].likelihood.link == "probit"
        errors.append(view.found.error * (1 if is_latent else np.mean((own / common) ** 2)))
    return float(np.average(errors, weights=[x.found.cells for x in plain.values()])) or 1e-300
