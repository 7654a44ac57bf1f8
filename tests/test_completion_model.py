import dataclasses
import datetime
import decimal
import io
import json
import pickle

import malocate as ma
import numpy as np
import pandas as pd
import polars as pl
import pytest
from malocate._native import core
from malocate.data.observations import as_observations

RNG = np.random.default_rng(0)
TRUTH = 5 + RNG.normal(size=(260, 3)) @ RNG.normal(size=(3, 30))
NOISY = TRUTH + 0.2 * RNG.normal(size=TRUTH.shape)
TABLE = np.where(RNG.random(TRUTH.shape) < 0.5, np.nan, NOISY)
NAMES = [f"item {j}" for j in range(30)]
EVERY_CELL = np.indices((200, 30))


@pytest.fixture(scope="module")
def fit():
    return ma.complete(pd.DataFrame(TABLE[:200], 1000 + np.arange(200), NAMES))


def saved(fit):
    fit.save(buffer := io.BytesIO())
    return buffer.getvalue()


def load(content):
    return ma.Completion.load(io.BytesIO(content))


def rewritten(fit, header=(), save=np.savez, **arrays):
    members = dict(np.load(io.BytesIO(saved(fit))))
    text = json.dumps(json.loads(members["header"].tobytes()) | dict(header))
    members["header"] = np.frombuffer(text.encode(), np.uint8)
    save(buffer := io.BytesIO(), **members | arrays)
    return buffer.getvalue()


def test_predictions_are_the_product_of_the_factors(fit):
    left, right = fit.factors
    expected = fit.offset + left @ right.T
    np.testing.assert_allclose(fit.predict(np.arange(200)[:, None], np.arange(30)), expected)
    np.testing.assert_allclose(np.asarray(fit), expected)
    assert fit.predict(3, 4) == pytest.approx(expected[3, 4])
    assert fit.predict([], []).shape == (0,)
    assert repr(fit).startswith("Completion(200×30, rank 3, noise deviation 0.")


def test_everything_stays_inside_the_value_range(fit):
    bounded = dataclasses.replace(fit, value_range=(4.0, 6.0))
    for values in (
        bounded.to_dense(),
        bounded.predict(*EVERY_CELL),
        *bounded.interval(*EVERY_CELL),
    ):
        assert 4 <= values.min() < values.max() <= 6


@pytest.mark.parametrize(
    ("rows", "cols", "message"),
    [([200], [0], "rows holds"), ([0], [-1], "cols holds"), ([0, 1], [0, 1, 2], "do not match")],
)
def test_bad_cells_are_refused(fit, rows, cols, message):
    with pytest.raises(ValueError, match=message):
        fit.predict(rows, cols)


def test_intervals_widen_with_confidence_and_stay_finite(fit):
    widths = [
        np.subtract(*fit.interval(0, 0, level)[::-1]) for level in (0.5, 0.9, 0.999, 1 - 1e-9)
    ]
    assert np.isfinite(widths).all()
    assert (np.diff(widths) > 0).all()


def test_frames_keep_their_labels(fit):
    frame = fit.to_frame()
    assert frame.loc[1003, "item 4"] == pytest.approx(fit.predict(3, 4))
    assert ma.complete(pl.DataFrame(TABLE, NAMES)).to_frame("polars").columns == NAMES


def test_exact_cells_override_the_estimate(fit):
    exact = fit.with_exact_cells(ma.Observations([1, 2, 1], [5, 6, 5], [9, 8, 7], fit.shape))
    exact = exact.with_exact_cells(ma.Observations([199], [29], [0], fit.shape))
    expected = fit.to_dense()
    expected[[1, 2, 199], [5, 6, 29]] = 7, 8, 0
    np.testing.assert_array_equal(exact.to_dense(), expected)
    np.testing.assert_allclose(exact.predict(*EVERY_CELL), expected)
    few = [[199, 0], [2, 1]], [[29, 0], [6, 5]]
    np.testing.assert_allclose(exact.predict(*few), expected[few])
    assert exact.interval(1, 5) == (7, 7)


def test_exact_cells_of_a_symmetric_matrix_are_mirrored():
    flat = ma.Completion(np.ones((3, 1)), np.ones((3, 1)), symmetric=True)
    exact = flat.with_exact_cells(ma.Observations([2], [0], [4], (3, 3)))
    assert exact.predict([0, 2], [2, 0]).tolist() == [4, 4]
    assert exact.to_dense().tolist() == [[1, 1, 4], [1, 1, 1], [4, 1, 1]]


def test_folding_in_is_as_accurate_as_refitting(fit):
    folded = fit.fold_in(TABLE[200:])
    refitted = ma.complete(TABLE).to_dense()[200:]
    errors = [np.mean((table - TRUTH[200:]) ** 2) for table in (folded.to_dense(), refitted)]
    assert errors[0] < 1.15 * errors[1]
    unseen = np.nonzero(np.isnan(TABLE[200:]))
    low, high = folded.interval(*unseen)
    values = NOISY[200:][unseen]
    assert np.mean((low <= values) & (values <= high)) == pytest.approx(0.9, abs=0.03)


def test_folding_in_matches_columns_by_label(fit):
    frame = pd.DataFrame(TABLE[200:], columns=NAMES)
    np.testing.assert_allclose(fit.fold_in(frame[NAMES[::-1]]), fit.fold_in(TABLE[200:]))
    with pytest.raises(ValueError, match="'other', which the fit lacks"):
        fit.fold_in(frame.rename(columns={"item 3": "other"}))
    with pytest.raises(ValueError, match="29 columns"):
        fit.fold_in(TABLE[:, 1:])


def test_an_empty_new_row_is_the_average_row(fit):
    folded = fit.fold_in(np.full((1, 30), np.nan))
    np.testing.assert_allclose(folded.to_dense()[0], fit.to_dense().mean(axis=0))
    assert np.ptp(folded.interval(0, 0)) > 3 * np.ptp(fit.interval(0, 0))


def test_row_posteriors_match_lapack():
    design = np.random.default_rng(1).normal(size=(30, 4))
    metric = design.T @ design
    means, doubts = core.regress_rows(as_observations(TABLE[:5]), design, metric, 2)
    for row, mean, doubt in zip(TABLE[:5], means, doubts, strict=True):
        seen = design[~np.isnan(row)]
        covariance = np.linalg.inv(np.eye(4) + seen.T @ seen)
        np.testing.assert_allclose(mean, covariance @ seen.T @ row[~np.isnan(row)])
        assert doubt == pytest.approx(np.trace(covariance @ metric))


def test_the_lasso_says_why_it_has_no_intervals():
    lasso = ma.complete(TABLE, "sqrt_lasso")
    with pytest.raises(ValueError, match="interval needs to know the noise"):
        lasso.interval(0, 0)
    with pytest.raises(ValueError, match="fold_in needs to know the noise"):
        lasso.fold_in(TABLE)
    assert load(saved(lasso)).gap == lasso.gap


@pytest.mark.parametrize(
    "copy", [lambda f: load(saved(f)), lambda f: pickle.loads(pickle.dumps(f))]
)
def test_a_copy_behaves_identically(fit, copy):
    fit = dataclasses.replace(fit, value_range=(-20.0, 30.0))
    fit = fit.with_exact_cells(ma.Observations([1], [2], [3], fit.shape))
    twin = copy(fit)
    assert (repr(twin), twin.row_labels, twin.col_labels) == (
        repr(fit),
        fit.row_labels,
        fit.col_labels,
    )
    for use in (
        lambda f: f.interval(*EVERY_CELL),
        lambda f: f.fold_in(TABLE[200:]),
        lambda f: ma.complete(NOISY[:200], warm_start=f),
    ):
        np.testing.assert_array_equal(use(twin), use(fit))


def test_labels_of_many_types_survive_saving(tmp_path):
    labels = (
        *("é", 1, 2.5, True, None, b"\xff", ("a", (1, 2)), np.int32(4), decimal.Decimal("1.10")),
        *(datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3), datetime.timedelta(1, 2)),
        *(pd.Timestamp(1, tz="UTC"), pd.Period("2020Q3"), pd.Interval(1, 2), pd.Timedelta(5)),
    )
    ma.Completion(np.ones((len(labels), 1)), [[1]], row_labels=labels).save(tmp_path / "fit")
    assert ma.Completion.load(tmp_path / "fit").row_labels == labels


def test_a_label_that_cannot_be_saved_leaves_the_old_file(tmp_path):
    (path := tmp_path / "fit").write_text("old")
    with pytest.raises(TypeError, match="cannot save the label"):
        ma.Completion([[1]], [[1]], row_labels=(object(),)).save(path)
    assert path.read_text() == "old"


def test_damaged_and_foreign_files_are_refused(fit):
    content = saved(fit)
    middle = content.index(fit.left.tobytes()) + 100
    for bad in (
        b"",
        content[:middle],
        content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :],
        pickle.dumps(fit),
        rewritten(fit, {"format": "other"}),
        rewritten(fit, left=np.array([[object()]])),
        rewritten(fit, left=fit.left[:, :1]),
        rewritten(fit, right=fit.right * np.nan),
        rewritten(fit, row_doubt=np.ones(3)),
        rewritten(fit, own_keys=[10**12], own_values=[1.0], own_variances=[0.0]),
        rewritten(fit, save=np.savez_compressed, filler=np.zeros(10**5)),
    ):
        with pytest.raises(ValueError, match="damaged, or is not a saved Completion"):
            load(bad)
    assert load(rewritten(fit)).rank == fit.rank


def test_a_newer_file_asks_for_an_upgrade(fit):
    with pytest.raises(ValueError, match="version 3; upgrade"):
        load(rewritten(fit, {"version": 3}))
