"""Means and winners: what is bought for them, and whether their intervals hold."""

import pickle

import malocate as ma
import numpy as np
import pytest
from malocate.confidence.draws import Draws
from malocate.confidence.means import LineMeans
from malocate.confidence.ranking import rank_rows
from scipy import stats

GOALS = [{"goal": "row_means"}, {"goal": "col_means"}, {"goal": "best_rows", "top": 3}]


def run(table, budget, terms=None, **options):
    market = ma.Market("a", table.shape, **{"repeatable": False} | (terms or {}))
    options = {"random_state": 0, "waves": 4} | options
    return ma.allocate([market], lambda name, i, j: table[i, j], budget, **options)["a"]


def exam(skills, rng, questions=300):
    """Right and wrong answers to questions of which some tell far more than others."""
    levels, sharpness = rng.normal(0, 1.2, questions), rng.gamma(2, 0.5, questions)
    return 1.0 * (levels + np.outer(skills, sharpness) > rng.normal(size=(len(skills), questions)))


def additive(shape, rng, noise=1.0):
    return rng.normal(size=(shape[0], 1)) + rng.normal(size=shape[1]) + rng.normal(0, noise, shape)


def covered(means, truth):
    return (means.low <= truth + 1e-9) & (truth - 1e-9 <= means.high)


@pytest.mark.parametrize("new_rows", ["alike", "stronger", "unlike"])
def test_new_rows_are_scored_well_and_covered(new_rows):
    rng = np.random.default_rng(0)
    table = exam(
        np.append(rng.normal(0, 0.6, 80), rng.normal(2 * (new_rows == "stronger"), 0.6, 60)), rng
    )
    if new_rows == "unlike":
        table[80:] = rng.permuted(table[80:], axis=1)
    history = np.where(np.arange(140)[:, None] < 80, table, np.nan)
    means = run(
        table, 60 * 30, {"row_limit": 30}, goal="row_means", data={"a": history}
    ).row_means()
    truth = table.mean(axis=1)
    plain = np.sqrt(np.mean(truth[80:] * (1 - truth[80:])) * (1 / 30 - 1 / 300))
    error = np.sqrt(np.mean((means.estimate - truth)[80:] ** 2))
    assert error < (1.25 if new_rows == "unlike" else 0.7) * plain
    assert covered(means, truth)[80:].mean() >= 0.88
    np.testing.assert_allclose(np.array(means)[:, :80], [truth[:80]] * 3)
    if new_rows == "alike":
        assert np.mean((means.high - means.low)[80:]) < 0.7 * 2 * 1.96 * plain


@pytest.mark.parametrize(
    "world", ["noise", "skewed", "own units", "useless estimator", "repeatable"]
)
def test_intervals_cover_in_any_world(world):
    rng = np.random.default_rng(1)
    truth = table = rng.normal(size=(80, 70)) if world == "noise" else additive((80, 70), rng)
    if world == "skewed":
        truth = table = np.exp(table / 2)
    elif world == "own units":
        truth = table = (table + 8) * np.geomspace(1, 10, 80)[:, None]
    options = {"method": lambda data: np.zeros(data.shape)} if world == "useless estimator" else {}
    market = ma.Market("a", table.shape, repeatable=world == "repeatable")

    def sample(name, rows, cols):
        return table[rows, cols] + market.repeatable * rng.normal(size=len(rows))

    outcome = ma.allocate([market], sample, 1600, waves=3, random_state=0, **options)["a"]
    rows, cols = outcome.row_means(), outcome.col_means()
    hits = np.append(covered(rows, truth.mean(axis=1)), covered(cols, truth.mean(axis=0)))
    assert hits.mean() >= 0.9
    assert np.median((rows.high - rows.low) / truth.std(axis=1)) < 1.5


def test_the_best_rows_get_the_cells_and_their_chances_are_fair():
    found, evenly, expected, spared = [], [], [], []
    for seed in range(10):
        table = additive((100, 20), np.random.default_rng(seed), noise=1.5)
        outcome = run(table, 450, goal="best_rows", top=10, random_state=seed)
        ranking, ranks = outcome.ranking(), stats.rankdata(-table.mean(axis=1))
        found.append(np.mean(ranks[ranking.order[:10]] <= 10))
        even = run(table, 450, waves=1, design="balanced", random_state=seed).ranking()
        evenly.append(np.mean(ranks[even.order[:10]] <= 10))
        expected.append(ranking.chance[ranking.order[:10]].mean())
        counts = np.bincount(outcome.observations.rows, minlength=100)
        spared.append(counts[ranks > 50].mean() / counts[ranks <= 20].mean())
    assert np.mean(found) > np.mean(evenly) + 0.04
    assert np.mean(expected) == pytest.approx(np.mean(found), abs=0.1)
    assert np.mean(spared) < 0.45


def test_noisy_columns_get_more_cells():
    deviations = np.repeat([0.3, 3.0], 6)
    table = np.random.default_rng(2).normal(0, deviations, (1000, 12))
    counts = np.bincount(run(table, 900, goal="col_means").observations.cols)
    assert counts[6:].mean() > 3 * counts[:6].mean()


def test_a_market_whose_means_are_known_leaves_the_budget_to_another():
    rng = np.random.default_rng(3)
    tables = {"quiet": additive((30, 200), rng, 0.2), "noisy": additive((30, 200), rng, 2.0)}
    markets = [ma.Market(name, (30, 200), repeatable=False) for name in tables]
    result = ma.allocate(
        markets,
        lambda name, i, j: tables[name][i, j],
        2400,
        goal="row_means",
        waves=5,
        random_state=0,
    )
    assert result["noisy"].samples > 2 * result["quiet"].samples


def test_without_a_history_rows_get_the_same_columns():
    table = exam(np.linspace(-1, 1, 30), np.random.default_rng(4), 1000)
    counts = np.bincount(run(table, 600, goal="row_means", waves=1).observations.cols)
    assert np.count_nonzero(counts == 30) >= 15


@pytest.mark.parametrize("goal", GOALS, ids=lambda goal: goal["goal"])
@pytest.mark.parametrize(
    "terms",
    [
        {"row_limit": 5, "col_limit": 6},
        {"row_limit": 5, "one_visit": True},
        {"symmetric": True},
        {"symmetric": True, "repeatable": True, "row_limit": 12},
        {"measurable": np.tri(20, k=-1, dtype=bool)},
        {"measurable": np.eye(20, k=1, dtype=bool), "repeatable": True},
        {"required": np.eye(20, dtype=bool), "repeatable": True, "col_limit": 5},
    ],
    ids=" ".join,
)
def test_goals_keep_a_market_s_terms(goal, terms):
    table = additive((20, 20), np.random.default_rng(5))
    outcome = run(table + table.T, 90, terms, waves=3, **goal)
    market, seen = outcome.market, outcome.observations
    assert outcome.samples == 90
    assert market.repeatable or len(set(market.cells.number(seen.rows, seen.cols))) == 90
    assert market.cells.number(seen.rows, seen.cols).min() >= 0
    assert np.bincount(seen.rows).max() <= terms.get("row_limit", 90)
    assert np.bincount(seen.cols).max() <= terms.get("col_limit", 90)
    for means, sizes in zip(
        (outcome.row_means(), outcome.col_means()), market.cells.line_sizes, strict=True
    ):
        assert np.array_equal(np.isfinite(means).all(axis=0), sizes > 0)
        assert (np.diff([means.low, means.estimate, means.high], axis=0)[:, sizes > 0] >= 0).all()


@pytest.mark.parametrize("goal", GOALS, ids=lambda goal: goal["goal"])
@pytest.mark.parametrize("value", [0.0, 7.0])
def test_identical_values_give_no_interval_of_no_width(goal, value):
    outcome = run(np.full((12, 30), value), 80, **goal)
    seen = outcome.observations
    for means, lines, size in (
        (outcome.row_means(), seen.rows, 30),
        (outcome.col_means(), seen.cols, 12),
    ):
        assert means.estimate == pytest.approx(value)
        is_open = np.bincount(lines, minlength=len(means.low)) < size
        assert np.array_equal(means.high - means.low > 1e-3, is_open)


def test_a_study_folds_in_new_rows_and_answers_without_a_refit(tmp_path, monkeypatch):
    table = exam(np.append(np.linspace(-1, 1, 60), 2), np.random.default_rng(6))
    market = ma.Market("a", (ma.Axis([f"m{i}" for i in range(60)]), 300), repeatable=False)
    with ma.Study.create(
        tmp_path / "s", [market], 40, goal="row_means", data={"a": table[:60]}, random_state=0
    ) as study:
        study.add_rows("a", ["new"])
        for turn in range(4):
            (request,) = study.ask(10)
            study.tell(request.id, table[request.rows, request.cols])
            if not turn:
                monkeypatch.setattr("malocate.allocation.assessment.fit_group", None)
        monkeypatch.undo()
        assert (
            table[60, request.cols].mean() < table[60].mean()
        )  # it has moved on to hard questions
        result = pickle.loads(pickle.dumps(study.result()))
    assert covered(result["a"].row_means(), table.mean(axis=1)).all()
    assert result["a"].ranking().chance.argmax() == 60


def test_without_answers_nothing_is_claimed(tmp_path):
    with ma.Study.create(tmp_path / "s", [ma.Market("a", (4, 9))], 40) as study:
        ranking = study.result()["a"].ranking()
    assert np.isinf([ranking.low, ranking.high]).all()
    assert (ranking.chance.tolist(), set(ranking.best_rank), set(ranking.worst_rank)) == (
        [0.25] * 4,
        {1},
        {4},
    )


def test_weights_undo_uneven_draws():
    rng = np.random.default_rng(7)
    values, lines = np.linspace(0, 1, 200), 3000
    first = rng.random((lines, 200)) < (early := 0.02 + 0.2 * values)
    second = ~first & (rng.random((lines, 200)) < (late := 0.1 + 0.2 * values**2))
    rows, cols = np.nonzero(first | second)
    batches = second[rows, cols].astype(int)
    chances = np.where(batches, late[cols], early[cols])
    market = ma.Market("a", (lines, 200), repeatable=False)
    draws = Draws.of(market, 0, (rows, cols), values[cols], chances, batches, batches < 0)
    rest = draws.others * draws.totals(draws.weights() * draws.values)
    assert draws.values.mean() > 0.6
    assert np.mean(draws.totals(draws.values) + rest) / 200 == pytest.approx(0.5, abs=0.005)


def test_a_ranking_follows_from_normal_errors():
    estimate, errors = np.array([0.0, np.nan, 10.0, 9.0]), np.array([1.0, 0, 1, 2])
    limits = np.full(4, -np.inf), np.full(4, np.inf)
    ranking = rank_rows(
        LineMeans(estimate, errors, np.full(4, 50.0), np.full(4, 1e9), limits), 1, 0.95
    )
    assert ranking.order.tolist() == [2, 3, 0, 1]
    assert (ranking.best_rank.tolist(), ranking.worst_rank.tolist()) == ([3, 4, 1, 1], [3, 4, 2, 2])
    assert ranking.beats(3, [0, 2]).tolist() == [True, False]
    assert ranking.chance[2] == pytest.approx(stats.norm.cdf(1 / 5**0.5), abs=0.03)
    assert ranking.chance.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"), [({"top": 0}, "top"), ({"confidence": 95}, "confidence")]
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        run(additive((6, 6), np.random.default_rng(8)), 20).ranking(**options)


def test_a_market_that_cannot_be_asked_borrows_its_means():
    rng = np.random.default_rng(9)
    levels, lines = rng.normal(size=(60, 1)), ma.Axis(60)
    table, other = (levels + rng.normal(0, 0.3, (60, 12)) for _ in range(2))
    markets = [
        ma.Market("asked", (lines, 12), repeatable=False),
        ma.Market("other", (lines, 12), repeatable=False, askable=False),
    ]
    data = {"other": np.where(np.arange(60)[:, None] < 40, other, np.nan)}
    options = {"goal": "row_means", "waves": 2, "data": data, "random_state": 0}
    result = ma.allocate(markets, lambda name, i, j: table[i, j], 300, **options)
    ranking, truth = result["other"].ranking(5), other.mean(axis=1)
    assert np.std((ranking.estimate - truth)[40:]) < 0.4
    assert covered(ranking, truth)[40:].mean() >= 0.85
    assert np.mean((ranking.high - ranking.low)[40:]) < 2
    assert ranking.chance[np.argsort(-truth)[:8]].sum() > 4


def test_intervals_of_right_and_wrong_answers_stay_between_zero_and_one():
    table = exam(np.linspace(-4, 4, 30), np.random.default_rng(10))
    for repeatable in False, True:
        means = run(table, 300, {"repeatable": repeatable}, goal="row_means", waves=2).row_means()
        assert 0 <= means.low.min() < 0.05
        assert 0.95 < means.high.max() <= 1


@pytest.mark.filterwarnings("ignore:.*far from all the others")
@pytest.mark.parametrize("code", [-999, 1.7e308])
def test_a_wild_answer_widens_only_its_own_row(code):
    table = 182 + additive((20, 12), np.random.default_rng(11))
    typo = np.full(table.shape, np.nan)
    typo[3, 0] = code
    means = run(table, 150, goal="row_means", waves=2, data={"a": typo}).row_means()
    np.testing.assert_allclose(means.estimate, table.mean(axis=1), atol=1.5)
    assert np.flatnonzero(means.high - means.low > 4).tolist() == [3]
