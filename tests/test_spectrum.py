import malocate as ma
import numpy as np
import pandas as pd
import pytest
from malocate.data import spectrum


def kernel(features=None, positions=None):
    size = len(features if positions is None else positions)
    basis, variances = ma.Axis(size, features, positions).spectrum
    return (basis * variances) @ basis.T


def unexplained(covariance, signal):
    """The share of the signal's variance that a Gaussian process misses on 60 new lines."""
    centre = signal[60:].mean()
    noisy = covariance[60:, 60:] + 0.03 * np.eye(len(signal) - 60)
    guess = centre + covariance[:60, 60:] @ np.linalg.solve(noisy, signal[60:] - centre)
    return np.mean((guess - signal[:60]) ** 2) / signal.var()


def mixed(size):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(size, 3))).assign(town=random.choice([*"abc"], size))
    return frame.mask(random.random(frame.shape) < 0.1)


@pytest.mark.parametrize(
    "features",
    [
        mixed(50),
        mixed(1500),
        pd.concat([mixed(20)] * 500, ignore_index=True),
        np.random.default_rng(0).integers(3, size=(40, 3000)),
        np.random.default_rng(0).choice(["AA", "AB", "BB"], (30, 200)),
        [1, 2],
        ["a", "a", "b"],
        [1, 2, np.nan, np.nan],
    ],
)
def test_the_basis_is_orthonormal_and_centred_and_the_diagonal_averages_one(features):
    axis = ma.Axis(len(features), features)
    basis, variances = axis.spectrum
    assert axis.spectrum.basis is basis
    assert basis.dtype == np.float32
    np.testing.assert_allclose(basis.T @ basis, np.eye(len(variances)), atol=1e-4)
    np.testing.assert_allclose(basis.mean(axis=0), 0, atol=1e-6)
    assert variances.sum() == pytest.approx(axis.size)
    assert (np.diff(variances, append=0) <= 0).all()


@pytest.mark.parametrize(
    "features", [[3, 3, 3], [np.nan] * 3, [1, np.nan, 1], ["x"] * 3, ["x", "y", "z"], [0.1]]
)
def test_features_that_tell_no_lines_apart_have_no_spectrum(features):
    assert ma.Axis(len(features), features).spectrum is None


def test_units_order_and_idle_columns_change_nothing():
    frame, order = mixed(60), np.random.default_rng(1).permutation(60)
    other = frame.assign(constant=4, empty=np.nan, name=[f"n{i}" for i in range(60)])
    other[0], other[1] = 1e300 * frame[0], 1e-9 * frame[1] + 1
    expected = kernel(frame)[np.ix_(order, order)]
    np.testing.assert_allclose(kernel(other.iloc[order]), expected, atol=0.01)


def test_a_sample_of_lines_gives_nearly_the_exact_kernel(monkeypatch):
    exact = kernel(features := mixed(700))
    monkeypatch.setattr(spectrum, "_EXACT_LINES", 100)
    assert np.linalg.norm(kernel(features) - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("effect", "n_features", "most"),
    [
        (lambda x: x[0] - x[1], 20, 0.03),
        (lambda x: np.sin(2 * x[0]) + np.abs(x[1]), 20, 0.25),
        (lambda x: x[0] * x[1], 3, 0.2),
    ],
)
def test_smooth_effects_are_learnt_among_useless_features(effect, n_features, most):
    features = np.random.default_rng(0).normal(size=(400, n_features))
    assert unexplained(kernel(features), effect(features.T)) < most


def test_a_long_tail_does_not_hide_the_bulk():
    logs = np.random.default_rng(0).normal(size=(300, 3))
    assert unexplained(kernel(np.exp(3 * logs)), logs.sum(axis=1)) < 0.1


def test_coordinates_count_as_features_but_a_single_position_does_not():
    places = np.random.default_rng(0).random((200, 2))
    field = np.sin(5 * places.sum(axis=1))
    assert unexplained(kernel(positions=5e6 + 100 * places), field) < 0.05
    assert ma.Axis(200, positions=places[:, 0]).spectrum is None
