"""Files written by a release must open, whole, in every later one."""

import datetime
import math
import shutil
from pathlib import Path

import malocate as ma
import numpy as np
import pytest

STORED = Path(__file__).parent / "stored"
LABELS = ("007", "NA", "Île-de-France", 7, datetime.date(2024, 3, 1), ("a", 1))


def test_completion_version_1():
    fit = ma.Completion.load(STORED / "completion-1.npz")
    assert (fit.shape, fit.rank, fit.value_range) == ((6, 5), 2, (-3, math.inf))
    assert fit.row_labels == LABELS
    assert fit.predict([0, 5], [0, 4]) == pytest.approx([1.5, 0.04121117])
    assert fit.interval(5, 4) == pytest.approx((-0.5711929, 0.6536153))


def test_study_version_1(tmp_path):
    study = ma.Study.open(shutil.copy(STORED / "study-1.sqlite", tmp_path))
    shops, links = study.markets.values()
    assert (shops.row_labels, shops.cost, links.weight, links.symmetric) == (LABELS, 0.5, 2, True)
    assert np.array_equal(links.measurable, ~np.eye(8, dtype=bool))
    assert (study.budget, study.spent) == (90, 44)
    assert [(x.id, x.market, len(x)) for x in study.pending()] == [(8, "shops", 8), (9, "links", 2)]

    result = study.result()
    found = [
        (x.samples, x.observations.values.sum(), x.error.upper, x.completion.to_dense().sum())
        for x in result.values()
    ]
    expected = [(48, 2.896, 0.4419472, 1.280214), (16, -2.031, 0.07881149, -12.17432)]
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert len(result.history) == 6

    study.tell(9, [0.5, -0.5])
    assert study.ask(10)
