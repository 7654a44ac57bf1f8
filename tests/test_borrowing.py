"""Markets that learn from each other, from features and from order."""

import io

import malocate as ma
import numpy as np
import pandas as pd
import pytest
from malocate._native import core
from scipy import spatial


def low_rank(random, n_rows, n_cols, rank):
    return random.normal(size=(n_rows, rank)) @ random.normal(size=(rank, n_cols)) / rank**0.5


def observed(random, truth, share, noise=0.3):
    """All the noisy values, and a table that holds a share of them."""
    values = truth + noise * random.normal(size=np.shape(truth))
    return values, np.where(random.random(values.shape) < share, values, np.nan)


def error(estimate, truth, cells=...):
    if isinstance(estimate, ma.Completion):
        estimate = estimate.to_dense()
    return np.mean((estimate - truth)[cells] ** 2)


def coverage(fit, values, cells):
    rows, cols = np.nonzero(np.broadcast_to(cells, values.shape))
    low, high = fit.interval(rows, cols, 0.9)
    return np.mean((low <= values[rows, cols]) & (values[rows, cols] <= high))


def mean_coverage(fits, values, cells):
    return np.mean(list(map(coverage, fits, values, cells, strict=True)))


def jointly(tables, rows_shared=True, **options):
    rows, cols = map(ma.Axis, tables[0].shape)
    data = {str(number): table for number, table in enumerate(tables)}
    markets = [ma.Market(name, (rows if rows_shared else len(data[name]), cols)) for name in data]
    return list(ma.complete_jointly(data, markets, **options).values())


def dense(fits):
    return np.array([fit.to_dense() for fit in fits])


def exact_process(kernel, table, noise):
    """The posterior mean of a Gaussian process over the flattened cells."""
    seen = ~np.isnan(table.ravel())
    among = kernel[seen][:, seen] + noise**2 * np.eye(seen.sum())
    return (kernel[:, seen] @ np.linalg.solve(among, table.ravel()[seen])).reshape(table.shape)


def draw(random, kernel, *size):
    root = np.linalg.cholesky(kernel + 1e-9 * np.eye(len(kernel)))
    return root @ random.normal(size=(len(kernel), *size))


@pytest.fixture
def random():
    return np.random.default_rng(0)


# Sharing


def test_shared_columns_do_as_well_as_stacking_and_far_better_than_alone(random):
    truths = low_rank(random, 240, 50, 4).reshape(6, 40, 50)
    values, tables = observed(random, truths, 0.2)
    fits = jointly(tables, rows_shared=False)
    stacked = ma.complete(np.vstack(tables))
    assert error(dense(fits), truths) < 1.05 * error(stacked, np.vstack(truths))
    assert error(dense(fits), truths) < 0.5 * error(dense(map(ma.complete, tables)), truths)
    assert 0.85 < mean_coverage(fits, values, np.isnan(tables)) < 0.95


def test_markets_keep_components_of_their_own(random):
    common = low_rank(random, 240, 60, 3).reshape(4, 60, 60)
    truths = common + [0.7 * low_rank(random, 60, 60, 1) for _ in common]
    _, tables = observed(random, truths, 0.2, noise=0.1)
    stacked = error(ma.complete(np.vstack(tables)), np.vstack(truths))
    alone = error(dense(map(ma.complete, tables)), truths)
    assert error(dense(jointly(tables, rows_shared=False)), truths) < min(stacked, alone)


def test_a_cell_seen_in_one_market_informs_the_same_cell_in_the_others(random):
    """Beside low rank, each cell has an effect of its own that all the markets share."""
    lasting = 0.7 * random.normal(size=(50, 40))
    truths = low_rank(random, 50, 40, 2) + np.broadcast_to(lasting, (5, 50, 40))
    values, tables = observed(random, truths, 0.4)
    fits, counts = jointly(tables), np.sum(~np.isnan(tables), axis=0)
    hidden = np.isnan(tables) & (counts > 0)
    cell_means = np.nansum(tables, axis=0) / np.maximum(counts, 1)
    # With so little noise, the cell's mean elsewhere is all but the best estimate.
    assert error(dense(fits), truths, hidden) < 1.05 * error(cell_means, truths, hidden)
    assert 0.85 < mean_coverage(fits, values, np.isnan(tables)) < 0.95


def test_a_fit_with_both_layers_of_a_field_is_saved_whole(random):
    truths = np.cumsum(random.normal(size=(30, 60)) + random.normal(size=(4, 30, 60)), axis=-1)
    _, tables = observed(random, truths + 2 * random.normal(size=(30, 60)), 0.5)
    fit, file = jointly(tables)[1], io.BytesIO()
    assert fit.posterior.smooth.common
    assert fit.posterior.smooth.own
    fit.save(file)
    file.seek(0)
    loaded, cells = ma.Completion.load(file), np.nonzero(np.isnan(tables[1]))
    np.testing.assert_array_equal(loaded.to_dense(), fit.to_dense())
    np.testing.assert_array_equal(loaded.interval(*cells), fit.interval(*cells))


def test_labels_match_in_any_order_and_overlap(random):
    truth = low_rank(random, 230, 40, 3)
    _, large = observed(random, truth[:200, :35], 0.5)
    kept = 5 + random.permutation(35)
    _, small = observed(random, truth[200:, kept], 0.25)
    frames = {
        "large": pd.DataFrame(large, columns=[f"item {j}" for j in range(35)]),
        "small": pd.DataFrame(small, columns=[f"item {j}" for j in kept]),
    }
    fit = ma.complete_jointly(frames)["small"]
    assert list(fit.col_labels) == list(frames["small"].columns)
    assert error(fit, truth[200:, kept]) < 0.5 * error(ma.complete(small), truth[200:, kept])


def test_markets_keep_their_scale_noise_and_kind(random):
    truth = low_rank(random, 120, 40, 2)
    _, grams = observed(random, 5000 + 1000 * truth, 0.5, noise=100)
    _, tonnes = observed(random, truth / 1000, 0.5, noise=5e-4)
    _, signs = observed(random, truth, 0.08)
    fits = jointly([grams, tonnes, answers := np.where(np.isnan(signs), np.nan, signs > 0)])
    assert fits[0].noise_variance == pytest.approx(100**2, rel=0.25)
    assert fits[1].noise_variance == pytest.approx(5e-4**2, rel=0.25)
    assert 0 <= fits[2].to_dense().min() <= fits[2].to_dense().max() <= 1
    assert error(fits[2], truth > 0) < 0.6 * error(ma.complete(answers), truth > 0)


def test_a_market_with_no_observation_is_predicted_with_honest_intervals(random):
    common = low_rank(random, 50, 40, 3)
    truths = np.array([common + 0.4 * low_rank(random, 50, 40, 1) for _ in range(6)])
    values, tables = observed(random, truths, 0.4)
    tables[0] = np.nan
    fit = jointly(tables)[0]
    assert error(fit, truths[0]) < 1.1 * error(truths[1:].mean(axis=0), truths[0]) + 0.02
    assert 0.8 < coverage(fit, values[0], True) < 0.99


def test_markets_that_share_nothing_are_fitted_as_if_alone(random):
    _, tables = observed(random, [low_rank(random, 30, 20, 2) for _ in range(2)], 0.5)
    fits = ma.complete_jointly({"a": tables[0], "b": tables[1]})
    np.testing.assert_array_equal(dense(fits.values()), dense(map(ma.complete, tables)))


def test_a_joint_fit_does_not_depend_on_the_thread_count(random):
    truths = np.cumsum(random.normal(size=(30, 60)), axis=1) + np.zeros((3, 1, 1))
    _, tables = observed(random, truths, 0.3)
    one, two = (dense(jointly(tables, n_threads=count)) for count in (1, 2))
    np.testing.assert_array_equal(one, two)


# Features


def test_rows_never_seen_are_predicted_nearly_as_by_the_true_process(random):
    features = random.normal(size=(250, 3))
    kernel = np.exp(-spatial.distance.cdist(features, features, "sqeuclidean") / 4)
    loadings = random.normal(size=(2, 8)) / 2**0.5
    truth = draw(random, kernel, 2) @ loadings
    values, table = observed(random, truth, 0.5)
    table[new := np.arange(250) >= 200] = np.nan
    fit = ma.complete(table, rows=ma.Axis(250, features))
    exact = exact_process(np.kron(kernel, loadings.T @ loadings), table, 0.3)
    assert error(fit, values, new) < 1.25 * error(exact, values, new)
    assert 0.82 < coverage(fit, values, new[:, None]) < 0.97


def test_categories_and_gaps_describe_columns(random):
    kinds, dose = random.integers(4, size=120), random.normal(size=120)
    effects = np.c_[random.normal(size=4)[kinds], np.sin(2 * dose)]
    truth = random.normal(size=(20, 2)) @ effects.T
    _, table = observed(random, truth, 0.5)
    table[:, 100:] = np.nan
    dose[:100:7] = np.nan
    features = pd.DataFrame({"kind": np.array(list("abcd"))[kinds], "dose": dose})
    fit, new = ma.complete(table, cols=ma.Axis(120, features)), np.s_[:, 100:]
    assert error(fit, truth, new) < 0.25 * error(ma.complete(table), truth, new)


def test_markers_predict_new_lines_as_the_best_linear_predictor_does(random):
    founders = random.integers(2, size=(12, 3000))
    markers = founders[random.integers(12, size=(2, 200, 30)).repeat(100, axis=2), np.arange(3000)]
    doses = markers.sum(axis=0)
    centred = doses - doses.mean(axis=0)
    kinship = centred @ centred.T / np.mean(np.sum(centred**2, axis=1))
    truth = draw(random, kinship, 1) * np.ones(4)
    _, table = observed(random, truth, 0.8, noise=0.7)
    table[new := np.arange(200) >= 150] = np.nan
    fit = ma.complete(table, rows=ma.Axis(200, doses))
    exact = exact_process(np.kron(kinship, np.ones((4, 4))), table, 0.7)
    assert error(fit, truth, new) < 1.1 * error(exact, truth, new)


# Order


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_a_field_is_filled_nearly_as_by_the_true_process(random, share):
    points = np.argwhere(np.ones((40, 40)))
    kernel = np.exp(-spatial.distance.cdist(points, points) / 8)
    values, tables = observed(
        random, draw(random, kernel, 6).T.reshape(6, 40, 40), share, noise=0.1
    )
    fits, hidden = list(map(ma.complete, tables)), np.isnan(tables)
    exact = [exact_process(kernel, table, 0.1) for table in tables]
    assert error(dense(fits), values, hidden) < 1.1 * error(exact, values, hidden)
    assert 0.85 < mean_coverage(fits, values, hidden) < 0.95


def test_the_sums_that_show_order_are_those_of_adjacent_cells(random):
    values = random.normal(size=(9, 14))
    tamed = np.tanh(values / np.abs(values).mean())
    x = tamed - tamed.mean()
    diagonal = np.array([x[1:, 1:] * x[:-1, :-1], x[1:, :-1] * x[:-1, 1:]])
    products = x[1:] * x[:-1], x[:, 1:] * x[:, :-1], diagonal
    expected = [[p.sum(), np.sum(p**2), np.abs(p).sum()] for p in products]
    found = core.adjacent_sums(*np.indices(x.shape).reshape(2, -1), *[values.ravel()] * 2, *x.shape)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_given_positions_may_be_uneven_and_in_any_order(random):
    times = random.uniform(0, 100, 40)
    kernel = np.exp(-np.abs(times[:, None] - times) / 30)
    values, table = observed(random, draw(random, kernel, 40).T, 0.4, noise=0.1)
    fit, hidden = ma.complete(table, cols=ma.Axis(40, positions=times)), np.isnan(table)
    exact = exact_process(np.kron(np.eye(40), kernel), table, 0.1)
    assert error(fit, values, hidden) < 1.15 * error(exact, values, hidden)
    assert error(fit, values, hidden) < 0.8 * error(ma.complete(table), values, hidden)


@pytest.mark.parametrize("transposed", [False, True])
def test_whole_missing_stretches_are_filled_better_than_by_interpolation(random, transposed):
    times = np.arange(96)
    waves = np.array([np.sin(times / 5), np.cos(times / 9), np.sin(times / 13)])
    truth = random.normal(size=(30, 3)) @ waves
    values, table = observed(random, truth, 0.5)
    table[:, lost := times % 16 // 4 == 2] = np.nan
    lines = [np.interp(times, times[~np.isnan(row)], row[~np.isnan(row)]) for row in table]
    turn = np.transpose if transposed else np.asarray
    fit, hidden = ma.complete(turn(table)), turn(np.broadcast_to(lost, table.shape))
    assert error(fit, turn(truth), hidden) < 0.6 * error(turn(lines), turn(truth), hidden)
    assert coverage(fit, turn(values), hidden) > 0.85


# What tells nothing costs nothing


def test_unrelated_markets_with_the_same_labels_do_no_harm(random):
    truths = np.array([low_rank(random, 80, 50, 3) for _ in range(4)])
    _, tables = observed(random, truths, 0.25)
    alone = error(dense(map(ma.complete, tables)), truths)
    assert error(dense(jointly(tables)), truths) < 1.02 * alone


@pytest.mark.parametrize(
    "useless",
    [
        lambda random: {"features": random.normal(size=(80, 5))},
        lambda random: {"features": random.integers(3, size=(80, 2000))},
        lambda random: {"positions": random.permutation(80)},
    ],
    ids=["numbers", "markers", "positions"],
)
@pytest.mark.parametrize("share", [0.12, 0.3])
def test_useless_descriptions_do_no_harm(random, useless, share):
    truths = np.array([low_rank(random, 80, 50, 2) for _ in range(6)])
    _, tables = observed(random, truths, share, noise=0.5)
    fits = [ma.complete(table, rows=ma.Axis(80, **useless(random))) for table in tables]
    assert error(dense(fits), truths) < 1.02 * error(dense(map(ma.complete, tables)), truths)


# Bad input


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: ma.complete_jointly([np.eye(3)]), TypeError, "map names to matrices"),
        (lambda: ma.complete_jointly({}), ValueError, "no matrix"),
        (
            lambda: ma.complete_jointly({"a": np.eye(3)}, [ma.Market("lone", (3, 3))]),
            ValueError,
            "'lone' has no observations",
        ),
        (
            lambda: ma.complete_jointly({"a": np.eye(3)}, [ma.Market("a", (3, 4))]),
            ValueError,
            r"data\['a'\]",
        ),
        (
            lambda: ma.complete_jointly({"a": pd.DataFrame(np.eye(2), columns=["x", "x"])}),
            ValueError,
            "'x'",
        ),
        (lambda: ma.complete(np.eye(3), rows=ma.Axis(4)), ValueError, "4"),
        (
            lambda: ma.complete(pd.DataFrame(np.eye(2), ["a", "z"]), rows=ma.Axis(["a", "b"])),
            ValueError,
            "'z'",
        ),
    ],
)
def test_bad_input_is_named(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
