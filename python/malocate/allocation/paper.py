"""MAlocate as published (Locatelli, Carpentier and Valko, 2019), to the letter."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..confidence.published import published_bound
from ..data.market import Market
from ..data.observations import Observations
from ..model import Completion
from ..model.lasso import sqrt_lasso
from ..model.symmetry import mirrored
from . import design
from .audit import Evidence, custom_bound, guarantee, over_all_cells, with_known_cells
from .availability import room
from .fitting import blank_completion, for_market
from .holdout import look_risk, weight
from .policy import Bound, Draw, Policy, Refit, affordable
from .sample import Sample
from .state import Assessment, CurvePoint, Ledger, Purpose


class PaperPolicy(Policy):
    """Each batch doubles its market's total. An estimate is kept only if its bound is no worse."""

    def first_batch(self, market: Market) -> int:
        if market.value_range is None:
            raise ValueError(
                f'market {market.name!r} has no value_range, which strategy="paper" needs'
            )
        if self.estimator is not None:
            raise ValueError('method cannot be a callable with strategy="paper": it uses the lasso')
        settings = self.state.settings
        if market.limited or market.required is not None or not market.askable:
            raise ValueError(f'market {market.name!r} has limits, which strategy="paper" lacks')
        if settings.goal != "cells" or settings.loss == "relative":
            raise ValueError('strategy="paper" has no goal but "cells", and no relative loss')
        side = max(market.shape)
        batch = 4 * math.ceil((side * math.log(side) + 1) / 2)
        return batch if market.repeatable else min(batch, market.cells.count)

    def wave_budget(self, waves_left: int | None) -> float:
        return self.state.budget - self.state.spent

    def plan(self, amount: float, most_cells: int | None, rng: np.random.Generator) -> list[Draw]:
        """One batch or, to fill a wave of `most_cells`, one each from several markets."""
        counts: dict[str, int] = {}
        draws = []
        for ledger in sorted(self.state.ledgers.values(), key=self._rank, reverse=True):
            if count := self._batch_size(ledger, counts, most_cells):
                counts[ledger.market.name] = count
                draws.append(_new_samples(ledger, count, rng))
                if most_cells is None:
                    break
        return draws

    def refits_for_plan(self) -> list[Refit]:
        left = self.state.budget - self.state.spent
        refits = []
        for name, ledger in self.state.ledgers.items():
            judged = set(ledger.steering.records if ledger.steering and not ledger.outdated else ())
            if batches := [
                b for b in self._finished_batches(ledger, left) if not judged.issuperset(b[1])
            ]:
                # A batch that the budget cut short is judged again when more of it is bought.
                risks = [(look_risk(ledger) * weight(n) * weight(len(x)), x) for n, x in batches]
                seed, best = self.state.settings.seed, ledger.steering if judged else None
                job = _BatchJob(Evidence.of(ledger), risks, best, self.bound, seed, ledger.changes)
                refits.append(Refit((name,), "steering", job))
        return refits

    def refits_for_result(self) -> list[Refit]:
        return self.refits_for_plan()

    def shown(self, ledger: Ledger) -> Assessment | None:
        return ledger.steering

    def _rank(self, ledger: Ledger) -> tuple[bool, float, int]:
        """Pick: the largest d²·B·T^(−1/p). A batch under way is first; ties go to the least T."""
        settings, asked = self.state.settings, ledger.asked
        bound = ledger.steering.error.upper if ledger.steering else math.inf
        score = ledger.market.importance(settings.loss) * bound
        score *= (max(asked, 1) * ledger.market.cost) ** (-1 / settings.p)
        under_way = asked > 0 and self._batch_end(ledger.market, asked - 1)[1] != asked
        return under_way, score, -asked

    def _batch_end(self, market: Market, position: int) -> tuple[int, int]:
        """The number of the batch that holds this position, from 1, and the total at its end."""
        first = self.first_batch(market)
        doublings = (position // first).bit_length()
        return doublings + 1, first << doublings

    def _batch_size(self, ledger: Ledger, counts: dict[str, int], most_cells: int | None) -> int:
        market, state = ledger.market, self.state
        if self.on_target(ledger):
            return 0
        promised = sum(n * state.ledgers[name].market.cost for name, n in counts.items())
        limits = [
            self._batch_end(market, ledger.asked)[1] - ledger.asked,
            (state.budget - state.spent - promised) / market.cost + 1e-6,
            room(ledger),
            math.inf if most_cells is None else most_cells - sum(counts.values()),
        ]
        count = int(min(limits))
        return count if not count or affordable(state, counts | {market.name: count}) else count - 1

    def _finished_batches(self, ledger: Ledger, left: float) -> list[tuple[int, tuple[int, ...]]]:
        """The number and the requests of each batch that is wholly back."""
        batches: dict[int, list[int]] = {}
        position = number = end = 0
        for record in ledger.records.values():
            if record.paid:
                number, end = self._batch_end(ledger.market, position)
                batches.setdefault(number, []).append(record.id)
                position += len(record.rows)
        if position < end and left >= 1.5 * ledger.market.cost and room(ledger):
            del batches[number]
        return [
            (number, tuple(ids))
            for number, ids in batches.items()
            if all(ledger.records[i].status == "closed" for i in ids)
        ]


def _new_samples(ledger: Ledger, count: int, rng: np.random.Generator) -> Draw:
    """NewSamples: uniform draws, the first half to estimate with and the second to judge by."""
    market = ledger.market
    free = min(room(ledger), market.cells.count)
    if market.repeatable:
        cells = design.uniform(market.cells, count, rng)
    else:
        taken = Sample.of(market, ledger.records.values()).cells
        cells = design.unseen(market.cells, taken, count, rng)
    judging = (ledger.asked + count) // 2 - ledger.asked // 2  # half of a batch, however it is cut
    purposes = np.repeat([Purpose.TRAINING, Purpose.AUDIT], [count - judging, judging])
    chances = np.where(purposes == Purpose.AUDIT, judging, count - judging) / free
    return Draw(market.name, cells, purposes.astype(np.int8), chances)


@dataclass(frozen=True, eq=False)
class _BatchJob:
    evidence: Evidence
    #: The guarantee's risk and the requests of each new batch.
    batches: list[tuple[float, tuple[int, ...]]]
    best: Assessment | None
    bound: Bound | None
    seed: int
    moment: int

    def __call__(self, n_threads: int) -> list[Assessment]:
        best, judged = self.best, self.best.records if self.best else ()
        for risk, ids in self.batches:
            candidate = self._assess(ids, risk, n_threads)
            if best is None or candidate.error.upper <= best.error.upper:
                best = candidate
            judged += ids
        assert best is not None
        return [replace(best, revision=self.evidence.revision, moment=self.moment, records=judged)]

    def _assess(self, ids: tuple[int, ...], risk: float, n_threads: int) -> Assessment:
        sample = self.evidence.sample
        sample = sample[~sample.paid | (sample.record_ids <= ids[-1])]
        market, in_batch = sample.market, sample.among(ids)
        assert market.value_range is not None
        held = in_batch & sample.audit
        training = sample[(in_batch | ~sample.paid) & ~held].observations()
        held_out = sample[held].observations()

        fit = _get_estimator(market, training, self.seed, n_threads)
        if self.bound is not None:
            error = over_all_cells(custom_bound(self.bound, fit, held_out, training), sample)
        else:
            error = published_bound(fit, held_out, market.value_range, repeatable=market.repeatable)
            error = over_all_cells(error, sample)
            proved = guarantee(fit, replace(self.evidence, sample=sample), held, risk)
            error = replace(error, guaranteed=max(error.upper, proved))
        point = CurvePoint(len(sample), math.inf, math.inf)
        return Assessment(with_known_cells(fit, sample), error, point, 0, 0, (), len(training))


def _get_estimator(market: Market, training: Observations, seed: int, n_threads: int) -> Completion:
    """GetEstimator: the square-root lasso, centred on the range and confined to it."""
    assert market.value_range is not None
    if not len(training):
        return blank_completion(market)
    low, high = market.value_range
    middle = (low + high) / 2
    data = mirrored(training) if market.symmetric else training
    centred = Observations(data.rows, data.cols, data.values - middle, market.shape)
    fit = sqrt_lasso(centred, max_abs=(high - low) / 2, random_state=seed, n_threads=n_threads)
    return for_market(market, replace(fit, offset=middle))
