"""Small simulated worlds for the allocator's tests."""

import malocate as ma
import numpy as np
from malocate.simulation import World, low_rank_matrix


def small_world(ranks=(1, 2, 6), side=40, noise=0.1, seed=0, **terms):
    rng = np.random.default_rng(seed)
    terms.setdefault("value_range", (-15, 15))
    markets = [ma.Market(f"m{k}", (side, side), **terms) for k in range(len(ranks))]
    truths = [low_rank_matrix((side, side), rank, random_state=rng) for rank in ranks]
    return World(markets, truths, noise, random_state=rng)


class Recorder:
    """A sampler that keeps what it was asked, and what it answered."""

    def __init__(self, sample):
        self.sample, self.calls = sample, []

    def __call__(self, name, rows, cols):
        values = self.sample(name, rows, cols)
        self.calls.append((name, rows.copy(), cols.copy(), values))
        return values

    def cells(self, name):
        calls = [call for call in self.calls if call[0] == name]
        return [cell for _, rows, cols, _ in calls for cell in zip(rows, cols, strict=True)]


def assert_same_results(first, second):
    assert list(first) == list(second)
    for name in first:
        assert first[name].error == second[name].error
        np.testing.assert_array_equal(first[name].completion, second[name].completion)
