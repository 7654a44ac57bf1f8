import math
import pickle

import malocate as ma
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from malocate.simulation import World, experiment, low_rank_matrix, oracle, trial
from worlds import Recorder, assert_same_results, small_world


def run(world, budget, sample=None, **options):
    return ma.allocate(world.markets, sample or world, budget, **{"random_state": 0} | options)


def test_the_first_experiment_meets_its_target():
    outcome = trial(experiment(1, random_state=1), 100_000, loss="per_entry", random_state=1)
    assert outcome.loss < 0.012
    ratios = [x.error.upper / outcome.true_errors[k] for k, x in outcome.result.items()]
    assert 1 < np.median(ratios) < 2
    assert all(x.error.guaranteed < 2.5 for x in outcome.result.values())


@pytest.mark.parametrize("p", [1, 2, math.inf])
def test_adaptive_is_near_the_oracle_and_beats_the_equal_split(p):
    world = small_world((2, 3, 14), side=70)
    ours = np.median([trial(world, 9000, p=p, random_state=seed).loss for seed in range(3)])
    best = world.loss(oracle(world, 9000, method="fast", random_state=0).best_split(9000, p)[1], p)
    assert ours < 1.35 * best
    assert ours < 0.8 * trial(world, 9000, p=p, strategy="equal", random_state=0).loss


def test_adaptive_costs_little_when_markets_are_alike():
    world = small_world((3, 3, 3), side=60, noise=0.2)
    adaptive, equal = (
        np.mean([trial(world, 7000, p=1, strategy=name, random_state=s).loss for s in range(4)])
        for name in ("adaptive", "equal")
    )
    assert adaptive < 1.1 * equal


@given(
    costs=st.lists(st.sampled_from([0.1, 0.3, 1.0, 7.0]), min_size=1, max_size=3),
    spare=st.floats(0, 150),
    strategy=st.sampled_from(["adaptive", "equal", "paper"]),
    design=st.sampled_from(["balanced", "uniform"]),
    repeatable=st.booleans(),
    p=st.sampled_from([1, 3.5, math.inf]),
)
def test_the_budget_is_used_and_never_exceeded(costs, spare, strategy, design, repeatable, p):
    markets = [
        ma.Market(str(k), (7, 9), (-9, 9), cost=cost, repeatable=repeatable)
        for k, cost in enumerate(costs)
    ]
    sample = Recorder(
        World(markets, [np.outer(np.arange(7), np.ones(9))] * len(costs), 0.1, random_state=0)
    )
    budget = 45 * sum(costs) + spare
    options = {"strategy": strategy, "design": design, "p": p, "method": "fast"}
    result = ma.allocate(markets, sample, budget, random_state=0, **options)

    asked = [len(sample.cells(market.name)) for market in markets]
    assert result.spent == math.fsum(np.multiply(asked, costs)) <= budget
    assert [x.samples for x in result.values()] == asked
    with_room = [cost for cost, n in zip(costs, asked, strict=True) if repeatable or n < 63]
    assert budget - result.spent < 1.001 * min(with_room, default=math.inf)
    if not repeatable:
        assert [len(set(sample.cells(market.name))) for market in markets] == asked


def test_weights_and_costs_move_the_samples():
    def samples(**terms):
        markets = [ma.Market("plain", (40, 40)), ma.Market("other", (40, 40), **terms)]
        world = World(
            markets, [low_rank_matrix((40, 40), 2, random_state=0)] * 2, 0.2, random_state=0
        )
        return [x.samples for x in run(world, 6000, p=1).values()]

    plain, heavy = samples(weight=9)
    assert 2 < heavy / plain < 4  # the square root of the weight
    plain, dear = samples(cost=4)
    assert 1.4 < plain / dear < 2.6


@pytest.mark.parametrize("repeatable", [True, False])
def test_a_market_of_noise_does_not_swallow_the_budget(repeatable):
    rng = np.random.default_rng(0)
    markets = [ma.Market(str(k), (100, 100), repeatable=repeatable or k > 0) for k in range(4)]
    truths = [low_rank_matrix((100, 100), 3, random_state=rng) for _ in markets]
    truths[0] = np.zeros((100, 100)) if repeatable else rng.normal(size=(100, 100))
    noise = {"0": float(repeatable), "1": 0.1, "2": 0.1, "3": 0.1}
    outcome = trial(World(markets, truths, noise, random_state=0), 10_000, random_state=0)
    assert outcome.result["0"].spent < 4300
    assert max(outcome.true_errors[name] for name in "123") < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_no_market_is_stranded_before_its_rank_is_found(seed):
    rng = np.random.default_rng(seed)
    markets = [ma.Market(str(k), (200, 200)) for k in range(10)]
    truths = [low_rank_matrix((200, 200), 10, random_state=rng) for _ in markets]
    world = World(markets, truths, 0.1, random_state=seed)
    assert trial(world, 47_000, loss="per_entry", random_state=seed).loss < 0.3


def test_a_market_whose_few_large_rows_escape_validation_is_not_starved():
    markets = [ma.Market(str(k), (80, 80), repeatable=False) for k in range(4)]
    least, worst = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        sizes = np.where(np.arange(80) < 4, 10, 1)[:, None]
        world = World(markets, [sizes * rng.normal(size=(80, 80)) for _ in markets], 0)
        result = run(world, 6000, method="fast", random_state=seed)
        least.append(min(market.samples for market in result.values()))
        worst.append(max(world.true_errors(result).values()))
    assert min(least) > 900
    assert max(worst) < 1.5  # with even cells it is above 4, and with all large rows bought 0.77


def test_tiny_and_fully_measured_markets():
    shapes = [(1, 1), (1, 5), (3, 2), (30, 30)]
    markets = [ma.Market(str(shape), shape, (-20, 20), repeatable=False) for shape in shapes]
    world = World(markets, [low_rank_matrix(shape, 1, random_state=0) for shape in shapes])
    result = run(world, 10_000)
    assert result.spent == 912
    for name, outcome in result.items():
        np.testing.assert_array_equal(outcome.completion, world.truths[name])
        assert outcome.error.upper == outcome.error.guaranteed == 0


@pytest.mark.parametrize("strategy", ["adaptive", "equal", "paper"])
@pytest.mark.parametrize("repeatable", [True, False])
def test_symmetric_markets_with_no_diagonal(strategy, repeatable):
    points = np.random.default_rng(0).random((40, 2))
    truth = ((points[:, None] - points) ** 2).sum(axis=2)
    terms = {"symmetric": True, "measurable": ~np.eye(40, dtype=bool), "repeatable": repeatable}
    world = World(
        [ma.Market("d", (40, 40), (-1, 3), **terms)], [truth], 0.01 * repeatable, random_state=0
    )
    sample = Recorder(world)
    result = run(world, 600, sample, strategy=strategy)
    assert all(row < col for row, col in sample.cells("d"))
    table = result["d"].completion.to_dense()
    np.testing.assert_array_equal(table, table.T)
    assert world.true_errors(result)["d"] <= result["d"].error.guaranteed
    assert strategy == "paper" or world.true_errors(result)["d"] < 1e-3


def test_a_target_stops_the_run_early():
    world = small_world()
    result = run(world, 1e6, target_error=0.02)
    assert result.spent < 5000
    assert all(x.error.upper < 0.02 for x in result.values())
    assert max(world.true_errors(result).values()) < 0.02


def test_waves_limits_the_rounds():
    world = small_world()
    sample = Recorder(world)
    assert run(world, 3000, sample, waves=3).spent == 3000
    assert max(sum(call[0] == name for call in sample.calls) for name in world.truths) == 3


@pytest.mark.parametrize("stop_early", [False, True])
def test_bounds_cover_at_the_end_of_adaptive_runs(stop_early):
    covered = []
    for seed in range(12):
        world = small_world((1, 2, 3, 1, 2), side=25, noise=0.3, seed=seed)
        options = {"target_error": 0.1} if stop_early else {}
        result = run(world, 20_000 if stop_early else 3000, random_state=seed, **options)
        for name, error in world.true_errors(result).items():
            assert error <= result[name].error.guaranteed
            covered.append(error <= result[name].error.upper)
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("repeatable", [True, False])
def test_guarantees_hold_where_low_values_go_unanswered(repeatable):
    rng = np.random.default_rng(0)
    truth = np.where(rng.random((50, 50)) < 0.25, 1.0, 5.0)
    world = World([ma.Market("a", (50, 50), (1, 5), repeatable=repeatable)], [truth])
    result = run(
        world, 2000, lambda name, rows, cols: np.where(truth > 1, truth, np.nan)[rows, cols]
    )
    assert result["a"].samples < 1600 < result["a"].spent
    assert result["a"].error.estimate < 1 < world.true_errors(result)["a"]
    assert world.true_errors(result)["a"] <= result["a"].error.guaranteed < 10


def test_rows_that_never_answer_limit_the_scope():
    world = small_world((2,))
    result = run(world, 1500, lambda name, i, j: np.where(i < 10, np.nan, world(name, i, j)))
    assert result["m0"].error.scope == "observed"
    assert run(world, 1500)["m0"].error.scope == "matrix"


@pytest.mark.parametrize("answers_first", [True, False])
def test_silence_is_judged_by_recent_requests(answers_first):
    world = small_world((2, 2))
    sample = Recorder(world)

    def moody(name, rows, cols):
        is_first = not sample.calls
        values = sample(name, rows, cols)
        return values * np.nan if name == "m0" and is_first != answers_first else values

    result = run(world, 1e5, moody, target_error=0.05) if answers_first else run(world, 8000, moody)
    assert result["m0"].spent < 1000 if answers_first else result["m0"].samples > 3000


def test_equal_answers_do_not_certify_a_sparse_table():
    for seed in range(8):
        truth = (np.random.default_rng(seed).random((40, 30)) < 0.02) * 1.0
        world = World([ma.Market("a", truth.shape, (0, 1), repeatable=False)], [truth])
        result = run(world, 60, random_state=seed)
        assert result["a"].error.upper >= world.true_errors(result)["a"]


def test_a_dear_market_does_not_multiply_the_waves():
    markets = [ma.Market("m0", (40, 40), cost=1000), ma.Market("m1", (40, 40))]
    sample = Recorder(small_world((2, 2)))
    result = ma.allocate(markets, sample, 50_000, random_state=0)
    assert len(sample.calls) < 50
    assert result["m0"].spent > 25_000


def test_a_market_that_never_answers_is_left_alone():
    world = small_world()

    def sample(name, rows, cols):
        return np.full(len(rows), np.nan) if name == "m0" else world(name, rows, cols)

    result = run(world, 6000, sample)
    assert result["m0"].spent < 500
    assert result["m0"].error.upper == math.inf
    assert np.isfinite(result["m0"].completion).all()
    assert result["m2"].error.upper < 0.02


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ConnectionError])
def test_an_interrupted_run_keeps_its_observations_and_resumes(failure):
    sample = Recorder(small_world())

    def flaky(name, rows, cols):
        if len(sample.calls) == 7:
            raise failure
        return sample(name, rows, cols)

    with pytest.raises(failure) as caught:
        run(sample.sample, 3000, flaky)
    interrupted = caught.value.interrupted
    paid = sum(len(call[1]) for call in sample.calls)
    assert sum(map(len, interrupted.observations.values())) == interrupted.spent == paid
    revived = pickle.loads(pickle.dumps(interrupted))
    assert_same_results(revived.resume(sample), run(small_world(), 3000))


def test_supplied_data_improve_the_fit_but_not_a_false_bound():
    world = small_world((3,))
    truth = world.truths["m0"]
    history = np.where(np.random.default_rng(0).random(truth.shape) < 0.4, truth, np.nan)
    helped = run(world, 200, data={"m0": history})
    assert helped["m0"].samples == 200
    assert world.true_errors(helped)["m0"] < 0.1 * world.true_errors(run(world, 200))["m0"]

    misled = run(world, 600, data={"m0": history + 2})
    assert 0.3 < world.true_errors(misled)["m0"] <= misled["m0"].error.upper


def test_supplied_frames_are_matched_by_label():
    market = ma.Market("a", (3, 2), row_labels="xyz", col_labels="pq", repeatable=False)
    frame = pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], index=["z", "x"], columns=["q", "p"])
    result = ma.allocate([market], lambda name, rows, cols: cols + 10.0, 6, data={"a": frame})
    np.testing.assert_array_equal(result["a"].completion, [[4, 3], [10, 11], [2, 1]])
    assert result.spent == 2


def test_a_custom_estimator_and_bound_are_used():
    world, seen = small_world(), []

    def mean_only(data):
        return np.full(data.shape, data.values.mean())

    def bound(fit, held_out, training):
        seen.append(set(held_out.values) & set(training.values))
        return 42.0

    result = run(world, 900, method=mean_only, bound=bound)
    assert seen
    assert not any(seen), "held-out answers reached the estimator"
    assert all(
        np.ptp(x.completion.to_dense()) == 0 and x.error.upper == 42 for x in result.values()
    )


def test_results_depend_on_the_seed_alone():
    one, two = (run(small_world(), 2500, n_threads=threads) for threads in (1, 2))
    assert_same_results(one, two)
    assert run(small_world(), 2500, random_state=1)["m0"].error != one["m0"].error


def test_history_forecast_and_plot():
    shares = []
    world = small_world()
    result = run(world, 1500, progress=shares.append)
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert [step.upper for step in result.history[-3:]] == [x.error.upper for x in result.values()]
    hard = result["m2"]
    assert hard.budget_to_reach(1.0) == 0
    further = run(small_world(), 3000)
    fall = world.true_errors(further)["m2"] / world.true_errors(result)["m2"]
    needed = further["m2"].spent - hard.spent
    assert hard.budget_to_reach(fall * hard.error.estimate) == pytest.approx(needed, rel=0.3)
    assert len(result.plot().axes[1].lines) == 3
    assert "m2" in repr(result)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"budget": 10}, ValueError, "budget 10 is too small to start"),
        ({"budget": math.nan}, ValueError, "budget"),
        ({"budget": 1e15}, ValueError, "buys more than"),
        ({"markets": []}, ValueError, "markets is empty"),
        ({"markets": [ma.Market("a", (2, 2))] * 2}, ValueError, "two markets are named 'a'"),
        ({"markets": [ma.Market("a", (2, 2))], "strategy": "paper"}, ValueError, "value_range"),
        ({"p": 0.5}, ValueError, "p must be at least 1"),
        ({"strategy": "best"}, ValueError, "strategy must be one of"),
        ({"method": "svd"}, ValueError, "method must be one of"),
        ({"data": {"zz": np.eye(40)}}, ValueError, "'zz', which does not exist"),
        (
            {"data": {"m0": np.eye(3)}},
            ValueError,
            r"has shape \(3, 3\): 3 rows, but the market has 40",
        ),
        ({"sample": 3}, TypeError, "sample must be a callable"),
        ({"sample": lambda n, r, c: [1.0]}, ValueError, "sample.* has length 1, but"),
        ({"sample": lambda n, r, c: r + np.inf}, ValueError, "sample.* infinite"),
        ({"sample": lambda n, r, c: r + 1j}, ValueError, "sample.* complex"),
        ({"sample": lambda n, r, c: r + 99.0}, ValueError, "sample.* outside value_range"),
    ],
)
def test_bad_input_is_named(options, error, message):
    world = small_world()
    with pytest.raises(error, match=message):
        ma.allocate(**{"markets": world.markets, "sample": world, "budget": 1000} | options)


@pytest.mark.parametrize(
    "terms",
    [
        {"shape": (0, 3)},
        {"value_range": (2, 1)},
        {"weight": 0},
        {"cost": -1},
        {"row_labels": ["a", "a"]},
        {"col_labels": ["a"]},
        {"symmetric": True},
        {"measurable": np.zeros((2, 3), bool)},
        {"measurable": np.ones((3, 2), bool)},
    ],
)
def test_a_bad_market_is_named(terms):
    with pytest.raises(ValueError, match=f"market 'x': {next(iter(terms))}"):
        ma.Market(**{"name": "x", "shape": (2, 3)} | terms)
