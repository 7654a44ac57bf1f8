"""Markets that files describe: features, positions, limits, data and rows that arrive later."""

import base64
import json
import re
import shlex
from pathlib import Path

import malocate as ma
import numpy as np
import pandas as pd
import pytest
from malocate.cli import main
from malocate.cli.study.config import read_config

FILES = {
    "people.csv": "id,country,age,job\nP1,FR,30,cook\nP2,DE,41,\nP3,FR,,nurse\n",
    "items.txt": "Is it late, or not?\n007\nc\n",
    "items.csv": "item\nfirst one\nsecond one\n",
    "sites.csv": "site;rain;capacity\nB;0,5;7\nA;1,5;9\n",
    "visits.csv": "day,item\n1970-01-03,late\n1970-01-01 12:00,early\n",
    "total.csv": "site,capacity\nA,1\nB,2\nTotal,3\n",
    "twins.csv": "id,market\n1,m\n2,M.\n",
    "old.csv": "gen,env,yield,protein\nx,A,1,10\ny,B,2,\n",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.fixture
def run(capsys):
    def run(line, code=0):
        assert main([*shlex.split(line), "--json"]) == code
        printed = capsys.readouterr()
        return json.loads(printed.out) if printed.out else printed.err.splitlines()[-1]

    return run


def described(*lines):
    Path("a.toml").write_text("budget = 500\n[[market]]\n" + "\n".join(lines))
    return read_config(Path("a.toml"))[:2]


PEOPLE = 'row_features = { file = "people.csv", market = "country" }', 'col_labels = "items.txt"'
NAMED = 'name = "m"', 'row_labels = ["x", "y"]'
OLD = 'data = { file = "old.csv", row = "gen", col = "env", traits = ["yield", "protein"] }'


def test_a_file_of_features_names_markets_and_rows():
    (france, germany), _ = described(*PEOPLE)
    assert (france.name, france.row_labels, germany.row_labels) == ("FR", ("P1", "P3"), ("P2",))
    features = france.axes[0].features
    assert [features.column(k) for k in (0, 1)] == [[30, None], ["cook", "nurse"]]
    assert france.axes[1] is germany.axes[1]
    assert france.col_labels == ("Is it late, or not?", "007", "c")


def test_limits_positions_and_required_cells_are_matched_by_label():
    (market,), _ = described(
        *NAMED,
        'col_labels = ["A", "B"]',
        'col_limit = "sites.csv"',
        'col_positions = { file = "sites.csv", value = "rain" }',
        "row_positions = [1, 4]",
        'required = { rows = ["y"], cols = ["A"] }',
    )
    assert market.col_limit.tolist() == [9, 7]
    assert [axis.positions.tolist() for axis in market.axes] == [[1, 4], [1.5, 0.5]]
    assert market.required.tolist() == [[True, False], [True, True]]


def test_positions_may_be_dates_ahead_of_their_labels():
    (market,), _ = described(*NAMED, 'col_positions = "visits.csv"')
    assert (market.col_labels, market.axes[1].positions.tolist()) == (("late", "early"), [2, 0.5])


def test_remarks_describe_nothing_and_a_footnote_is_pointed_out(capsys):
    Path("doses.csv").write_text("dose,mg,Remarks\nlow,1,checked\nhigh,5,\n")
    Path("ages.csv").write_text("id,age,notes\nx,30,late\ny,40,\nSource: census,,\n")
    (market,), _ = described(NAMED[0], 'col_positions = "doses.csv"', 'row_features = "ages.csv"')
    assert market.axes[0].features.names == ("age",)
    assert market.axes[1].positions.tolist() == [1, 5]
    assert "nothing beside 'Source: census'" in capsys.readouterr().err


def test_each_trait_of_the_data_makes_a_market():
    markets, data = described(OLD, 'col_limit = "sites.csv"')
    assert [(x.name, x.col_labels) for x in markets] == [(n, ("B", "A")) for n in data]
    assert (data["yield"].cols.tolist(), data["protein"].values.tolist()) == ([1, 0], [10])


@pytest.mark.parametrize(("unmatched", "labels"), [("skip", ("A",)), ("add", ("A", "B"))])
def test_lines_that_match_no_label_are_skipped_or_added(unmatched, labels):
    file = f'col_features = {{ file = "sites.csv", unmatched = "{unmatched}" }}'
    (market,), _ = described(*NAMED, 'col_labels = ["A"]', file)
    assert (market.col_labels, market.axes[1].features.column(0)[0]) == (labels, 1.5)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_one_column_of_labels_keeps_its_spaces(suffix):
    items = pd.read_csv("items.csv")
    items.to_excel("items.xlsx", index=False)
    items.to_parquet("items.parquet")
    (market,), _ = described(*NAMED, f'col_labels = {{ file = "items.{suffix}" }}')
    assert market.col_labels == ("first one", "second one")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['col_labels = ["A", "b"]', 'col_features = "sites.csv"'], "for no column: 'B'.*mean 'b'"),
        (['col_labels = ["A", "B", "C"]', 'col_limit = "sites.csv"'], "no line for 'C'"),
        (['col_limit = { file = "sites.csv", value = "rain" }'], "limit of 'B' must be a whole"),
        (['col_labels = "items.csv"'], "'item', which may be a heading"),
        (
            ['col_features = { file = "people.csv", row = "country" }'],
            "line 4 has the same",
        ),
        (['col_limit = "total.csv"'], 'line 4.*totals.*as { file = "total.csv", row = ... }'),
        (['col_features = "twins.csv"'], "the markets 'm' and 'M.'"),
        (['col_labels = ["A"]', 'row_limit = "3"'], "without quotes"),
        (['col_positions = "people.csv"'], "column country: positions must be numbers"),
        (['col_labels = ["A"]', 'required = { rows = ["z"] }'], "has no row 'z'"),
        (['col_labels = ["A", "B"]', OLD], "values for 'yield', which is no market"),
        (['col_features = { file = "sites.csv", colums = "rain" }'], "did you mean 'columns'"),
        (['col_features = { file = "sites.csv", decimal = ";" }'], "decimal must be one of"),
    ],
)
def test_a_faulty_description_is_refused_by_its_cause(lines, message):
    with pytest.raises(ValueError, match=message):
        described(*NAMED, *lines)


def test_rows_join_their_markets_once(run):
    described(*PEOPLE)
    run("study init a.study a.toml")
    Path("more.csv").write_text("id,country,age,job\nP2,DE,41,\nP4,DE,20,pilot\nP5,FR,old,cook\n")
    before = Path("a.study").read_bytes()
    assert "line 4, column age" in run("study add-rows a.study more.csv --market country", 3)
    assert Path("a.study").read_bytes() == before
    Path("more.csv").write_text("id,country,age,job\nP2,DE,41,\nP4,DE,20,pilot\n")
    assert run("study add-rows a.study more.csv --market country") == {"added": {"DE": 1}}
    assert "already has all" in run("study add-rows a.study more.csv --market country", 5)
    assert run("study add-rows a.study --label P9") == {"added": {"FR": 1, "DE": 1}}
    rows = ma.Study.open("a.study").markets["DE"].axes[0]
    assert (rows.labels, rows.features.column(1)) == (("P2", "P4", "P9"), [None, "pilot", None])


def test_a_labelled_table_answers_only_what_was_asked_once(run):
    described('name = "m"', "shape = [20, 20]", "repeatable = false")
    run("study init a.study a.toml")
    run("study ask a.study -n 100 -o wave.csv")
    sheet = pd.read_csv("wave.csv").eval("value = row + col / 100")
    sheet[["col", "row", "value"]][::-1].to_csv("long.csv", index=False)
    assert run("study tell a.study long.csv")["new"] == 100
    (request,) = ma.Study.open("a.study").requests()
    np.testing.assert_allclose(request.values, request.rows + 1 + (request.cols + 1) / 100)
    np.save("all.npy", np.ones((20, 20)))
    assert "was not asked for" in run("study tell a.study all.npy", 3)

    described('name = "m"', "shape = [3, 3]")
    run("study init b.study a.toml")
    run("study ask b.study -n 100 -o wave2.csv")
    Path("one.csv").write_text("row,col,value\n1,1,5\n")
    assert "more than once" in run("study tell b.study one.csv", 3)


def test_answers_may_come_back_beside_their_rows_features(run):
    described(*PEOPLE, "repeatable = false")
    run("study init a.study a.toml")
    run("study ask a.study -n 9 -o wave.csv")
    answers = pd.read_csv("people.csv").assign(c=[1, 2, 3], **{"007": [5, 5, None]})
    tell = "study tell a.study answers.csv --market country"
    for extra, remedy in [({"seconds": 80}, "--drop"), ({"device": "phone"}, "--row")]:
        answers.assign(**extra).to_csv("answers.csv", index=False)
        assert remedy in run(tell, 3)
    answers.to_csv("answers.csv", index=False)
    assert run(tell)["new"] == 5
    assert sorted(ma.Study.open("a.study").observations["FR"].values) == [1, 3, 5]


def test_a_typo_is_named_corrected_and_not_brought_back(run, capsys):
    described('name = "m"', "shape = [12, 12]")
    run("study init a.study a.toml")
    run("study ask a.study -n 100 -o wave.csv")
    sheet = pd.read_csv("wave.csv").assign(value=np.random.default_rng(0).normal(10, 1, 100))
    sheet.loc[6, "value"] = 1025
    sheet.to_csv("wave.csv", index=False)
    row, col = sheet.loc[6, ["row", "col"]]
    for command in ("tell a.study wave.csv", "status a.study"):
        assert main(["study", *command.split()]) == 0
        assert f"request 1, item 7 (m, row {row}, col {col}) is 1025" in capsys.readouterr().err
    run("study report a.study -o a.html")
    assert re.search(r"Suspect answers.*>1025<", Path("a.html").read_text("utf-8"), re.DOTALL)

    def stored():
        return ma.Study.open("a.study").requests()[0].values[6]

    assert "items 1 to 100" in run("study correct a.study 1 0 10.25", 3)
    assert "neither a number" in run("study correct a.study 1 7 10,25", 3)
    assert run("study correct a.study 1 7 NA")["old"] == 1025
    assert (run("study tell a.study wave.csv")["new"], np.isnan(stored())) == (0, True)
    run("study correct a.study 1 7 10.25")
    sheet.loc[6, "value"] = 10.5
    sheet.to_csv("wave.csv", index=False)
    assert "--correct replaces it" in run("study tell a.study wave.csv", 5)
    assert (run("study tell a.study wave.csv --correct")["corrected"], stored()) == (1, 10.5)
    listed = run("study suspects a.study")
    assert listed["suspects"] == []
    assert [x["new"] for x in listed["corrections"]] == [None, 10.25, 10.5]


def test_status_and_report_lead_with_a_new_row_among_many(run):
    rng = np.random.default_rng(0)
    past = pd.DataFrame(rng.normal(size=(250, 1)) + rng.normal(size=(250, 20))).add_prefix("q")
    past.add_prefix("old", axis=0).to_csv("past.csv")
    described('data = "past.csv"', "repeatable = false")
    Path("a.toml").write_text('goal = "row_means"\nmethod = "fast"\n' + Path("a.toml").read_text())
    run("study init a.study a.toml")
    run("study add-rows a.study --label new")
    run("study ask a.study -n 8 -o wave.csv")
    pd.read_csv("wave.csv").assign(value=rng.normal(size=8)).to_csv("wave.csv", index=False)
    run("study tell a.study wave.csv")
    (line,) = (x for x in run("study export a.study --ranking")["lines"] if x["row"] == "new")
    margin = run("study status a.study")["markets"][0]["margin"]
    assert margin == pytest.approx((line["high"] - line["low"]) / 2, rel=1e-4)
    run("study report a.study -o a.html")
    page = Path("a.html").read_text("utf-8")
    assert re.search(f"In past, new has a mean of .*, and ranks {line['rank']} of 251", page)
    picture = base64.b64decode(re.search('base64,(.*?)"', page)[1]).decode()
    assert all(text in picture for text in ("▶ new", "Doubt"))


@pytest.fixture
def survey():
    """Answers that follow from age, with a fifth of them missing."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"zip": "007", "age": rng.integers(20, 70, 60)}).add_prefix("P", axis=0)
    truth = np.outer(people["age"] / 10, rng.uniform(1, 2, 8))
    noisy = np.where(rng.random(truth.shape) < 0.8, rng.normal(truth, 0.2), np.nan)
    table = people.join(pd.DataFrame(noisy, people.index).add_prefix("q")).rename_axis("id")
    return table, truth


def test_complete_predicts_rows_that_only_a_file_of_features_has(run, survey):
    table, truth = survey
    table.filter(like="q")[:50].to_csv("in.csv")
    table["age"].sample(frac=1, random_state=0).to_csv("ages.csv")
    command = "complete in.csv -o out.csv --row-features ages.csv"
    assert "10 lines for no row" in run(command, 3)
    assert "is the input" in run("complete in.csv -o ages.csv --row-features ages.csv", 3)
    run(f"{command} --unmatched add")
    filled = pd.read_csv("out.csv", index_col="id").loc[table.index[50:]]
    assert np.mean((filled - truth[50:]) ** 2) < 0.1 * truth.var()


def test_complete_writes_means_and_imputed_tables(run, survey):
    table, truth = survey
    table.to_csv("in.csv")
    command = "complete in.csv --row id --columns q0:q7 --features age"
    run(f"{command} --row-means -o means.csv")
    means = pd.read_csv("means.csv")
    assert np.mean((means["low"] < truth.mean(1)) & (truth.mean(1) < means["high"])) > 0.85
    np.testing.assert_allclose(means["plain_mean"], table.filter(like="q").mean(axis=1), atol=1e-5)

    run(f"{command} --impute 3 -o imputed.parquet")
    imputed = pd.read_parquet("imputed.parquet").set_index(["imputation", "id"])
    assert list(imputed) == list(table)
    assert ((imputed.loc[3] == table) == table.notna()).all(axis=None)
    assert ((imputed.loc[1] != imputed.loc[2]) == table.isna()).all(axis=None)
