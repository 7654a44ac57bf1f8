"""The state machine: requests that are outstanding, late or cancelled."""

import math
import pickle
from itertools import combinations_with_replacement, product

import malocate as ma
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from malocate.allocation.allocator import Allocator
from malocate.allocation.holdout import look_risk
from malocate.allocation.state import Audit, Purpose
from worlds import assert_same_results, small_world


def start(world, budget, **options):
    return Allocator.start(world.markets, budget, random_state=0, **options)


def answer(allocator, world, requests):
    for request in requests:
        allocator.tell(request.id, world(request.market, request.rows, request.cols))


@pytest.mark.parametrize("strategy", ["adaptive", "equal", "paper"])
def test_outstanding_requests_count_against_the_budget(strategy):
    world = small_world()
    allocator = start(world, 2000, strategy=strategy)
    requests = []
    while wave := allocator.ask(300):
        assert sum(map(len, wave)) <= 300
        requests += wave
    assert sum(map(len, requests)) == 2000
    assert [request.id for request in allocator.pending()] == [request.id for request in requests]

    allocator.cancel(requests[0].id)
    refill = allocator.ask(5000)
    assert sum(map(len, refill)) == len(requests[0])
    answer(allocator, world, [*refill, *requests[:0:-1]])
    assert not allocator.pending()
    assert all(math.isfinite(x.error.upper) for x in allocator.result().values())


@pytest.mark.parametrize("cells", [40, 400])
def test_waves_of_any_size_find_the_hard_market(cells):
    world = small_world()
    allocator = start(world, 2400)
    while wave := allocator.ask(cells):
        answer(allocator, world, wave)
    result = allocator.result()
    assert result["m2"].samples > 2 * result["m0"].samples
    for name, error in world.true_errors(result).items():
        assert error < min(0.012, result[name].error.upper)


def test_telling_is_partial_idempotent_and_refuses_conflicts():
    allocator = start(small_world(), 1000)
    request = allocator.ask(30)[0]
    values = np.linspace(0, 1, len(request))
    half = np.where(values < 0.5, values, np.nan)
    allocator.tell(request.id, half)
    ledger = allocator.state.ledgers[request.market]
    before = ledger.revision, dict(ledger.records)
    allocator.tell(request.id, half)
    with pytest.raises(ValueError, match="conflicts with the earlier answer"):
        allocator.tell(request.id, values + 1)
    with pytest.raises(ValueError, match="it was sent out"):
        allocator.cancel(request.id)
    with pytest.raises(ValueError, match="there is no request 99"):
        allocator.tell(99, values)
    assert (ledger.revision, ledger.records) == before

    allocator.close_request(request.id)
    assert request.id not in [pending.id for pending in allocator.pending()]
    allocator.tell(request.id, values)
    assert allocator.result()[request.market].samples == len(request)


def test_neither_copying_the_state_nor_looking_changes_the_outcome():
    def run(disturb):
        world = small_world()
        allocator = start(world, 2000)
        while wave := allocator.ask(450):
            answer(allocator, world, wave)
            if disturb:
                allocator.result()
                allocator = Allocator(pickle.loads(pickle.dumps(allocator.state)))
        return allocator.result()

    assert_same_results(run(False), run(True))


def test_each_observation_records_its_purpose():
    world = small_world((2,))
    allocator = start(world, 500)
    allocator.add("m0", ma.Observations([0], [0], [1.0], (40, 40)))
    allocator.ask(200)
    supplied, asked = allocator.state.ledgers["m0"].records.values()
    assert set(supplied.purposes) == {Purpose.SUPPLIED}
    assert set(asked.purposes) == {Purpose.TRAINING, Purpose.AUDIT, Purpose.REPEAT}


def test_the_budget_can_rise_and_markets_can_join():
    world = small_world()
    allocator = Allocator.start(world.markets[:2], 800, random_state=0)
    answer(allocator, world, allocator.ask(800))
    allocator.result()
    allocator.add_market(world.markets[2])
    allocator.raise_budget(2500)
    while wave := allocator.ask(300):
        answer(allocator, world, wave)
    assert world.true_errors(allocator.result())["m2"] < 0.02
    with pytest.raises(ValueError, match="below the present budget"):
        allocator.raise_budget(100)


@given(st.integers(1, 5), st.integers(0, 6))
def test_the_risks_of_all_guarantees_sum_to_at_most_five_per_cent(founders, newcomers):
    markets = [ma.Market(str(k), (2, 2)) for k in range(founders + newcomers)]
    allocator = Allocator.start(markets[:founders], 100)
    for market in markets[founders:]:
        allocator.add_market(market)
    turns = [(), *((t,) for t in range(12)), *combinations_with_replacement(range(5), 2)]
    total = 0
    for ledger, number, history in product(allocator.state.ledgers.values(), range(1, 6), turns):
        ledger.audit = Audit(2, number, turns=history)
        total += sum(look_risk(ledger, moment) for moment in (None, *range(12)))
    assert 0.02 < total <= 0.05


def test_tiny_waves_favour_no_place_in_the_list():
    world = small_world((2, 2, 2), side=60)
    allocator = start(world, 240, method="fast")
    while wave := allocator.ask(1):
        answer(allocator, world, wave)
    assert [x.asked for x in allocator.state.ledgers.values()] == pytest.approx([80] * 3, rel=0.2)
