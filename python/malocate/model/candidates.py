"""The models that may suit a group of markets: under each link, jointly and alone."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from ..data.sharing import shared_nodes
from .likelihood import curved_links
from .plans import plan_alone, plan_jointly
from .pool import Pool
from .search import Runner
from .selection import Candidate
from .structure import Structure
from .table import OWN_UNITS, Table
from .view import View, curved_view

#: Markets whose stacked fit has this share of their own error need not be tried alone.
_PLAINLY_ALIKE = 0.9


def candidates_for(
    tables: Sequence[Table],
    plain: Mapping[int, View],
    structure: Structure,
    are_settled: bool,
    runner: Runner,
) -> list[Candidate]:
    """None, if the quick fits `are_settled` and have nothing to lend each other."""
    links = {at: () if are_settled else _links(tables[at]) for at in plain}

    @cache
    def own_view(at: int, link: str | None) -> View:
        return curved_view(tables[at], link, plain[at], runner) if link else plain[at]

    def own_views(turn: int | None, markets: Sequence[int]) -> dict[int, View]:
        return {at: own_view(at, _link(links[at], turn)) for at in markets}

    candidates: list[Candidate] = []
    may_part = len(plain) == len(tables)
    if len(tables) > 1:
        nodes = [shared_nodes([x.axes[side] for x in tables]) for side in (0, 1)]
        pool = Pool.of(tables, plain, nodes)
        others = [at for at in plain if at not in pool.members]
        pool_links = () if are_settled else pool.links
        ratios = []
        for turn in _turns([pool_links, *(links[at] for at in others)], structure):
            views = pool.views(_link(pool_links, turn) or "identity") | own_views(turn, others)
            plan, error = plan_jointly(
                tables, [views[at] for at in sorted(views)], nodes, structure, runner
            )
            candidates.append([plan])
            ratios.append(error / _error_alone(tables, plain, views))
        if are_settled and may_part and ratios[0] > 1:
            return []
        may_part &= ratios[0] > _PLAINLY_ALIKE
    if may_part:
        for turn in _turns(list(links.values()), structure):
            views = own_views(turn, list(plain))
            candidates.append([plan_alone(tables[at], views[at], structure) for at in views])
    return candidates


def _links(table: Table) -> tuple[str, ...]:
    has_own_units = table.unevenness > OWN_UNITS
    return () if has_own_units else curved_links(table.likelihood, table.data.values)


def _turns(links: Sequence[tuple[str, ...]], structure: Structure) -> Iterator[int | None]:
    """Each market takes its curved links in turn, after None for the identity."""
    curved = {x for x in links if x}
    # A latent variable suits levels better, unless a field, which it cannot take, suits them more.
    if curved != {("probit",)} or any(structure.ordered):
        yield None
    yield from range(max(map(len, curved), default=0))


def _link(links: tuple[str, ...], turn: int | None) -> str | None:
    return links[min(turn, len(links) - 1)] if links and turn is not None else None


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
