"""Mistyped answers: how they are found, what they can harm, and how they are mended."""

import math

import malocate as ma
import numpy as np
import pytest
from malocate.allocation.allocator import Allocator
from malocate.simulation import World, low_rank_matrix


def world_of(seed=0):
    markets = [ma.Market(name, (40, 40)) for name in ("easy", "mid", "hard")]
    truths = [10 + low_rank_matrix((40, 40), rank, random_state=seed) for rank in (1, 2, 5)]
    return World(markets, truths, 0.1, random_state=seed)


def drain(study, world, wrong=None, item=5):
    while requests := study.ask(500):
        for request in requests:
            values = world(request.market, request.rows, request.cols)
            if request.id == 1 and wrong is not None:
                values[item] = wrong
            study.tell(request.id, values)


@pytest.mark.parametrize("wrong", [1000.0, -999.0, 1e308, -1e155, 1e-320, 0.0])
def test_one_wild_answer_moves_no_share_by_a_fifth(wrong):
    def shares(value):
        allocator = Allocator.start(world_of().markets, 2500, method="fast", random_state=0)
        drain(allocator, world_of(), value)
        return [outcome.samples for outcome in allocator.result().values()]

    assert shares(wrong) == pytest.approx(shares(None), rel=0.2)


@pytest.mark.parametrize("repeatable", [True, False])
@pytest.mark.parametrize("wrong", [1.7e308, 1e150, 1e120])
def test_no_answer_blocks_a_study(tmp_path, wrong, repeatable):
    market = ma.Market("a", (12, 12), repeatable=repeatable)
    study = ma.Study.create(tmp_path / "s", [market], 90, random_state=0)
    for share in (1, 0.3, 0.1):
        (request,) = study.ask(30)
        signs = np.where(request.rows % 2, 1, -1)
        study.tell(request.id, np.where(np.arange(30) < 30 * share, signs * wrong, request.cols))
        assert np.isfinite(study.result()["a"].completion.to_dense()).all()
        assert study.status(target_error=1)
        study.suspects()


def test_a_typo_is_named_and_mended(tmp_path):
    world = world_of()
    study = ma.Study.create(tmp_path / "s", world.markets, 2000, method="fast", random_state=0)
    drain(study, world, 1012.0)
    (suspect,), request = study.suspects(), study.requests()[0]
    right = world.truths[request.market][request.rows[5], request.cols[5]]
    assert (suspect.request_id, suspect.item, suspect.value) == (1, 5, 1012.0)
    assert (suspect.row, suspect.col) == (request.rows[5], request.cols[5])
    assert suspect.expected == pytest.approx(right, abs=1)

    study.correct(1, 5, math.nan)
    assert study.result()[request.market].samples == study.result()[request.market].spent - 1
    study.correct(1, 5, right)
    study = ma.Study.open(study.path)
    assert study.suspects() == []
    assert world.true_errors(study.result())[request.market] < 0.02
    np.testing.assert_equal(
        [(x.item, x.old, x.new) for x in study.requests()[0].corrections],
        [(5, 1012.0, math.nan), (5, math.nan, right)],
    )


def test_a_value_that_only_the_fit_shows_to_be_wrong_is_named(tmp_path):
    world = world_of()
    study = ma.Study.create(tmp_path / "s", world.markets[:1], 1200, method="fast", random_state=0)
    drain(study, world)
    last = study.requests()[-1]
    study.correct(last.id, 3, last.values[3] + 2.5)
    assert [(x.request_id, x.item) for x in study.suspects()] == [(last.id, 3)]


def test_bad_corrections_are_refused(tmp_path):
    study = ma.Study.create(tmp_path / "s", [ma.Market("a", (9, 9), (0, 5))], 50)
    (request,) = study.ask(10)
    study.tell(request.id, [1.0] * 9 + [math.nan])
    before = study.path.read_bytes()
    for arguments, message in [
        ((7, 0, 1.0), "there is no request 7"),
        ((1, 10, 1.0), "has items 0 to 9, not 10"),
        ((1, -1, 1.0), "item"),
        ((1, 9, 1.0), "has no answer to correct"),
        ((1, 0, 6.0), "value_range"),
        ((1, 0, math.inf), "infinite"),
    ]:
        with pytest.raises(ValueError, match=message):
            study.correct(*arguments)
    assert study.path.read_bytes() == before
