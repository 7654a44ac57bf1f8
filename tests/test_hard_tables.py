"""Tables on which a plain low-rank fit is wrong, and sure of itself."""

import io
import tracemalloc

import malocate as ma
import numpy as np
import pandas as pd
import pytest

BAYESIAN = pytest.mark.parametrize("method", ["auto", "fast"])
ROWS, COLS = np.indices((100, 60))
BLOCKS = (ROWS < 50) == (COLS < 30)


def low_rank(rng, shape, rank=3):
    return rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1])) / rank**0.5


def rmse(estimate, truth, cells):
    return np.sqrt(np.mean((estimate - truth)[cells] ** 2))


def covered(fit, values, cells):
    low, high = fit.interval(*np.nonzero(cells))
    return (low <= values[cells]) & (values[cells] <= high)


def reloaded(fit):
    fit.save(file := io.BytesIO())
    return ma.Completion.load(io.BytesIO(file.getvalue()))


def test_a_thin_trial_ranks_its_rows_as_well_as_centred_means():
    found = []
    for rng in map(np.random.default_rng, range(10)):
        merit = rng.normal(0, 0.4, 150)
        truth = 5 + merit[:, None] + rng.normal(0, 1.5, 16) + rng.normal(0, 0.7, (150, 16))
        table = np.where(rng.random(truth.shape).argsort(axis=1) < 2, truth, np.nan)
        ours = ma.complete(table).row_means().estimate
        plain = np.nanmean(table - np.nanmean(table, axis=0), axis=1)
        assert len(np.unique(ours.round(6))) > 140
        found.append([np.corrcoef(x, merit)[0, 1] for x in (ours, plain)])
    ours, plain = np.mean(found, axis=0)
    assert ours > plain - 0.01


@pytest.mark.parametrize("seen", [BLOCKS | (abs(COLS - 29.5) < 5), abs(0.6 * ROWS - COLS) < 10])
def test_weakly_linked_patterns_reach_the_right_optimum(seen):
    for rng in map(np.random.default_rng, range(8)):
        truth = low_rank(rng, seen.shape)
        fit = ma.complete(np.where(seen, rng.normal(truth, 0.1), np.nan))
        assert rmse(fit.to_dense(), truth, ~seen) < 0.3


@BAYESIAN
def test_unlinked_blocks_are_named_and_fall_back_on_means(method):
    errors, coverages = [], []
    for rng in map(np.random.default_rng, range(5)):
        values = rng.normal(low_rank(rng, BLOCKS.shape) + rng.normal(size=60), 0.1)
        table = np.where(BLOCKS, values, np.nan)
        with pytest.warns(ma.DataWarning, match="blocks that no row or column links. The 50%"):
            fit = reloaded(ma.complete(table, method))
        np.testing.assert_array_equal(fit.linked(ROWS, COLS), BLOCKS)
        errors.append([rmse(x, values, ~BLOCKS) for x in (fit.to_dense(), np.nanmean(table, 0))])
        coverages.append(covered(fit, values, ~BLOCKS).mean())
    assert np.less_equal(*np.mean(errors, axis=0) / [1.02, 1])
    assert np.mean(coverages) > 0.85


@BAYESIAN
@pytest.mark.parametrize("largest", [1e3, 1e11])
@pytest.mark.parametrize("transposed", [False, True])
def test_variables_in_different_units_need_no_standardising(method, largest, transposed):
    rng = np.random.default_rng(0)
    spreads = np.array([largest, 5, 10, 1, 0.5, 0.1, 8, 2])
    scores = rng.normal(low_rank(rng, (400, 8), 2), 0.2)
    values, hidden = spreads * (scores + 8), rng.random(scores.shape) < 0.2
    table = np.where(hidden, np.nan, values)
    mean, deviation = np.nanmean(table, 0), np.nanstd(table, 0)
    by_hand = mean + deviation * ma.complete((table - mean) / deviation, method).to_dense()
    turn = np.transpose if transposed else np.asarray
    fit = reloaded(ma.complete(turn(table), method))
    ours, theirs = (rmse(x / spreads, scores + 8, hidden) for x in (turn(fit.to_dense()), by_hand))
    assert ours < 1.05 * theirs
    if method == "auto":
        hits, lines = (
            covered(fit, turn(values), turn(hidden)),
            turn(hidden).nonzero()[not transposed],
        )
        assert (np.bincount(lines, hits) / np.bincount(lines)).min() > 0.78


def test_a_few_like_values_do_not_make_a_column_certain():
    rng = np.random.default_rng(0)
    table = rng.normal(10, 1, (100, 6)) * [1, 1, 1, 1, 1e3, 1e6]
    table[:, 0] = [8.7, 8.71, *[np.nan] * 98]
    assert np.ptp(ma.complete(table).interval(50, 0)) > 0.5


@BAYESIAN
@pytest.mark.parametrize(("code", "share"), [(-999, 0.05), (1e6, 0), (9.99e36, 0.01)])
def test_wild_values_are_named_and_do_no_harm(method, code, share):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(low_rank(rng, (150, 60)), 0.1)).add_prefix("c")
    table = table.mask(rng.random(table.shape) < 0.6)
    wild = rng.random(table.shape) < 0.4 * share
    wild[7, 3] = True
    with pytest.warns(ma.DataWarning, match=r"left out: \S+ (in \d+ cells|at \(7, 'c3'\))"):
        fit = reloaded(ma.complete(table.mask(wild, code), method))
    assert fit.wild.values.tolist() == [code] * wild.sum()
    np.testing.assert_allclose(fit, ma.complete(table.mask(wild), method))


def test_a_row_of_large_values_is_not_wild():
    rng = np.random.default_rng(0)
    sizes = np.append(500, rng.uniform(1, 2, 59))
    table = np.outer(sizes, rng.uniform(1, 2, 30)) * rng.lognormal(0, 0.01, (60, 30))
    assert ma.complete(table).wild is None


@BAYESIAN
def test_a_tiny_table_admits_what_it_cannot_know(method):
    low, high = ma.complete([[1, 2, 3], [2, 4, 6], [3, 6, np.nan]], method).interval(2, 2)
    assert low < 9 < high


@BAYESIAN
def test_equal_values_give_an_interval_of_some_width(method):
    low, high = ma.complete(np.where(np.eye(6), np.nan, 3.0), method).interval(0, 0)
    assert low < 3 < high


def test_replicates_are_worth_their_means():
    errors = []
    for rng in map(np.random.default_rng, range(4)):
        truth = rng.normal(low_rank(rng, (40, 12), 1), 0.7)
        plots, seen = rng.normal(truth, 0.7, (3, 40, 12)), rng.random(truth.shape) < 0.6
        cells = np.tile(seen.nonzero(), 3)
        data = ma.Observations(*cells, plots[:, seen].ravel(), truth.shape)
        fits = ma.complete(data), ma.complete(np.where(seen, plots.mean(axis=0), np.nan))
        errors.append([rmse(fit.to_dense(), truth, ~seen) for fit in fits])
        assert rmse(fits[0].to_dense(), truth, seen) < rmse(plots.mean(axis=0), truth, seen)
    ours, of_means = np.mean(errors, axis=0)
    assert ours < 1.01 * of_means


def test_memory_follows_the_data_and_not_the_shape():
    rng = np.random.default_rng(0)
    cells, values = rng.integers(10**7, size=(2, 1000)), rng.normal(5, 1, 1000)
    tracemalloc.start()
    fit = reloaded(ma.complete(ma.Observations(*cells, values, (10**7, 10**7))))
    low, high = fit.interval(10**7 - 1, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.shape == (10**7, 10**7)
    assert 2 < low < 4 < 6 < high < 8
    assert peak < 30e6


@pytest.mark.parametrize("size", [0.5, 100, 1e9])
@pytest.mark.parametrize("seen", [0.5, 0.9])
def test_one_large_column_among_many_keeps_its_own_units(size, seen):
    rng = np.random.default_rng(0)
    scores = rng.normal(low_rank(rng, (60, 40), 2), 0.2)
    spreads, hidden = np.append(size, np.full(39, 0.01)), rng.random(scores.shape) > seen
    fit = ma.complete(np.where(hidden, np.nan, spreads * (scores + 9)))
    assert rmse(fit.to_dense() / spreads - 9, scores, hidden) < 0.27


def test_round_incomes_beside_ratings_are_no_failure_codes():
    rng = np.random.default_rng(0)
    table = rng.integers(1, 6, (200, 10)).astype(float)
    table[:, 0] = 10_000 * rng.integers(2, 9, 200)
    assert ma.complete(table).wild is None
    table[:150, 1] = -999
    with pytest.warns(ma.DataWarning, match="left out: -999 in 150 cells$"):
        ma.complete(table[:, 1:])


@pytest.mark.parametrize("largest", [300, 1e4, 1e9])
def test_failure_codes_are_found_beside_a_large_variable(largest):
    rng = np.random.default_rng(0)
    spreads = np.array([largest, 5, 10, 1, 0.5, 0.1, 8, 2])
    scores, wild = rng.normal(low_rank(rng, (300, 8), 2), 0.2), rng.random((300, 8)) < 0.03
    with pytest.warns(ma.DataWarning, match=f"left out: -999 in {wild.sum()} cells$"):
        fit = ma.complete(np.where(wild, -999, spreads * (scores + 6)))
    assert rmse(fit.to_dense() / spreads - 6, scores, wild) < 0.4
