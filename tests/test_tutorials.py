"""Follows the guide and each tutorial as a reader would, and checks what they promise."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import malocate as ma
import numpy as np
import pandas as pd
import pytest
from malocate.cli import main

DOCS = Path(__file__).parent.parent / "docs"
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Saves a page's files, types its commands and runs its Python, whose variables it returns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def type_in(line):
        program, *arguments = shlex.split(line)
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            assert (program, main(arguments)) == ("malocate", 0), line

    def follow(page):
        variables = {}
        for language, name, content in BLOCK.findall((DOCS / page).read_text(encoding="utf-8")):
            if name:
                Path(name).write_text(content, encoding="utf-8")
            elif language == "python":
                exec(compile(content, page, "exec"), variables)
            elif language == "console":
                for line in content.splitlines():
                    type_in(line.removeprefix("$ "))
        return variables

    return follow


def covered(lines, truth):
    return np.mean((lines["low"] <= truth) & (truth <= lines["high"]))


def test_the_guide(follow):
    follow("guide.md")
    result = ma.Study.open("scan.study").result()
    assert result.spent == result.budget
    assert min(result, key=lambda name: result[name].samples) == "moon"
    assert "of the variance" in Path("report.html").read_text(encoding="utf-8")


def test_the_variety_trial(follow):
    truth = follow("tutorial-trial.md")["true_yield"].mean(axis=1)
    plots = pd.concat(map(pd.read_csv, ["season1.csv", "season2.csv"]))
    capacity = pd.read_csv("sites.csv", index_col="site")["capacity"]
    assert set(plots["market"]) == {"yield"}
    assert (plots["col"].value_counts()[capacity.index] <= capacity).all()
    assert set(plots.query("row == 'Check'")["col"]) == set(capacity.index)

    ranking = pd.read_csv("ranking.csv", index_col=["market", "row"])
    lines = ranking.loc["yield"]
    assert len(set(lines.index[:8]) & set(truth.nlargest(8).index)) >= 5
    assert lines["chance_top_8"].sum() == pytest.approx(8)
    assert covered(lines, truth[lines.index]) >= 0.85
    assert f"{lines.index[0]} leads" in Path("trial.html").read_text(encoding="utf-8")


def test_the_split_questionnaire(follow):
    variables = follow("tutorial-survey.md")
    people, opinions = variables["people"], variables["opinions"]
    forms = pd.concat(map(pd.read_csv, ["forms1.csv", "forms2.csv"]))
    assert sorted(forms["row"]) == list(people.index)
    assert set(forms.filter(like="ask_").nunique(axis=1)) == {15}

    means = pd.read_csv("means.csv", index_col=["market", "col"])
    truth = opinions.groupby(people["country"]).mean().stack()[means.index]
    assert covered(means, truth) >= 0.85

    imputed = pd.read_csv("imputed.csv", index_col=["imputation", "row"])
    last = imputed.loc[20].rename(columns={"market": "country"}).loc[people.index]
    assert last[list(people)].equals(people)
    assert set(np.unique(imputed[list(opinions)])) == {1, 2, 3, 4, 5}
    given = pd.read_csv("answers2.csv", index_col="respondent")[list(opinions)].stack().dropna()
    assert (last[list(opinions)].stack()[given.index] == given).all()


def test_the_model_evaluation(follow, capsys):
    scores = follow("tutorial-evaluation.md")["scores"]
    assert "The budget for an error of 0.06" in capsys.readouterr().out
    asked = pd.concat(map(pd.read_csv, ["round1.csv", "round2.csv"]))
    assert (len(set(asked["col"])), set(asked["row"])) == (80, {"newcomer"})

    ranking = pd.read_csv("ranking.csv", index_col=["market", "row"])
    for benchmark, table in scores.items():
        lines, truth = ranking.loc[benchmark], table.mean(axis=1)
        old = lines.drop("newcomer")
        np.testing.assert_allclose(old["estimate"], truth[old.index], atol=1e-6)
