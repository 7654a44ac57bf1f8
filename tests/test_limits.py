"""Limits on rows and columns, single visits, required cells, and rows that arrive later."""

import math

import malocate as ma
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from malocate.simulation import World, low_rank_matrix
from worlds import Recorder


def world_of(*markets):
    truths = [low_rank_matrix(market.shape, 2, random_state=0) for market in markets]
    return World(markets, truths, {x.name: 0.1 * x.repeatable for x in markets}, random_state=0)


def counts(market, calls):
    table = np.zeros(market.shape, int)
    for name, rows, cols, _ in calls:
        if name == market.name:
            np.add.at(table, (rows, cols), 1)
    return table + np.triu(table, 1).T if market.symmetric else table


@st.composite
def limited_markets(draw, name):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    symmetric = draw(st.sampled_from([False, False, False, True]))
    shape = (9, 9) if symmetric else (12, 7)
    terms = {
        "row_limit": draw(st.sampled_from([None, 4, rng.integers(3, 7, shape[0])])),
        "col_limit": draw(st.sampled_from([None, 6, rng.integers(4, 9, shape[1])])),
        "one_visit": draw(st.booleans()) and not symmetric,
        "measurable": draw(st.sampled_from([None, rng.random(shape) < 0.8])),
        "repeatable": draw(st.booleans()),
        "cost": draw(st.sampled_from([1, 0.3])),
    }
    if draw(st.booleans()):
        exists = True if terms["measurable"] is None else terms["measurable"]
        terms["required"] = np.eye(*shape, dtype=bool) & exists
    return ma.Market(name, shape, symmetric=symmetric, **terms)


@settings(max_examples=30)
@given(
    first=limited_markets("a"),
    second=st.none() | limited_markets("b"),
    budget=st.sampled_from([18, 40, 75, 400]),
    design=st.sampled_from(["auto", "balanced", "uniform"]),
    waves=st.sampled_from([None, 1, 3]),
)
def test_limits_hold_exactly_and_the_rest_is_spent_or_reported(
    first, second, budget, design, waves
):
    markets = [first] if second is None else [first, second]
    sample = Recorder(world_of(*markets))
    options = {"design": design, "waves": waves, "method": "fast", "random_state": 0}
    result = ma.allocate(markets, sample, budget, **options)
    for market in markets:
        asked = counts(market, sample.calls)
        for side, limit in enumerate((market.row_limit, market.col_limit)):
            assert np.all(asked.sum(axis=1 - side) <= (math.inf if limit is None else limit))
        assert market.required is None or asked[market.required].all()
        assert market.measurable is None or not asked[~market.measurable].any()
        assert market.repeatable or asked.max() <= 1
        if market.one_visit:
            visits = [
                row for name, rows, *_ in sample.calls if name == market.name for row in set(rows)
            ]
            assert len(visits) == len(set(visits))
    assume(waves is None)
    assert 0 <= budget - result.spent - result.unspendable + 1e-9 < 1.001


def test_respondents_get_whole_forms_as_they_arrive(tmp_path):
    def batch(start):
        names = [f"r{k}" for k in range(start, start + 20)]
        return names, pd.DataFrame({"age": np.arange(20) + start}, index=names)

    checks = np.zeros((20, 30), bool)
    checks[:, 0] = True
    terms = {"row_limit": 8, "one_visit": True, "required": checks, "repeatable": False}
    market = ma.Market("a", (ma.Axis(*batch(0)), 30), **terms)
    study = ma.Study.create(tmp_path / "s", [market], 500, method="fast", random_state=0)
    truth = low_rank_matrix((60, 30), 2, random_state=0)
    for start in (0, 20, 40):
        if start:
            study = ma.Study.open(study.path)
            study.add_rows("a", *batch(start))
        while requests := study.ask(70):
            (request,) = requests
            sizes = np.bincount(request.rows)
            assert set(sizes[sizes > 0]) == {8}
            assert set(request.rows[request.cols == 0]) == set(request.rows)
            study.tell(request.id, truth[request.rows, request.cols])
        assert study.spent == 8 * (start + 20)
    result = study.result()
    assert result.unspendable == study.unspendable == 20
    assert result["a"].completion.row_labels[-1] == "r59"
    assert result["a"].error.scope == "observed"
    assert len(study.markets["a"].axes[0].features) == 60


def test_supplied_data_counts_against_no_limit():
    market = ma.Market("a", (10, 10), row_limit=3, col_limit=3, repeatable=False)
    world = world_of(market)
    history = np.where(np.eye(10), world.truths["a"], np.nan)
    result = ma.allocate([market], world, 50, data={"a": history}, random_state=0)
    assert result.spent + result.unspendable == 50
    assert result.spent >= 29


def test_a_market_that_is_not_askable_borrows_and_lends():
    axes = ma.Axis(60), ma.Axis(20)
    truth = low_rank_matrix((60, 20), 2, random_state=0)
    markets = [ma.Market("now", axes), ma.Market("then", axes, askable=False)]
    world = World(markets, [truth, truth], 0.1, random_state=0)
    errors = []
    for share in (True, False):
        result = ma.allocate(markets, world, 150, data={"then": truth}, share=share, random_state=0)
        assert (result["now"].spent, result["then"].spent) == (150, 0)
        errors.append(world.true_errors(result)["now"])
    assert errors[0] < errors[1] / 4


def test_limits_that_cannot_all_hold_are_refused(tmp_path):
    whole = np.ones((6, 5), bool)
    with pytest.raises(ValueError, match="required holds 5 cells of row 0, but its row_limit is 4"):
        ma.Market("a", (6, 5), required=whole, row_limit=4)
    market = ma.Market("a", (6, 5), required=whole, one_visit=True)
    with pytest.raises(ValueError, match="required cells cost 30, but the budget leaves 29"):
        ma.allocate([market], world_of(market), 29)
    study = ma.Study.create(tmp_path / "s", [market], 32)
    with pytest.raises(ValueError, match="required cells cost 35"):
        study.add_rows("a", 1)
    with pytest.raises(ValueError, match="required cells cost 60"):
        study.add_market(ma.Market("b", (6, 5), required=whole))
    with pytest.raises(ValueError, match="n is 3, but a visit to market 'a' has 5 required cells"):
        study.ask(3)
    assert study.markets["a"].shape == (6, 5)


def test_shared_axes_stay_shared_in_the_file(tmp_path):
    rows, cols = ma.Axis(8), ma.Axis(5, positions=[0, 1, 2, 4, 8])
    limits = {"row_limit": np.arange(1, 9), "col_limit": 7, "kind": "count"}
    study = ma.Study.create(tmp_path / "s", [ma.Market("a", (rows, cols), **limits)], 50)
    ma.Study.open(study.path).raise_budget(60)
    study.add_market(ma.Market("b", (rows, cols)))
    a, b = ma.Study.open(study.path).markets.values()
    assert a.axes == b.axes
    assert (a.row_limit.tolist(), a.col_limit, a.kind) == ([*range(1, 9)], 7, "count")
    assert a.axes[1].positions.tolist() == [0, 1, 2, 4, 8]
    with pytest.raises(ValueError, match="shares rows that have no labels"):
        study.add_rows("b", 2)
