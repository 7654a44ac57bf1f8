"""Imputed tables, the means of lines, and the sampler that they come from."""

import dataclasses

import malocate as ma
import numpy as np
import pandas as pd
import polars as pl
import pytest
from malocate.data.observations import as_observations
from malocate.model.draws import draw_signals
from malocate.model.likelihood import with_link
from malocate.model.search import Runner
from malocate.model.units import Units
from scipy import stats


def survey(rng, size):
    """Answers from 1 to 5 to 30 items of three traits."""
    loadings = np.kron(np.ones(10), np.eye(3)) * np.linspace(0.5, 1.1, 30)
    latent = rng.normal(size=(size, 3)) @ loadings + rng.normal(
        np.cos(np.arange(30)) / 2, 0.7, (size, 30)
    )
    return 1.0 + np.digitize(latent, [-1.3, -0.5, 0.3, 1.2])


def test_rubins_rules_hold_on_a_split_questionnaire():
    population, pairs = survey(np.random.default_rng(99), 50_000), np.triu_indices(30, 1)
    hits, slopes = [], []
    for rng in map(np.random.default_rng, range(4)):
        answers = survey(rng, 1000)
        seen = rng.random(answers.shape).argsort(axis=1) < 10
        table = np.where(seen, answers, np.nan)
        drawn = np.array(ma.complete(table, "fast").impute(table, 20, random_state=rng))
        assert (drawn[:, seen] == answers[seen]).all()
        for level in range(1, 6):
            assert np.mean(drawn == level) == pytest.approx(np.mean(answers == level), abs=0.02)
        means = drawn.mean(axis=1)
        variance = drawn.var(axis=1).mean(axis=0) / 1000 + 1.05 * means.var(axis=0, ddof=1)
        gaps = means.mean(axis=0) - population.mean(axis=0)
        hits.append(abs(gaps) < stats.t.ppf(0.975, 40) * np.sqrt(variance))
        pooled = np.mean([np.corrcoef(x.T)[pairs] for x in drawn], axis=0)
        slopes.append(np.polyfit(np.corrcoef(population.T)[pairs], pooled, 1)[0])
    assert 0.9 < np.mean(hits) < 1
    assert np.mean(slopes) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("is_binary", [False, True])
def test_the_sampler_passes_simulation_based_calibration(is_binary):
    """The truth is one more draw from the posterior, so its rank among the draws is uniform."""
    ranks = []
    for seed, rng in enumerate(map(np.random.default_rng, range(40))):
        signal = rng.normal(size=(50, 2)) @ rng.normal(0, rng.uniform(0.3, 0.8), (2, 30))
        signal += rng.normal(0, 0.5, (50, 1)) + rng.normal(0, 0.5, 30)
        values, seen = rng.normal(signal, 0.7), rng.random(signal.shape) < 0.5
        data = as_observations(np.where(seen, values > 0 if is_binary else values, np.nan))
        posterior = ma.complete(data, "fast").posterior
        if is_binary:
            probit = with_link(posterior.likelihood, "probit", data, symmetric=False)
            posterior = dataclasses.replace(posterior, likelihood=probit, units=Units.standard())
        draws = draw_signals(posterior, data, 9, Runner(seed, 1, lambda done: None))
        if is_binary:  # only a latent value's distance from the cut, in deviations, is identified
            cut, signal = posterior.likelihood.cuts.item(), signal / 0.7
            draws = [((mean - cut) / deviation, 1) for mean, deviation in draws]
        # Cells with no line in common are all but independent.
        ranks += list(np.sum([mean < signal for mean, _ in draws], axis=0).diagonal())
    counts = np.bincount(ranks, minlength=10)
    assert stats.chisquare(counts).pvalue > 0.001
    # The priors are wider than the law of these matrices, so the ends may be a little too rare.
    assert 0.14 < counts[[0, -1]].sum() / counts.sum() < 0.24


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    values = rng.normal(rng.normal(size=(40, 2)) @ rng.normal(size=(2, 12)), 0.3)
    frame = pd.DataFrame(values).add_prefix("p", axis=0).add_prefix("q").rename_axis("person")
    return frame.mask(rng.random(values.shape) < 0.3)


def test_frames_stay_frames_and_seeds_repeat(table):
    fit = ma.complete(table)
    first, second = fit.impute(table, 2)
    pd.testing.assert_frame_equal(first.where(table.notna()), table)
    assert (first != second).equals(table.isna())
    pd.testing.assert_frame_equal(fit.impute(table, 2, n_threads=1)[0], first)
    assert not fit.impute(table, 2, random_state=1)[0].equals(first)
    turned = table.iloc[::-1, ::-1]
    pd.testing.assert_frame_equal(
        fit.impute(turned, 1)[0].where(turned.notna()), turned, check_like=True
    )
    polars = pl.DataFrame(table.to_dict("list"))
    assert ma.complete(polars).impute(polars, 1)[0].schema == polars.schema


def test_folded_and_symmetric_fits_impute_too(table):
    folded = ma.complete(table[:30]).fold_in(table[30:])
    drawn = np.array(folded.impute(table[30:], 200))
    hidden = table[30:].isna().to_numpy()
    mean, doubt, noise = folded.moments(*hidden.nonzero())
    assert np.mean((drawn.mean(axis=0)[hidden] - mean) ** 2 / (doubt + noise)) < 0.05
    assert np.mean(drawn.var(axis=0)[hidden] / (doubt + noise)) == pytest.approx(1, abs=0.15)

    square = np.where(np.tri(12), np.nan, table[:12])
    (drawn,) = ma.complete(square, symmetric=True).impute(square, 1)
    np.testing.assert_array_equal(drawn, drawn.T)
    np.testing.assert_array_equal(np.where(np.isnan(square), np.nan, drawn), square)


def test_impute_names_what_is_wrong(table):
    fit = ma.complete(table)
    with pytest.raises(ValueError, match="count must be"):
        fit.impute(table, 0)
    with pytest.raises(ValueError, match="39 rows, but the fit has 40"):
        fit.impute(table.to_numpy()[1:])
    with pytest.raises(ValueError, match="past the limit"):
        fit.impute(table, 10**9)
    with pytest.raises(ValueError, match="impute needs to know the noise"):
        ma.complete(table, "sqrt_lasso").impute(table)


@pytest.mark.parametrize("method", ["auto", "fast"])
@pytest.mark.parametrize("kind", ["real", "offsets", "binary"])
def test_line_means_cover_the_true_ones_and_beat_plain_means(method, kind):
    hits, errors = [], []
    for rng in map(np.random.default_rng, range(6)):
        signal = rng.normal(size=(100, 2)) @ rng.normal(0, 0.7, (2, 60))
        signal += (kind != "real") * (rng.normal(0, 0.6, (100, 1)) + rng.normal(0, 0.6, 60))
        values = rng.normal(signal, 0.6)
        if kind == "binary":
            values, signal = values > 0, stats.norm.cdf(signal / 0.6)
        table = np.where(rng.random(signal.shape) < 0.3, values, np.nan)
        fit = ma.complete(table, method)
        for axis, means in enumerate((fit.col_means(), fit.row_means())):
            truth = signal.mean(axis=axis)
            np.testing.assert_allclose(means.estimate, fit.to_dense().mean(axis=axis), atol=1e-9)
            hits += list((means.low <= truth) & (truth <= means.high))
            errors.append(
                [np.mean((x - truth) ** 2) for x in (means.estimate, np.nanmean(table, axis))]
            )
    assert 0.91 < np.mean(hits) < 0.995
    assert np.less(*np.mean(errors, axis=0) / [0.7, 1])


def test_the_means_of_a_large_matrix_come_from_some_of_its_cells(monkeypatch):
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(0, 0.5, (200, 1)) + rng.normal(0, 0.5, 300))
    fit = ma.complete(np.where(rng.random(rates.shape) < 0.2, rng.poisson(rates), np.nan))
    monkeypatch.setattr("malocate.model.means._MOST_CELLS", 1)
    np.testing.assert_allclose(fit.row_means().estimate, fit.to_dense().mean(axis=1), rtol=0.05)


def test_a_notebook_shows_labels_as_text(table):
    page = ma.complete(table.rename(columns={"q0": "<b>&"}))._repr_html_()
    assert "<th>&lt;b&gt;&amp;</th>" in page
    assert "90% intervals" in page
