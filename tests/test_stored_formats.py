"""Files written by a release must open, whole, in every later one."""

import datetime
import json
import math
import shutil
from pathlib import Path

import malocate as ma
import numpy as np
import pytest

STORED = Path(__file__).parent / "stored"
LABELS = ("007", "NA", "Île-de-France", 7, datetime.date(2024, 3, 1), ("a", 1))
#: What version 1's own release gave for a new row.
FOLDED = [0.85363574, 0.17261841, 0.30664237, 0.69284552, 0.015284597]


def test_completion_version_1():
    fit = ma.Completion.load(STORED / "completion-1.npz")
    assert (fit.shape, fit.rank, fit.value_range) == ((6, 5), 2, (-3, math.inf))
    assert fit.row_labels == LABELS
    assert fit.predict([0, 5], [0, 4]) == pytest.approx([1.5, 0.04121117])
    assert fit.interval(5, 4) == pytest.approx((-0.5711929, 0.6536153))
    assert fit.fold_in([[1, np.nan, 0.5, np.nan, np.nan]]).to_dense()[0] == pytest.approx(FOLDED)


@pytest.mark.parametrize("name", ["smooth", "blocks", "sparse"])
def test_completion_version_2(name):
    fit = ma.Completion.load(STORED / f"completion-2-{name}.npz")
    described, *figures = json.loads((STORED / "completion-2.json").read_text())[name]
    means = fit.row_means()
    found = [fit.predict(2, 9), *fit.interval(2, 9), means.low[3], means.high[3]]
    assert repr(fit) == described
    assert found == pytest.approx(figures, rel=1e-4)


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


def test_study_version_1_is_upgraded_whole_by_its_first_change(tmp_path):
    def contents(study):
        requests = [vars(request) for request in study.requests()]
        markets = [(repr(x), x.row_labels, x.measurable) for x in study.markets.values()]
        fits = [(x.error, x.completion.to_dense()) for x in study.result().values()]
        supplied = [x.asked for batches in study.supplied().values() for x in batches]
        return requests, markets, fits, supplied, vars(study.options), study.result().history

    path = Path(shutil.copy(STORED / "study-1.sqlite", tmp_path))
    before = contents(ma.Study.open(path))
    assert path.read_bytes() == (STORED / "study-1.sqlite").read_bytes()
    with pytest.raises(ValueError, match="below"):
        ma.Study.open(path).raise_budget(1)
    assert path.read_bytes() == (STORED / "study-1.sqlite").read_bytes()

    ma.Study.open(path).raise_budget(120)
    assert path.read_bytes()[60:64] == (2).to_bytes(4)  # SQLite's user_version
    study = ma.Study.open(path)
    np.testing.assert_equal(contents(study), before)
    study.correct(2, 0, 0.25)
    while requests := study.ask(30):
        study.tell_all({x.id: np.sin(x.rows + x.cols) for x in requests})
    assert all(math.isfinite(x.error.guaranteed) for x in study.result().values())


def test_study_version_2(tmp_path):
    study = ma.Study.open(shutil.copy(STORED / "study-2.sqlite", tmp_path))
    forms, shops, past = study.markets.values()
    assert forms.axes[1] is shops.axes[1] is past.axes[1]
    assert forms.col_labels == ("007", "NA", "Île", 7, ("a", 1))
    assert forms.axes[1].positions.tolist() == [0, 1, 2, 4, 8]
    assert (forms.row_labels, forms.row_limit, forms.one_visit) == (tuple("abcdefghi"), 4, True)
    assert forms.required.sum(axis=0).tolist() == [9, 0, 0, 0, 0]
    assert (shops.kind, shops.col_limit.tolist(), past.askable) == ("real", [9] * 4 + [20], False)
    assert (study.options.p, study.options.loss, study.budget) == (2, "relative", 80)
    assert study.supplied()["past"][0].values.sum() == pytest.approx(10.5)
    requests = study.requests()
    assert {x.status for x in requests} == {"closed", "cancelled", "open"}
    np.testing.assert_equal([x.new for x in requests[0].corrections], [0.25, math.nan])

    figures = [[x.error.upper, *x.completion.interval(1, 2)] for x in study.result().values()]
    np.testing.assert_allclose(figures, json.loads((STORED / "study-2.json").read_text()))
    study.tell_all({x.id: np.zeros(len(x)) for x in study.pending()})
    assert study.ask(10)
