"""strategy="paper" against the published loop, written out plainly."""

import math

import malocate as ma
import numpy as np
import pytest
from malocate.simulation import World, low_rank_matrix
from worlds import Recorder


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_every_step_is_the_published_one(p):
    sides, limits, budget = {"a": 12, "b": 16, "c": 20}, (-7, 9), 3000
    markets = [ma.Market(name, (d, d), limits) for name, d in sides.items()]
    truths = [low_rank_matrix((d, d), 2, random_state=d) for d in sides.values()]
    sample = Recorder(World(markets, truths, 0.1, random_state=0))
    result = ma.allocate(markets, sample, budget, p=p, strategy="paper", random_state=0)

    spent, best, kept = dict.fromkeys(sides, 0), dict.fromkeys(sides, math.inf), {}
    for name, rows, cols, values in sample.calls:
        scores = {k: d**2 * best[k] * max(spent[k], 1) ** (-1 / p) for k, d in sides.items()}
        assert scores[name] == pytest.approx(max(scores.values()), rel=1e-6)
        d = sides[name]
        batch = spent[name] or 4 * math.ceil((d * math.log(d) + 1) / 2)
        assert len(rows) == min(batch, budget - sum(spent.values()))
        spent[name] += len(rows)

        half = math.ceil(len(rows) / 2)
        training = ma.Observations(rows[:half], cols[:half], values[:half] - 1, (d, d))
        penalty = 0.5 * math.sqrt(math.log(d) / (d * half))
        table = ma.sqrt_lasso(training, penalty, max_abs=8).to_dense() + 1
        pairs = ma.double_samples(ma.Observations(rows[half:], cols[half:], values[half:], (d, d)))
        fitted = table[pairs.rows, pairs.cols]
        bound = math.inf
        if len(pairs):
            estimate = np.mean((pairs.first - fitted) * (pairs.second - fitted))
            bound = estimate + 8 * 8**2 * math.sqrt(math.log(d) / len(pairs))
        if bound <= best[name]:
            best[name], kept[name] = bound, table

    assert sum(spent.values()) == budget
    for name in sides:
        assert result[name].error.upper == pytest.approx(best[name], rel=1e-4)
        np.testing.assert_allclose(result[name].completion, kept[name], atol=0.02)


def test_a_raised_budget_finishes_the_batch_that_was_cut_short(tmp_path):
    market = ma.Market("a", (20, 20), (-9, 9))
    world = World([market], [low_rank_matrix((20, 20), 1, random_state=0)], 0.1, random_state=0)
    study = ma.Study.create(tmp_path / "s", [market], 2000, strategy="paper", random_state=0)
    uppers = []
    for budget in (2000, 3968):
        study.raise_budget(budget)
        while requests := study.ask(10**5):
            study.tell_all({x.id: world("a", x.rows, x.cols) for x in requests})
        uppers.append(study.result()["a"].error.upper)
    at_once = ma.allocate([market], world, 3968, strategy="paper", random_state=0)
    assert uppers[1] < 0.8 * uppers[0]
    assert uppers[1] == pytest.approx(at_once["a"].error.upper, rel=0.05)
