"""What a result says of itself."""

from xml.etree import ElementTree

import malocate as ma
import numpy as np
import pytest

NAME, BEST = "<b>$a_&$</b>", "<script>$x^$"


@pytest.fixture(scope="module")
def winners():
    rng = np.random.default_rng(0)
    table = np.append(9, rng.normal(size=19))[:, None] + rng.normal(0, 0.3, (20, 12))
    market = ma.Market(NAME, (ma.Axis([BEST, *map(str, range(19))]), 12), repeatable=False)
    options = {"goal": "best_rows", "top": 2, "waves": 2, "random_state": 0}
    return ma.allocate([market], lambda name, i, j: table[i, j], 80, **options)


def tables_in(result):
    page = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
    return [[[x.text for x in row] for row in table.iter("tr")] for table in page.iter("table")]


def test_a_notebook_leads_with_the_winners_and_keeps_text_as_text(winners):
    ranking, errors = tables_in(winners)
    assert (ranking[1][0], ranking[1][3], len(ranking)) == (BEST, "100%", 11)
    assert float(ranking[1][1]) == pytest.approx(winners[NAME].row_means().estimate[0], abs=1e-3)
    assert errors[1][:3] == [NAME, "20×12", "80"]


def test_a_plot_leads_with_the_winners(winners):
    pytest.importorskip("matplotlib")
    figure = winners.plot()
    figure.draw_without_rendering()
    assert len(figure.axes) == 3
    assert figure.axes[0].get_yticklabels()[0].get_text() == BEST


def test_many_markets_without_answers_are_shown_briefly(tmp_path):
    markets = [ma.Market(str(k), (4, 4)) for k in range(50)]
    with ma.Study.create(tmp_path / "s", markets, 900, goal="row_means") as study:
        result = study.result()
    (errors,) = tables_in(result)
    assert (len(errors), errors[1][3]) == (21, "unknown")
    assert repr(result).endswith("… 30 more")


@pytest.mark.filterwarnings("ignore:.*far from all the others")
def test_variance_is_that_of_the_matrix_and_not_of_the_answers():
    rng = np.random.default_rng(1)
    table = rng.normal(size=(60, 50)) * np.where(np.arange(60) % 6, 1, 5)[:, None]
    typo = np.full(table.shape, np.nan)
    typo[0, 0] = 1e4
    outcome = ma.allocate(
        [ma.Market("a", table.shape, repeatable=False)],
        lambda name, i, j: table[i, j],
        900,
        data={"a": typo},
        random_state=0,
    )["a"]
    assert outcome.observations.values[1:].var() > 1.5 * table.var()
    assert outcome.variance == pytest.approx(table.var(), rel=0.3)
