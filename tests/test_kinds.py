"""Real, positive, count, binary and ordinal values."""

import io

import malocate as ma
import numpy as np
import pytest
from malocate.model.likelihood import truncated_moments
from scipy import stats

RNG = np.random.default_rng(0)
SIGNAL = RNG.normal(size=(300, 3)) @ RNG.normal(size=(3, 150)) / 3**0.5
NOISE, HIDDEN = RNG.normal(size=SIGNAL.shape), RNG.random(SIGNAL.shape) < 0.6
CUTS = [-1.5, -0.5, 0.3, 1.4]
TABLES = {
    "real": SIGNAL + 0.3 * np.exp(SIGNAL / 2) * NOISE,
    "positive": np.exp(0.8 * SIGNAL + 0.3 * NOISE),
    "count": RNG.poisson(np.exp(1 + 0.8 * SIGNAL)),
    "binary": SIGNAL + 0.5 * NOISE > 0.3,
    "ordinal": 1 + np.digitize(SIGNAL + 0.5 * NOISE, CUTS),
}
RANGES = {"positive": (0, np.inf), "count": (0, np.inf), "binary": (0, 1), "ordinal": (1, 5)}


def holed(kind):
    return np.where(HIDDEN, np.nan, TABLES[kind])


@pytest.fixture(scope="module", params=TABLES)
def fit(request):
    fit = ma.complete(holed(request.param))
    assert fit.kind == request.param
    return fit


@pytest.mark.parametrize("method", ["auto", "fast"])
@pytest.mark.parametrize("kind", RANGES)
def test_everything_stays_inside_the_evident_range(kind, method):
    fit = ma.complete(table := holed(kind), method)
    low, high = RANGES[kind]
    cells, folded = HIDDEN.nonzero(), fit.fold_in(table[:9]).to_dense()
    for values in (fit.to_dense(), *fit.interval(*cells, 0.999), folded, *fit.row_means()):
        assert low <= values.min() <= values.max() <= high


def test_intervals_cover_in_each_tenth_of_the_predictions(fit):
    values, (low, high) = TABLES[fit.kind][HIDDEN], fit.interval(*HIDDEN.nonzero())
    hits = ((low <= values) & (values <= high))[fit.to_dense()[HIDDEN].argsort()]
    tenths = [tenth.mean() for tenth in np.array_split(hits, 10)]
    assert min(tenths) > 0.85
    assert max(tenths) < 0.95 or fit.kind in ("count", "binary", "ordinal")


def test_the_kind_predicts_better_than_plain_numbers(fit):
    plain = ma.complete(holed(fit.kind), "fast", kind="real")
    ours, theirs = (np.mean((x.to_dense() - TABLES[fit.kind])[HIDDEN] ** 2) for x in (fit, plain))
    assert ours < theirs


def test_a_saved_fit_answers_identically(fit):
    fit.save(file := io.BytesIO())
    twin = ma.Completion.load(io.BytesIO(file.getvalue()))
    for use in (np.asarray, lambda f: f.interval(*HIDDEN.nonzero()), lambda f: f.col_means()):
        np.testing.assert_array_equal(use(twin), use(fit))


@pytest.mark.parametrize(("kind", "cuts"), [("binary", [0.3]), ("ordinal", CUTS)])
def test_probabilities_are_calibrated_and_near_the_true_ones(kind, cuts):
    fit = ma.complete(holed(kind))
    chances, codes = (
        fit.probabilities(*HIDDEN.nonzero()),
        fit.levels.searchsorted(TABLES[kind][HIDDEN]),
    )
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(chances @ fit.levels, fit.to_dense()[HIDDEN], atol=1e-9)
    true = np.diff(stats.norm.cdf(cuts, SIGNAL[HIDDEN][:, None], 0.5), prepend=0, append=1)
    guess = np.tile(np.bincount(codes) / len(codes), (len(codes), 1))
    ours, best, worst = (
        -np.log(x[np.arange(len(codes)), codes]).mean() for x in (chances, true, guess)
    )
    assert ours < best + 0.35 * (worst - best)
    for part in np.array_split(chances[:, 0].argsort(), 5):
        assert np.mean(codes[part] == 0) == pytest.approx(chances[part, 0].mean(), abs=0.04)


def test_a_given_kind_overrules_the_evident_one():
    assert ma.complete(holed("ordinal"), "fast", kind="count").kind == "count"
    assert ma.complete(holed("binary"), "fast", kind="real").to_dense().min() < 0
    assert ma.complete([[0, 0], [0, np.nan]], kind="binary").levels.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("table", "kind", "message"),
    [
        ([[1, -2]], "positive", "holds -2, but kind='positive' has no negative"),
        ([[1, 2.5]], "count", "holds 2.5, but kind='count' has whole numbers"),
        ([[0, 1, 2]], "binary", "3 distinct values, but kind='binary' has at most 2"),
        (SIGNAL, "ordinal", "45,000 distinct values"),
        ([[1, 2]], "nominal", "kind must be"),
    ],
)
def test_values_that_are_not_of_the_kind_are_refused(table, kind, message):
    with pytest.raises(ValueError, match=message):
        ma.complete(table, kind=kind)


def test_only_levels_have_probabilities():
    with pytest.raises(ValueError, match="binary or ordinal kind, not 'positive'"):
        ma.complete(holed("positive"), "fast").probabilities(0, 0)


def test_truncated_moments_match_scipy():
    low, high = np.array([-np.inf, -1, 0.5, 8, -20]), np.array([0, 2, np.inf, 9, -19])
    mean, variance, _ = truncated_moments(low, high)
    np.testing.assert_allclose((mean, variance), stats.truncnorm.stats(low, high), rtol=1e-6)


@pytest.mark.parametrize(
    "values",
    [
        np.maximum(SIGNAL + 0.5 * NOISE - 0.7, 0) ** 2,
        TABLES["count"] * (RNG.random(SIGNAL.shape) < 0.3),
    ],
)
def test_a_heap_of_zeros_does_not_make_the_rest_outliers(values):
    fit = ma.complete(np.where(HIDDEN, np.nan, values))
    low, high = fit.interval(*HIDDEN.nonzero())
    assert np.mean((low <= values[HIDDEN]) & (values[HIDDEN] <= high)) > 0.87
    assert fit.to_dense().mean() == pytest.approx(values.mean(), rel=0.2)
