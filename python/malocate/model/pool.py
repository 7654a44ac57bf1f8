"""Markets whose values are of one sort get one link and one set of units, as if stacked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._types import Indices
from ..data.observations import Observations
from .likelihood import TELLING, Likelihood, curved_links, with_link
from .stack import stacked
from .structure import Structure
from .survey import Survey
from .table import Table
from .units import Units
from .view import View

#: Markets are of one sort if their centres and their scales are within so many scales of the
#: typical ones.
_CENTRE_GAP, _SCALE_RATIO = 3, 8
#: Enough values from all the markets to place cuts and units.
_MOST_VALUES = 1_000_000
_NO_BLOCKS = [np.empty(0, np.int64)] * 2


class Pool(NamedTuple):
    """The markets like the largest, and those with no observation, which are taken to be so."""

    #: By market, its view with the identity link.
    members: dict[int, View]
    #: The members' observations, at the nodes of their lines.
    data: Observations
    nodes: Sequence[Sequence[Indices]]
    likelihood: Likelihood
    #: The axis whose lines must have units of their own.
    axis: int | None
    symmetric: bool

    @classmethod
    def of(
        cls,
        tables: Sequence[Table],
        plain: Mapping[int, View],
        nodes: Sequence[Sequence[Indices]],
        structure: Structure,
    ) -> Pool:
        leader = max(plain, key=lambda at: len(tables[at].data))
        lead = tables[leader]
        is_uneven = all(structure.needs_own_units(x) for x in tables if _tells(x))
        axis = lead.uneven_axis if is_uneven and _tells(lead) else None
        members = {
            at: plain[at] for at in plain if at == leader or _is_like(tables[at], lead, axis)
        }
        step = 1 + sum(len(tables[at].data) for at in members) // _MOST_VALUES * (axis is None)
        data = stacked({at: tables[at].data[::step] for at in members}, nodes)
        likelihood = lead.likelihood.admitting(data)
        if likelihood.limits[0] < 0 and not len(likelihood.levels):
            likelihood = replace(likelihood, kind="real")
        found = plain[leader].found._replace(repeat_variance=np.inf, blocks=_NO_BLOCKS)
        for at, table in enumerate(tables):
            if len(table.data) < TELLING and (at in members or at not in plain):
                own = plain.get(at) or plain[leader]._replace(found=found)
                members[at] = own._replace(likelihood=likelihood)
        return cls(members, data, nodes, likelihood, axis, any(x.symmetric for x in tables))

    @property
    def links(self) -> tuple[str, ...]:
        return curved_links(self.likelihood, Survey.of(self.data)) if self.axis is None else ()

    def views(self, link: str) -> dict[int, View]:
        common = with_link(self.likelihood, link, self.data, self.symmetric)
        units = Units(None, np.zeros(1), np.ones(1))
        if link != "probit":
            units = Units.of(self.data, common.latent(self.data), self.axis)
        views = {}
        for at, view in self.members.items():
            if link == "probit":
                cuts = common.cuts[self.nodes[1][at]] if len(common.cuts) > 1 else common.cuts
                likelihood = replace(common, cuts=cuts)
            else:
                likelihood = replace(
                    view.likelihood, link=link, shift=common.shift, ceiling=common.ceiling
                )
            lines = slice(None) if self.axis is None else self.nodes[self.axis][at]
            own_units = Units(units.axis, units.centres[lines], units.scales[lines])
            views[at] = View(likelihood, own_units, view.found)
        return views


def _tells(table: Table) -> bool:
    """Whether its lines are long enough to show their scales."""
    return table.unevenness > 1


def _is_like(table: Table, lead: Table, axis: int | None) -> bool:
    values, levels = table.data.values, lead.likelihood.levels
    tells = len(values) >= TELLING
    if len(levels) or len(table.likelihood.levels):
        has_levels = len(table.likelihood.levels) or not tells
        return bool(has_levels and np.isin(values, levels).all())
    if axis is not None:
        return True
    some = lead.data.values[:: 1 + len(lead.data) // 1024]
    ratio = values.std() / (some.std() or 1) if tells else 1
    is_near = abs(values.mean() - some.mean()) <= _CENTRE_GAP * some.std() * max(ratio, 1)
    return bool(is_near and 1 / _SCALE_RATIO < ratio < _SCALE_RATIO)
