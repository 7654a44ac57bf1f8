"""The default design, and what sharing and the relative loss do to an allocation."""

import malocate as ma
import numpy as np
import pytest
from malocate.allocation.allocator import Allocator
from malocate.allocation.state import Purpose
from malocate.simulation import World, low_rank_matrix, trial
from skimage import data


def uneven_world(seed=0):
    """A few rows and columns hold most of the error."""
    rng = np.random.default_rng(seed)
    sizes = np.outer(rng.lognormal(size=60), rng.lognormal(size=50))
    truth = low_rank_matrix((60, 50), 2, random_state=rng) + 0.3 * rng.normal(0, sizes)
    return World([ma.Market("a", truth.shape, repeatable=False)], [truth])


def test_cells_by_value_beat_even_cells_on_more_budget():
    ours = trial(uneven_world(), 900, random_state=0).loss
    assert ours < trial(uneven_world(), 1800, design="balanced", random_state=0).loss


def test_an_image_is_asked_where_it_changes():
    truth = data.camera()[::8, ::8].astype(float)
    world = World([ma.Market("a", truth.shape, repeatable=False)], [truth])
    ours, even = (trial(world, 900, design=x, random_state=0).loss for x in ("auto", "balanced"))
    assert ours < 0.85 * even


def test_the_recorded_chances_are_how_often_cells_are_drawn():
    world = uneven_world()
    allocator = Allocator.start(world.markets, 2000, method="fast", random_state=0)
    (first,) = allocator.ask(900)
    allocator.tell(first.id, world("a", first.rows, first.cols))
    allocator.cancel(allocator.ask(1)[0].id)  # which refits
    drawn, chances = np.zeros((2, 3000))
    for seed in range(60):
        (draw,) = allocator.policy.plan(300, 300, np.random.default_rng(seed))
        chosen = draw.purposes == Purpose.TRAINING
        drawn[draw.cells[chosen]] += 1 / 60
        chances[draw.cells[chosen]] = draw.chances[chosen]
    for low, high in [(0.1, 0.3), (0.3, 0.7), (0.7, 1)]:
        some = (chances > low) & (chances <= high)
        assert drawn[some].mean() == pytest.approx(chances[some].mean(), rel=0.15)
    assert np.count_nonzero(drawn) > 1200, "cells of little worth must keep a chance"


@pytest.mark.parametrize("repeatable", [True, False])
def test_the_relative_loss_gives_the_same_split_in_any_units(repeatable):
    def samples(*units):
        markets = [ma.Market(str(rank), (40, 40), repeatable=repeatable) for rank in (1, 4)]
        truths = [
            x * low_rank_matrix((40, 40), int(m.name), random_state=0)
            for x, m in zip(units, markets, strict=True)
        ]
        world = World(markets, truths, {"1": 0.2 * units[0], "4": 0.2 * units[1]}, random_state=0)
        result = trial(world, 1600, p=1, loss="relative", method="fast", random_state=0).result
        return [outcome.samples for outcome in result.values()]

    assert samples(1e6, 1e-3) == pytest.approx(samples(1, 1), rel=0.05)


def test_markets_that_share_columns_are_fitted_together():
    whole, cols = low_rank_matrix((120, 60), 3, random_state=0), ma.Axis(60)
    markets = [ma.Market(str(k), (20, cols)) for k in range(6)]
    world = World(markets, np.split(whole, 6), 0.1, random_state=0)
    joint, alone = (trial(world, 1500, p=1, share=x, random_state=0).loss for x in (True, False))
    assert joint < 0.2 * alone
