import json
import re
import shlex
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import malocate as ma
import numpy as np
import openpyxl
import pandas as pd
import pytest
from malocate.cli import main

ROWS = ["007", "7", "NA", "Île-de-France", "=1+1", "2024-03-01", "SEPT2", "1e5", "a;b", "東京"]
ODD = "<script>alert(1)</script>"
CONFIG = f"""
budget = 300
method = "fast"
seed = 0

[defaults]
value_range = [0, 100]

[[market]]
name = "{ODD}"
row_labels = {json.dumps(ROWS)}
col_labels = ["1/2", "TRUE", "-x", "@y", "z"]

[[market]]
name = "grid"
shape = [8, 8]
symmetric = true
measurable = "off-diagonal"
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs `malocate study COMMAND trial.study ...`; returns its JSON, or its error."""

    def run(line, code=0):
        command, *rest = shlex.split(line)
        assert main(["study", command, "trial.study", *rest, "--json"]) == code
        printed = capsys.readouterr()
        return json.loads(printed.out) if printed.out else printed.err.splitlines()[-1]

    monkeypatch.chdir(tmp_path)
    Path("trial.toml").write_text(CONFIG, encoding="utf-8")
    run("init trial.toml")
    return run


@pytest.fixture
def wave(run):
    """The first wave, filled in. Each value tells its request and item."""
    run("ask -n 160 -o wave.csv")
    sheet = pd.read_csv("wave.csv", dtype=str, keep_default_na=False)
    assert list(sheet) == ["request", "item", "market", "row", "col", "value"]
    assert set(sheet["value"]) == {""}
    return sheet.assign(value=sheet["request"].astype(int) + sheet["item"].astype(int) / 4)


def assert_all_recorded():
    first, second = ma.Study.open("trial.study").requests()
    for request in (first, second):
        assert np.array_equal(request.values, request.id + np.arange(1, len(request) + 1) / 4)


def counts(told):
    return told["new"], told["known"], told["unanswered"]


def test_a_shuffled_sheet_comes_back_in_parts_and_twice(run, wave):
    wave = wave.sample(frac=1, random_state=0)
    wave.assign(value=wave["value"].head(100)).to_csv("early.csv", index=False)
    assert counts(run("tell early.csv")) == (100, 0, 60)
    run("pending -o rest.csv")
    assert len(pd.read_csv("rest.csv")) == sum(m["pending"] for m in run("status")["markets"]) == 60
    late = wave.rename(columns=str.upper).assign(notes="ok").iloc[:, ::-1]
    late.to_csv("late.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    assert counts(run("tell late.csv early.csv")) == (60, 200, 0)
    assert run("pending", code=6) == {"requests": []}
    assert_all_recorded()


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_labels_survive_a_trip_through_libreoffice(run, wave, tmp_path):
    wave.to_csv("filled.csv", index=False, encoding="utf-8-sig")
    # Read as UTF-8, looking for dates and running formulas, as Excel would.
    reading = "--infilter=CSV:44,34,76,1,,1033,false,true,false,false,false,0,true"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", reading, "--convert-to", "xlsx", "filled.csv"]
    subprocess.run(command, check=True, capture_output=True)
    cells = openpyxl.load_workbook("filled.xlsx").active["D"][1 : 1 + sum(wave["market"] == ODD)]
    assert {str(cell.value).removeprefix("'") for cell in cells} == set(ROWS)
    run("tell filled.xlsx")
    assert_all_recorded()


def test_answers_still_match_where_a_spreadsheet_rewrote_the_labels(run, wave):
    damage = {"'007": "7", "'2024-03-01": "3/1/24", "'SEPT2": "2-Sep", "'1e5": "1.00E+05"}
    wave.replace(damage).to_csv("filled.csv", index=False)
    run("tell filled.csv")
    assert_all_recorded()


@pytest.mark.parametrize(
    ("column", "value", "code", "message"),
    [
        ("value", "high", 3, "'high' is not a number"),
        ("value", "101", 3, "outside the value range"),
        ("value", "99", 5, "conflicts with the earlier answer 2.0"),
        ("request", "77", 3, "no request 77"),
        ("request", "", 3, "must keep the number"),
        ("item", "999", 3, r"request 1 has only \d+ items"),
        ("market", "grid", 3, "sorted in part"),
    ],
)
def test_a_fault_is_reported_with_its_line_and_nothing_is_recorded(
    run, wave, column, value, code, message
):
    wave.head(5).to_csv("first.csv", index=False)
    run("tell first.csv")
    before = Path("trial.study").read_bytes()
    wave = wave.astype(str)
    wave.loc[3, column] = value
    wave.to_csv("faulty.csv", index=False)
    assert re.search(f"faulty.csv, line 5.*{message}", run("tell faulty.csv", code))
    assert Path("trial.study").read_bytes() == before


def test_nothing_is_overwritten_or_charged_by_mistake(run, wave):
    assert "never overwrites" in run("init trial.toml", code=5)
    assert "may hold answers" in run("ask -n 10 -o wave.csv", code=5)
    assert "no folder" in run("ask -n 10 -o absent/wave.csv", code=3)
    assert run("status")["spent"] == 160
    Path("trial.study").write_text("notes")
    assert "not a malocate study" in run("status", code=4)


def test_requests_are_closed_and_cancelled_and_the_study_grows(run, wave):
    wave.head(5).to_csv("first.csv", index=False)
    run("tell first.csv")
    spent = sum(wave["request"] == "1")
    assert run("cancel --all") == {"cancelled": [2], "spent": spent}
    wave.to_csv("all.csv", index=False)
    assert "was cancelled" in run("tell all.csv", code=5)
    assert run("close --all") == {"closed": [1]}
    Path("more.csv").write_text("market,row,col,value\nx,a,p,1\nx,b,q,1\ny,c,p,1\n")
    Path("more.toml").write_text('[[market]]\nlike = "more.csv"')
    assert run("add-market more.toml") == {"markets": ["x", "y"]}
    run("raise-budget 400")
    assert sum(r["cells"] for r in run("ask -n 1000 -o second.xlsx")["requests"]) == 400 - spent
    assert run("ask -n 1000 -o third.csv", code=6) == {"requests": []}
    assert not Path("third.csv").exists()


def test_the_sheet_of_a_cancelled_request_is_added_to_its_own_cells(run, wave):
    run("cancel --all")
    wave = wave[wave["market"] == ODD]
    wave.to_csv("filled.csv", index=False)
    run("add filled.csv")
    run("export --answers -o answers.csv")
    stored = pd.read_csv("answers.csv", dtype={"row": str}, keep_default_na=False)
    assert sorted(stored.to_numpy().tolist()) == sorted(wave[list(stored)].to_numpy().tolist())


def test_a_sheet_is_known_after_rounding_and_after_pandas(run, wave):
    wave = wave.assign(value=wave["value"] / 7)
    wave.to_csv("filled.csv", index=False)
    run("tell filled.csv")
    pd.read_csv("filled.csv").to_csv("rounded.csv", index=False, float_format="%.15g")
    assert counts(run("tell rounded.csv")) == (0, 160, 0)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx", "sheet.parquet"])
def test_results_overwrite_results_but_no_answer_sheet(run, name):
    for _ in range(2):
        run(f"export --answers -o {name}")
    run(f"ask -n 160 -o {name} --force")
    before = Path(name).read_bytes()
    assert "sheet for answers" in run(f"export -o {name}", code=5)
    assert main(["complete", "any.csv", "-o", name]) == 5
    assert Path(name).read_bytes() == before


def test_a_mask_is_matched_by_label(run):
    market = 'name = "m"\nrow_labels = ["A", "B"]\ncol_labels = ["x", "y"]\nmeasurable = "mask.csv"'
    Path("more.toml").write_text(f"[[market]]\n{market}")
    Path("mask.csv").write_text(",y,x\nC,1,0\nA,1,1\n")
    assert "no row 'C'" in run("add-market more.toml", code=3)
    Path("mask.csv").write_text(",y,x\nB,1,0\nA,1,1\n")
    run("add-market more.toml")
    mask = ma.Study.open("trial.study").markets["m"].measurable
    assert mask.tolist() == [[True, True], [False, True]]


def test_history_is_matched_by_label_and_added_once(run):
    Path("old.csv").write_text("row,z,TRUE\n7,1,\n007,,2\n")
    assert "pass --to" in run("add old.csv", code=3)
    assert run(f"add old.csv --to {ODD}") == {"added": {ODD: 2}}
    assert "--again" in run(f"add old.csv --to {ODD}", code=5)
    run("export --answers -o answers.parquet")
    assert pd.read_parquet("answers.parquet").to_numpy().tolist() == [
        [ODD, "7", "z", 1],
        [ODD, "007", "TRUE", 2],
    ]
    Path("typo.csv").write_text("row,col,value\nNA,z,1\nile-de-france,z,1\n")
    assert re.search("line 3.*did you mean 'Île-de-France'", run(f"add typo.csv --to {ODD}", 3))


def test_status_and_export_show_the_result(run, wave):
    wave.to_csv("filled.csv", index=False)
    run("tell filled.csv")
    status = run("status --target 1000")["markets"][0]
    outcome = ma.Study.open("trial.study").result()[ODD]
    assert (status["error"]["upper"], status["budget_to_target"]) == (outcome.error.upper, 0)

    run("export -o cells.parquet")
    cells = pd.read_parquet("cells.parquet")
    assert len(cells) == 10 * 5 + 8 * 7
    assert ((cells["low"] <= cells["estimate"]) & (cells["estimate"] <= cells["high"])).all()
    assert cells["answers"].sum() == len(wave) + sum(wave["market"] == "grid")  # at both ends
    run(f"export -o table.parquet --wide --market {ODD}")
    table = pd.read_parquet("table.parquet").set_index("row")
    assert list(table.index) == ROWS
    np.testing.assert_allclose(table, outcome.completion.to_dense(), atol=1e-4)
    np.testing.assert_array_equal(table.to_numpy().ravel(), cells["estimate"][:50])


def test_the_report_stands_alone_and_shows_labels_as_text(run, wave):
    wave.to_csv("filled.csv", index=False)
    run("tell filled.csv")
    run("report -o report.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(Path("report.html").read_text(encoding="utf-8"))
    assert ODD in texts
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert {attributes["src"][:11] for tag, attributes in tags if tag == "img"} == {"data:image/"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget = 300", "", "needs a budget"),
        ("budget = 300", "budget = ", "line 2"),
        ("budget = 300", 'budget = "lots"', "budget must be a number"),
        ("value_range", "value_rnage", "did you mean 'value_range'"),
        ("shape = [8, 8]", "", "needs a shape"),
        ('"z"', '"TRUE"', "more than once"),
    ],
)
def test_a_faulty_toml_file_creates_nothing(run, old, new, message):
    Path("trial.study").unlink()
    Path("trial.toml").write_text(CONFIG.replace(old, new), encoding="utf-8")
    assert re.search(f"trial.toml: .*{message}", run("init trial.toml", code=3))
    assert not Path("trial.study").exists()
