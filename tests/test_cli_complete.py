import json
import re
import subprocess
import sys
from pathlib import Path

import malocate as ma
import numpy as np
import pandas as pd
import pytest
from malocate.cli import main
from malocate.confidence import ErrorBound
from malocate.files import read_table

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(size=(60, 2)) @ RNG.normal(size=(2, 40))
NOISY = TRUTH + RNG.normal(0, 0.3, TRUTH.shape)
SEEN = RNG.random(TRUTH.shape) < 0.5
FRAME = pd.DataFrame(np.where(SEEN, NOISY, np.nan), [f"{k:03}" for k in range(60)]).add_prefix("q")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("in.csv")


def dense(path):
    (data,) = read_table(path).markets.values()
    table = np.full(data.shape, np.nan)
    table[data.rows, data.cols] = data.values
    return table, data


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet", "npy", "mtx"])
def test_observed_cells_are_kept_and_the_others_filled(suffix, capsys):
    assert main(["complete", "in.csv", "-o", f"out.{suffix}"]) == 0
    table, data = dense(f"out.{suffix}")
    np.testing.assert_allclose(table[SEEN], NOISY[SEEN], rtol=1e-14)
    assert np.mean((table - TRUTH)[~SEEN] ** 2) < 0.05
    assert data.row_labels == (None if suffix in {"npy", "mtx"} else tuple(FRAME.index))
    printed = capsys.readouterr()
    assert (printed.out, "on cells like those observed" in printed.err) == ("", True)


def test_the_error_is_that_of_the_filled_cells(capsys):
    main(["complete", "in.csv", "-o", "out.npy", "--holdout", "0.3", "--json"])
    error = json.loads(capsys.readouterr().out)["markets"][0]["error"]
    actual = np.mean((np.load("out.npy") - NOISY)[~SEEN] ** 2)
    assert (error["scope"], error["includes_noise"]) == ("observed", True)
    assert error["estimate"] == pytest.approx(actual, rel=0.2)
    assert error["upper"] > actual


def test_several_files_learn_from_each_other_by_label():
    other = pd.DataFrame(2 * NOISY, FRAME.index, FRAME.columns).iloc[::-1, ::-1]
    other.where(np.random.default_rng(1).random(TRUTH.shape) < 0.06).to_excel("thin.xlsx")

    def error(*options):
        assert main(["complete", "in.csv", "thin.xlsx", "-o", "out.parquet", *options]) == 0
        filled = pd.read_parquet("out.parquet").set_index(["market", "row"])
        assert list(filled.index.unique("market")) == ["in", "thin"]
        return np.mean((filled.loc["thin"].loc[FRAME.index] - 2 * TRUTH) ** 2)

    assert error() < error("--no-share") / 2


def test_means_keep_their_digits_beside_a_large_column():
    table = (FRAME / 100 + 0.28).assign(q0=1e9 * (FRAME["q0"] + 9))
    table.to_csv("in.csv")
    assert main(["complete", "in.csv", "-o", "out.csv", "--col-means"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["plain_mean"], table.mean(), rtol=1e-5)


def test_means_are_shown_as_finely_as_they_are_known(capsys):
    (FRAME / 10 + 181).to_csv("in.csv")
    Path("a.toml").write_text('budget = 99\ngoal = "col_means"\n[[market]]\ndata = "in.csv"')
    for command in ("init a.study a.toml", "export a.study --col-means", "report a.study -o a.htm"):
        assert main(["study", *command.split()]) == 0
    for text in capsys.readouterr().out, Path("a.htm").read_text("utf-8"):
        assert re.search(r"q1\D+18[01]\.\d\d", text)


@pytest.mark.filterwarnings("default::malocate.DataWarning")
def test_a_code_for_gaps_harms_no_estimate_and_gets_its_remedy(capsys):
    coded = np.random.default_rng(1).random(TRUTH.shape) < 0.03
    FRAME.mask(coded, -999).to_csv("in.csv")
    for remedy, filled in ([], ~SEEN & ~coded), (["--missing=-999"], ~SEEN | coded):
        assert main(["complete", "in.csv", "-o", "out.npy", *remedy]) == 0
        assert np.mean((np.load("out.npy") - TRUTH)[filled] ** 2) < 0.05
        assert ("--missing=-999 fills it" in capsys.readouterr().err) == (not remedy)


def test_rows_without_any_value_are_pointed_out(capsys):
    FRAME.reindex([*FRAME.index, "099"]).to_csv("in.csv")
    main(["complete", "in.csv", "-o", "out.csv"])
    assert "does not cover 1 row without any value: '099'" in capsys.readouterr().err


def test_a_bare_matrix_says_which_labels_it_lost(capsys):
    pd.DataFrame({"row": [1, 2, 5], "col": [1, 2, 1], "value": 1}).to_csv("in.csv", index=False)
    main(["complete", "in.csv", "-o", "out.npy"])
    remarks = capsys.readouterr().err
    assert "3 rows stand for 1, 2, 5" in remarks
    assert "columns stand for" not in remarks


def test_repeats_are_counted_and_a_clipped_error_is_not_called_zero(capsys, monkeypatch):
    clipped = ErrorBound(0.0, 0.1, includes_noise=False)
    monkeypatch.setattr("malocate.cli.complete.estimate_error", lambda *_: clipped)
    pd.concat([FRAME, FRAME]).rename_axis("id").to_csv("in.csv")
    main(["complete", "in.csv", "-o", "out.csv", "--row", "id"])
    assert f"{SEEN.sum():,} repeats averaged; mean squared error below" in capsys.readouterr().err


def test_copies_of_a_cell_do_not_flatter_the_error(capsys):
    cells = pd.DataFrame(RNG.normal(size=(30, 30))).stack()
    pd.concat([cells, cells]).to_csv("copies.csv", header=False)
    main(["complete", "copies.csv", "-o", "out.csv", "--json"])
    assert json.loads(capsys.readouterr().out)["markets"][0]["error"]["estimate"] > 0.5


def test_repeats_of_a_held_out_cell_are_no_further_draws(capsys):
    cells = pd.DataFrame(np.where(SEEN, TRUTH, np.nan)).stack().dropna()

    def guaranteed(repeats):
        noisy = pd.concat([cells] * repeats) + RNG.uniform(-0.1, 0.1, repeats * len(cells))
        noisy.to_csv("cells.csv", header=False)
        options = "-o out.csv --range -15 15 --method fast --json"
        assert main(["complete", "cells.csv", *options.split()]) == 0
        return json.loads(capsys.readouterr().out)["markets"][0]["error"]["guaranteed"]

    assert guaranteed(10) == pytest.approx(guaranteed(1), rel=0.1)


def test_without_a_holdout_the_table_is_that_of_complete(capsys):
    main(["complete", "in.csv", "-o", "out.npy", "--holdout", "0", "--denoise"])
    expected = ma.complete(FRAME, random_state=0).to_dense()
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-5)
    assert "error not measured" in capsys.readouterr().err


def test_markets_and_compound_keys_are_written_back():
    FRAME.assign(group=["a", "b"] * 30, kind="=x").rename_axis("id").to_csv("in.csv")
    main(["complete", "in.csv", "-o", "out.csv", "--market", "group", "--plain-labels"])
    written = pd.read_csv("out.csv", dtype={"id": str}).set_index("id").loc[FRAME.index]
    assert list(written) == ["group", "kind", *FRAME]
    assert list(written["group"] + written["kind"]) == ["a=x", "b=x"] * 30
    np.testing.assert_allclose(written[list(FRAME)].to_numpy()[SEEN], NOISY[SEEN])


def test_a_symmetric_table_may_list_one_triangle():
    pairs = [(a, b, 1.0 + a + b) for a in range(12) for b in range(a) if (a + b) % 5]
    pd.DataFrame(pairs, columns=["row", "col", "value"]).to_csv("in.csv", index=False)
    main(["complete", "in.csv", "-o", "out.parquet", "--symmetric"])
    written = pd.read_parquet("out.parquet").set_index("row")
    assert written.shape == (12, 12)
    assert np.array_equal(written, written.T)
    assert written.loc["1", "2"] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv -o out.csv", "absent.csv: No such file"),
        ("in.csv -o in.csv", "is the input"),
        ("in.csv -o out.doc", "must end in"),
        ("in.csv -o nowhere/out.csv", "no folder"),
        ("in.csv -o out.csv --range 0 1", "in.csv, line 2"),
        ("in.csv -o out.csv --market nothing", "no column 'nothing'"),
        ("in.csv -o out.csv --holdout 2", "--holdout"),
    ],
)
def test_bad_input_gives_one_line_and_code_3(arguments, message, capsys, tmp_path):
    assert main(["complete", *arguments.split()]) == 3
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_a_replay_says_that_its_saving_is_that_of_one_seed(capsys):
    np.save("full.npy", np.stack([NOISY[:20, :20], NOISY[20:40, :20]]))
    options = "--budget 300 --method fast --seed 3 --seeds 1 --strategy adaptive --strategy equal"
    assert main(["replay", "full.npy", *options.split()]) == 0
    assert "one run, with seed 3" in capsys.readouterr().out


def test_the_module_runs_and_starts_without_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "malocate", "info", "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout)["version"] == ma.__version__
    for library in ("scipy", "pyarrow", "openpyxl", "pandas", "matplotlib", "tqdm"):
        assert library not in process.stderr
