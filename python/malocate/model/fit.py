"""From observations to posteriors, for one market or a connected group of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.sharing import shared_nodes
from .blocks import Blocks
from .likelihood import curved_links
from .plans import borrowed_view, plan_alone, plan_jointly
from .posterior import Posterior
from .sampling import MOST_RANK, POPULATION_DRAWS, Schedule, sampled_mean, sampled_posterior
from .search import Runner, Start
from .selection import Candidate, run, select, smooth_field
from .table import OWN_UNITS, Table
from .terms import is_ordered
from .view import View, curved_view, normal_posterior, plain_view

#: For each method, the chain that judges a model on a fold, and the chain that fits it.
SCHEDULES = {
    "auto": (Schedule(8, 16, 0), Schedule(15, 90, POPULATION_DRAWS)),
    "steering": (Schedule(6, 10, 0), Schedule(10, 30, POPULATION_DRAWS)),
}
#: Leave-one-out errors are approximate, and too small in lines with fewer observations than this.
_SHORT_LINE = 8
#: Markets whose stacked fit has this share of their own error need not be tried alone.
_PLAINLY_ALIKE = 0.9
#: Enough to average the noise over.
_TYPICAL_CELLS = 500


class Fit(NamedTuple):
    posterior: Posterior
    view: View
    #: In a typical observed cell, on the data's scale.
    noise_variance: float


def fit_group(
    tables: Sequence[Table], method: str, starts: Sequence[Start | None], runner: Runner
) -> list[Fit]:
    """At least one of the `tables` holds an observation."""
    is_fast = method == "fast"
    searcher = runner.within(0, 0.95 if is_fast else 0.15)
    seen = {
        at: plain_view(table, start, searcher, not is_fast)
        for at, (table, start) in enumerate(zip(tables, starts, strict=True))
        if len(table.data)
    }
    is_described = any(x.spectrum or x.positions is not None for t in tables for x in t.axes)
    is_alone = len(tables) == 1 and not is_described
    ordered = [False, False]
    if not ((is_fast and is_alone) or tables[0].occupied):
        fits = [view.found.mean for view in seen.values()]
        ordered = [is_ordered([x.axes[side] for x in tables], fits, side) for side in (0, 1)]
    has_structure = is_described or any(ordered)
    are_settled = not has_structure and all(_is_settled(tables[at], x) for at, x in seen.items())
    if is_alone and (is_fast or are_settled):
        return [_finished(tables[0], seen[0], normal_posterior(tables[0], seen[0]))]

    candidates = _candidates(tables, seen, ordered, are_settled, searcher)
    if not candidates:
        pairs = zip(tables, seen.values(), strict=True)
        return [_finished(table, view, normal_posterior(table, view)) for table, view in pairs]
    trial, final = SCHEDULES["steering" if is_fast else method]
    candidate, smoothing, calibration = select(
        tables, candidates, ordered, trial, runner.within(0.15, 0.4)
    )
    summaries = run(candidate, [table.data for table in tables], final, runner.within(0.4, 0.99))
    views = [view for plan in candidate for view in plan.views]
    has_borrowed = has_structure or len(candidate) < len(tables)
    results = []
    for table, view, summary in zip(tables, views, summaries, strict=True):
        smooth = None
        if smoothing and len(table.data):
            mean = sampled_mean(summary)[0]
            smooth = smooth_field(table, view.scores(table.data), mean, summary.noises, smoothing)
        posterior = sampled_posterior(view, summary, smooth.trust if smooth else 1.0)
        posterior = replace(posterior, smooth=smooth, has_borrowed=has_borrowed)
        if view.likelihood.link != "probit" and len(table.data):
            posterior = replace(posterior, calibration=calibration)
        results.append(_finished(table, view, posterior))
    return results


def _is_settled(table: Table, view: View) -> bool:
    """Whether the sampler could add nothing to the quick fit."""
    found = view.found
    if len(table.likelihood.levels) == 2:
        return False
    if (found.noise < 1e-10 and found.freedom < found.cells - 1.5) or not found.noise:
        return True  # exact
    if found.factors[0].shape[1] > MOST_RANK and found.textbook:
        return True
    has_long_lines = found.cells >= _SHORT_LINE * max(table.data.shape)
    return found.textbook and has_long_lines and not len(table.likelihood.levels)


def _candidates(
    tables: Sequence[Table],
    plain: dict[int, View],
    ordered: Sequence[bool],
    are_settled: bool,
    runner: Runner,
) -> list[Candidate]:
    """Models for each link that may suit the markets, jointly and alone. None if none can help."""
    links = {
        at: curved_links(tables[at].likelihood, tables[at].data.values)
        if tables[at].unevenness <= OWN_UNITS
        else ()
        for at in plain
    }
    variants = [
        {
            at: curved_view(tables[at], x[min(turn, len(x) - 1)], plain[at], runner)
            if x
            else plain[at]
            for at, x in links.items()
        }
        for turn in range(0 if are_settled else max(map(len, links.values())))
    ]
    # A latent variable suits levels better, unless a field, which it cannot take, suits them more.
    may_take_field = any(ordered) and any(len(tables[at].likelihood.levels) != 2 for at in plain)
    if not variants or may_take_field or any(x != ("probit",) for x in links.values() if x):
        variants.insert(0, plain)

    candidates: list[Candidate] = []
    nodes = [shared_nodes([x.axes[side] for x in tables]) for side in (0, 1) if len(tables) > 1]
    for seen in variants:
        lenders = list(seen.values())
        views = [seen.get(at) or borrowed_view(table, lenders) for at, table in enumerate(tables)]
        may_part = len(seen) == len(tables)
        if nodes:
            plan, error = plan_jointly(tables, views, nodes, ordered, runner)
            alone = np.average(
                [x.found.error for x in lenders], weights=[x.found.cells for x in lenders]
            )
            if are_settled and may_part and error > alone:
                return []
            candidates.append([plan])
            may_part &= error > _PLAINLY_ALIKE * alone
        if may_part:
            candidates.append(
                [plan_alone(*pair, ordered) for pair in zip(tables, views, strict=True)]
            )
    return candidates


def _finished(table: Table, view: View, posterior: Posterior) -> Fit:
    blocks = None
    if len(view.found.blocks[0]) and not posterior.has_borrowed and not table.symmetric:
        blocks = Blocks.of(view.found.blocks, view.scores(table.data))
    mean = posterior.mean.symmetrised() if table.symmetric else posterior.mean
    posterior = replace(posterior, mean=mean, blocks=blocks)
    some = table.data[:: 1 + len(table.data) // _TYPICAL_CELLS]
    cells = (some.rows, some.cols) if len(some) else np.zeros((2, 1), np.int64)
    noise = float(posterior.moments(*cells).noise.mean()) if view.found.noise else 0.0
    return Fit(replace(posterior, occupied=table.occupied), view, noise)
