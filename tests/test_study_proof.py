"""The conditions of docs/proofs.md, under random sequences of a study's calls."""

import math
from dataclasses import replace

import malocate as ma
import numpy as np
import pytest
from malocate.allocation.allocator import Allocator
from malocate.allocation.sample import Sample
from malocate.allocation.state import Purpose
from malocate.simulation import World, low_rank_matrix

ROWS, COLS, LATE_ROWS = 14, 12, 4
CALLS = {
    "ask": 6, "tell": 7, "tell_part": 2, "tell_nothing": 1, "close": 1, "cancel": 1, "correct": 1,
    "add": 1, "add_rows": 0.5, "add_market": 0.5, "raise_budget": 0.5, "reopen": 1, "result": 1.5,
}  # fmt: skip
GOALS = {2: {"goal": "row_means"}, 5: {"goal": "best_rows", "top": 3}, 7: {"goal": "col_means"}}


class Driver:
    """Makes the calls that its seed says. Answers are off by one at the `tampered` draws."""

    def __init__(self, path, seed, tampered=frozenset()):
        self.rng, self.tampered = np.random.default_rng(seed), tampered
        self.truths, self.issued, self.looks = {}, [], []
        target = 1e-9 if seed % 3 == 0 else None
        markets = [self.new_market() for _ in range(2)]
        if seed % 2:
            markets.append(self.new_market(askable=False))
        options = GOALS.get(seed, {}) | {"target_error": target, "random_state": seed}
        self.study = ma.Study.create(path, markets, 220, method="fast", n_threads=1, **options)

    def run(self):
        odds = np.array(list(CALLS.values())) / sum(CALLS.values())
        for call in [*self.rng.choice(list(CALLS), 22, p=odds), "ask", "tell", "result"]:
            getattr(self, call)()
            self.check_accounts()
        return self

    def new_market(self, askable=True):
        name = f"m{len(self.truths)}"
        self.truths[name] = np.tanh(low_rank_matrix((99, COLS), 2, random_state=self.rng))
        terms = self.rng.choice([{}, {}, {}, {"row_limit": 8}, {"col_limit": 9}])
        terms = terms | {"askable": askable}
        shared = {"col_labels": "abcdefghijkl"} if self.rng.random() < 0.7 else {}
        repeatable = bool(self.rng.integers(2))
        return ma.Market(name, (ROWS, COLS), (-3, 3), repeatable=repeatable, **terms, **shared)

    def values(self, request):
        values = self.truths[request.market][request.rows, request.cols]
        if self.study.markets[request.market].repeatable:
            values = values + np.random.default_rng(request.id).uniform(-0.2, 0.2, len(values))
        return values + [(request.id, item) in self.tampered for item in range(len(values))]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))] if choices else None

    def ask(self):
        requests = self.study.ask(int(self.rng.choice([1, 7, 40, 70])))
        self.issued += [(x.market, x.rows.tolist(), x.cols.tolist()) for x in requests]

    def tell(self):
        self.study.tell_all({x.id: self.values(x) for x in self.study.pending()[-2:]})

    def tell_part(self, share=0.5):
        if request := self.pick(self.study.pending()):
            told = self.rng.random(len(request)) < share
            self.study.tell(request.id, np.where(told, self.values(request), np.nan))

    def tell_nothing(self):
        self.tell_part(0)

    def close(self):
        if request := self.pick(self.study.pending()):
            self.study.close_request(request.id)

    def cancel(self):
        unsent = [x for x in self.study.requests() if x.status == "open" and not x.returned]
        if request := self.pick(unsent):
            self.study.cancel(request.id)

    def correct(self):
        answered = [x for x in self.study.requests() if not np.isnan(x.values).all()]
        if request := self.pick(answered):
            item = self.pick(np.flatnonzero(~np.isnan(request.values)).tolist())
            self.study.correct(request.id, item, math.nan)

    def add(self):
        market = self.pick(list(self.study.markets.values()))
        known = self.rng.random(market.shape) < 0.1
        self.study.add(market.name, np.where(known, self.truths[market.name][: len(known)], np.nan))

    def add_rows(self):
        self.study.add_rows(self.pick(list(self.truths)), LATE_ROWS)

    def add_market(self):
        self.study.add_market(self.new_market())

    def raise_budget(self):
        self.study.raise_budget(self.study.budget + 50)

    def reopen(self):
        self.study = ma.Study.open(self.study.path, n_threads=1)

    def result(self):
        for name, outcome in self.study.result().items():
            fit = outcome.completion
            self.looks.append((fit.left, fit.right, fit.offset))
            if outcome.error.scope == "matrix" or not outcome.market.limited:
                error = np.mean((fit.to_dense() - self.truths[name][: fit.shape[0]]) ** 2)
                assert self.tampered or error <= outcome.error.guaranteed + 1e-12

    def check_accounts(self):
        state = self.study.snapshot()
        assert state.spent <= state.budget
        for ledger in state.ledgers.values():
            market, sample = ledger.market, Sample.of(ledger.market, ledger.records.values())
            asked = sample[sample.paid]
            assert np.bincount(asked.rows).max(initial=0) <= (market.row_limit or math.inf)
            assert np.bincount(asked.cols).max(initial=0) <= (market.col_limit or math.inf)
            if not market.repeatable:
                assert len(set(asked.cells)) == len(asked)
                visible = ~sample.audit & ~sample.withheld
                assert not set(sample.cells[sample.audit]) & set(sample.cells[visible])

    def trusted(self):
        return {
            (record.id, int(item))
            for ledger in self.study.snapshot().ledgers.values()
            for record in ledger.records.values()
            for item in np.flatnonzero(record.purposes == Purpose.AUDIT)
        }


@pytest.mark.parametrize("seed", range(8))
def test_changing_a_trusted_value_changes_no_request_and_no_fit(tmp_path, seed):
    honest = Driver(tmp_path / "a", seed).run()
    trusted = honest.trusted()
    assert trusted
    twin = Driver(tmp_path / "b", seed, trusted).run()
    assert twin.issued == honest.issued
    np.testing.assert_equal(twin.looks, honest.looks)


def test_changing_any_other_value_would_be_noticed(tmp_path):
    honest = Driver(tmp_path / "a", 1).run()
    others = {(x.id, item) for x in honest.study.requests() for item in range(len(x))}
    twin = Driver(tmp_path / "b", 1, others - honest.trusted()).run()
    with pytest.raises(AssertionError):
        np.testing.assert_equal(twin.looks, honest.looks)


def test_the_design_does_not_see_where_the_audit_fell():
    def second_wave(shift):
        world = World([ma.Market("a", (30, 30))], [low_rank_matrix((30, 30), 2, random_state=0)])
        allocator = Allocator.start(world.markets, 500, random_state=0)
        (request,) = allocator.ask(300)
        records = allocator.state.ledgers["a"].records
        first = records[request.id]
        rows = (first.rows + shift * (first.purposes == Purpose.AUDIT)) % 30
        records[first.id] = replace(first, rows=rows)
        allocator.tell(first.id, world("a", rows, first.cols))
        (request,) = allocator.ask(200)
        return request.rows, request.cols

    np.testing.assert_equal(second_wave(0), second_wave(7))


def test_the_audit_is_uniform_over_the_cells_that_the_design_leaves():
    """The design buys the large rows, and the audit must not be left with them or without."""
    excess = []
    for seed in range(40):
        truth = np.random.default_rng(seed).normal(size=(20, 20)) * np.repeat([9, 1], 10)[:, None]
        market = ma.Market("a", truth.shape, repeatable=False)
        allocator = Allocator.start([market], 200, method="fast", random_state=seed)
        while requests := allocator.ask(70):
            allocator.tell(requests[0].id, truth[requests[0].rows, requests[0].cols])
        sample = Sample.of(market, allocator.state.ledgers["a"].records.values())
        left = np.setdiff1d(np.arange(400), sample.cells[~sample.audit])
        excess.append((np.mean(sample.cells[sample.audit] < 200), np.mean(left < 200)))
    in_audit, in_rest = np.mean(excess, axis=0)
    assert in_rest < 0.4
    assert in_audit == pytest.approx(in_rest, abs=0.06)


def test_data_from_a_run_with_the_same_seed_is_not_audited_again():
    truth = np.random.default_rng(0).integers(2, size=(100, 100)) * 1.0
    world, data = World([ma.Market("a", truth.shape, (0, 1))], [truth]), {}
    runs = []
    for _ in range(3):
        result = ma.allocate(world.markets, world, 600, data=data, waves=1, random_state=0)
        data = result.observations
        runs.append(set(zip(data["a"].rows[-600:], data["a"].cols[-600:], strict=True)))
    assert len(runs[2] & runs[1]) < 30
    assert world.true_errors(result)["a"] <= result["a"].error.guaranteed


@pytest.mark.parametrize("target", ["yield", "protein"])
def test_data_gathered_with_the_audit_is_kept_from_the_fits(tmp_path, target):
    axes = ma.Axis(40), ma.Axis(30)
    markets = [ma.Market("yield", axes, (-9, 9)), ma.Market("protein", axes, askable=False)]
    truth = np.random.default_rng(0).normal(size=(40, 30))
    study = ma.Study.create(tmp_path / "s", markets, 300, method="fast", random_state=0)
    (request,) = study.ask(300)
    cells = request.rows, request.cols
    study.tell(request.id, truth[cells])
    study.add(target, ma.Observations(*cells, truth[cells], truth.shape))
    ledgers = study.snapshot().ledgers
    asked, given = (
        Sample.of(ledgers[x].market, ledgers[x].records.values()) for x in ("yield", target)
    )
    assert set(given.cells[given.withheld]) == set(asked.cells[asked.audit]) != set()
    assert len(study.result()[target].observations) == len(given)


@pytest.mark.parametrize("fate", ["open", "cancelled", "closed"])
def test_cells_that_a_silent_request_holds_count_at_their_worst(tmp_path, fate):
    rng = np.random.default_rng(0)
    truth = np.repeat([0.95, 0.1], 60)[:, None] + rng.normal(0, 0.01, (120, 60))
    measurable = (truth < 0.5) | (rng.random(truth.shape) < 0.1)
    history = np.where((truth < 0.5) & (rng.random(truth.shape) < 0.6), truth, np.nan)
    market = ma.Market("a", truth.shape, (0, 1), repeatable=False, measurable=measurable)
    options = {"data": {"a": history}, "design": "balanced", "method": "fast", "random_state": 0}
    study = ma.Study.create(tmp_path / "s", [market], 1500, **options)
    (first,), (second,) = study.ask(700), study.ask(600)
    if fate != "open":
        (study.cancel if fate == "cancelled" else study.close_request)(first.id)
    study.tell(second.id, truth[second.rows, second.cols])
    outcome = study.result()["a"]
    error = np.mean((outcome.completion.to_dense() - truth)[measurable] ** 2)
    assert 0.02 < error <= outcome.error.guaranteed
    assert outcome.error.scope == "observed"


def test_requests_that_are_told_no_answer_count_at_their_worst():
    truth = (np.random.default_rng(0).random((40, 40)) < 0.4) * 1.0
    allocator = Allocator.start([ma.Market("a", truth.shape, (0, 1))], 400, random_state=0)
    requests = [request for _ in range(200) for request in allocator.ask(2)]
    for request in requests:
        allocator.tell(request.id, np.where(truth[request.rows, request.cols], np.nan, 0))
    outcome = allocator.result()["a"]
    assert np.mean((outcome.completion.to_dense() - truth) ** 2) <= outcome.error.guaranteed


def test_an_overstated_noise_variance_lowers_no_guarantee():
    truth = 1 / (1 + np.exp(-2.5 * low_rank_matrix((100, 100), 5, random_state=0)))
    rng = np.random.default_rng(0)
    market = ma.Market("a", truth.shape, (0, 1), noise_variance=0.25)
    outcome = ma.allocate(
        [market],
        lambda _, i, j: 1.0 * (rng.random(len(i)) < truth[i, j]),
        3000,
        waves=2,
        random_state=0,
    )["a"]
    assert np.mean((outcome.completion.to_dense() - truth) ** 2) <= outcome.error.upper


def test_rare_events_do_not_prove_a_target():
    for seed in range(6):
        truth = (np.random.default_rng(seed).random((100, 100)) < 0.005) * 1.0
        world = World([ma.Market("a", truth.shape)], [truth])
        options = {"target_error": 1e-3, "method": "fast", "random_state": seed}
        result = ma.allocate(world.markets, world, 1000, **options)
        assert result.spent == 1000
        assert result["a"].error.upper > 0
