import itertools
import json
import math

import numpy as np
import pytest
from malocate import simulation
from malocate.cli import main
from malocate.data.observations import as_observations
from skimage import data as images
from worlds import small_world


def test_the_experiments_are_as_published():
    world = simulation.experiment(2, random_state=0)
    ranks = [np.linalg.matrix_rank(truth) for truth in world.truths.values()]
    assert (len(ranks), ranks[0], ranks[10], ranks[-1]) == (15, 18, 33, 76)
    assert np.var(list(world.truths.values())) == pytest.approx(1, rel=0.05)
    name, cells = world.markets[0].name, np.zeros(4000, int)
    assert world(name, cells, cells).std() == pytest.approx(0.1, rel=0.05)


def test_only_trace_regression_repeats_cells():
    truth = np.arange(400.0).reshape(20, 20)
    drawn = simulation.trace_regression_sample(truth, 400, random_state=0)
    assert len(set(drawn.values)) == pytest.approx(400 * (1 - 1 / math.e), rel=0.1)
    seen = simulation.bernoulli_sample(truth, 0.5, random_state=0)
    assert len(set(seen.values)) == len(seen) == pytest.approx(200, rel=0.15)


@pytest.mark.parametrize("p", [1, 2.5, math.inf])
def test_the_ideal_shares_minimise_the_rates(p):
    shapes, ranks, errors = [(50, 50), (200, 200)], [7, 3], [3.0, 4.0]
    assert simulation.lp_loss(errors, p) == pytest.approx(np.linalg.norm(errors, p))

    def loss(share):
        terms = zip((50, 200), ranks, (share, 1 - share), strict=True)
        return np.linalg.norm([r * d**3 * math.log(d) / (1e4 * s) for d, r, s in terms], p)

    best = min(np.linspace(0.001, 0.999, 5000), key=loss)
    assert simulation.ideal_shares(shapes, ranks, p)[0] == pytest.approx(best, abs=1e-3)
    assert simulation.minimax_loss(shapes, ranks, 1e4, p) == pytest.approx(loss(best), rel=0.01)


@pytest.mark.parametrize("p", [1, math.inf])
def test_no_split_beats_the_oracle(p):
    world = small_world(side=20)
    oracle = simulation.oracle(world, 1000, method="fast", random_state=0)
    samples, errors = oracle.best_split(1000, p)
    assert sum(samples.values()) <= 1000
    for first, second in itertools.product(range(0, 501, 50), repeat=2):
        split = dict(zip(world.truths, (first, second, 1000 - first - second), strict=True))
        other = {name: oracle.error_at(name, size) for name, size in split.items()}
        assert world.loss(errors, p) <= world.loss(other, p) * (1 + 1e-9)


@pytest.mark.parametrize(("loss", "saved"), [(0.25, 0.5), (1, 0), (2.25, -0.5)])
def test_budget_saved_follows_the_baselines_curve(loss, saved):
    found = simulation.budget_saved(loss, 100, lambda budget: (100 / budget) ** 2, 1)
    assert found == (pytest.approx(saved), True)


def test_a_table_of_distances_is_symmetric_with_no_diagonal():
    table = np.abs(np.subtract.outer(np.arange(5.0), np.arange(5.0)))
    market, _ = simulation.recorded_market("d", as_observations(table), 0)
    assert (market.symmetric, market.repeatable, market.cells.count) == (True, False, 10)


def test_demo_compares_the_strategies(capsys, tmp_path):
    options = ["--experiment=1", "--budget=30000", "--method=fast", f"--plot={tmp_path}/a.png"]
    assert main(["demo", "--strategy=paper", "--strategy=equal", *options]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert sum(line.startswith("paper") for line in lines) == 10 + 1  # and the total
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_replay_saves_budget_on_images(capsys, tmp_path):
    for name in ("camera", "moon"):
        np.save(tmp_path / name, getattr(images, name)()[::8, ::8])
    files = [str(path) for path in sorted(tmp_path.iterdir())]
    assert main(["replay", *files, "--budget=3000", "--seeds=1", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    adaptive, equal, paper = facts["strategies"].values()
    assert adaptive["true_loss"] < equal["true_loss"] < paper["true_loss"]
    assert facts["budget_saved"] > 0.1
    assert [market["market"] for market in adaptive["markets"]] == ["camera", "moon"]
