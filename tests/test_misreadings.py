"""Files that could be misread in silence: each is read rightly, or refused by its cause."""

import csv
import gzip
import io
import itertools
import sys
import uuid

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from malocate.cli import main
from malocate.files import ReadOptions, read_table
from malocate.files.matrices import rounded
from malocate.files.text import read_delimited
from test_files import cells, read  # noqa: F401


def trial(*names, **levels):
    """A crossed trial as CSV, with the columns `names`, of which `levels` are the factors."""
    frame = pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))
    rng, n = np.random.default_rng(0), len(frame)
    measured = {
        "yield": rng.normal(50, 9, n).round(2),
        "height": rng.integers(70, 100, n),
        "tillers": rng.normal(7, 1, n).round(2),
        "plot": np.arange(n) + 101,
        "no": np.arange(n) + 1,
    }
    return frame.assign(**measured)[list(names)].to_csv(index=False)


GENS, REPS = [f"G{k}" for k in range(12)], ["R1", "R2", "R3"]
NAMED = {"row": ("gen",), "col": ("loc",), "value": "yield"}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("site,row,col,yield\nA,1,1,10\nA,1,2,12\nB,1,1,99\n", {}, "line 4.*line 2.*another site"),
        (trial("year", "loc", "gen", "yield", year=[1, 2], loc="AB", gen=GENS), NAMED, "year"),
        (trial("n", "loc", "gen", "yield", n=[0.5, 1.5], loc="AB", gen=GENS), NAMED, "another n"),
        ("s,rep,row,col,value\nA,1,r,c,1\nA,2,r,c,2\nB,3,r,c,8\nB,4,r,c,9\n", {}, "another s"),
        ("k,year,a,b\nx,1,1,2\nx,2,3,4\n", {"row": ("k",), "columns": ("a:b",)}, "another year"),
        ("k,year,a,b\nx,1,1,2\nx,2,3,4\n", {"row": ("k",)}, "year may be a label"),
        (trial("plot", "block", "gen", "yield", block=REPS, gen=GENS), {}, "plot"),
        (trial("gen", "plot", "yield", block=REPS, gen=GENS), {}, "plot"),
        (trial("gen", "no", "yield", block=REPS, gen=GENS), {}, "no"),
        (trial("gen", "yield", "tillers", block=REPS, gen=GENS), {}, "tillers may be a key"),
        (trial("gen", "height", "yield", block=REPS, gen=GENS), {}, "height may be a key"),
        ("gen,yield,tillers\nA,59,7.9\nA,40,5.7\nB,41,7.2\nB,50,6.1\n", {}, "tillers may be"),
        ("shop\ta\tb\nx\t1.234\t987\ny\t2.345\t\n", {}, "line 2, column a.*--decimal"),
        ("shop,a,b\nx,1.250,1\ny,7,2\n", {}, "--decimal"),
        ("age,income,city\n30,100,Nice\n40,200,Nice\n50,300,Pau\n", {}, "same city as line 2"),
        ("row,col,value\n" + "a,b,1\n" * 9 + 'a,c,"3', {}, "line 11: a quote"),
        ('row,col,value\n"a\nb",c,1\n\n  \nd,e,x\n', {}, "line 6, column value"),
    ],
    ids=itertools.count(),
)
def test_what_could_be_misread_is_named(read, text, options, message):  # noqa: F811
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "shape"),
    [
        (trial("block", "gen", "yield", block=REPS, gen=GENS), {}, (3, 12)),
        (trial("loc", "block", "gen", "yield", loc="AB", block=REPS, gen=GENS), {}, (2, 12)),
        (trial("gen", "dose", "yield", dose=[0.5, 2], block=REPS, gen=GENS), {}, (12, 2)),
        (
            trial("plot", "loc", "rep", "gen", "yield", "height", loc="AB", rep=REPS, gen=GENS),
            NAMED,
            (12, 2),
        ),
        (
            trial("year", "loc", "gen", "yield", year=[1, 2], loc="AB", gen=GENS),
            NAMED | {"drop": ("year",)},
            (12, 2),
        ),
        (trial("plot", "rep", "gen", "tillers", "height", rep=REPS, gen=GENS), {}, (36, 2)),
        (trial("no", "gen", "tillers", "height", gen=[f"G{k}" for k in range(30)]), {}, (30, 2)),
        (trial("gen", "loc", "yield", loc="A", gen=[f"G{k}" for k in range(30)]), {}, (30, 1)),
        ("year,a,b\n2001,1.5,2\n2003,3,4\n", {}, (2, 2)),
        ("shop,a,b\nx,1.125,2\ny,3,4.375\n", {}, (2, 2)),
        ("shop,a,b\nx,1.234,987\ny,0.345,2\n", {}, (2, 2)),
        ("".join(f"{u}::{i}::3::97830{u}{i}00\n" for u in range(8) for i in range(5)), {}, (8, 5)),
    ],
    ids=itertools.count(),
)
def test_what_is_clear_is_read(read, text, options, shape):  # noqa: F811
    assert read(text, **options).markets["table"].shape == shape


def test_codes_for_missing_values(read):  # noqa: F811
    table = read("id,a,b\n9,-999.0,n.d.\n7,9,2.5\n", missing=("-999", "N.D.", "9"))
    assert cells(table) == [("7", "b", 2.5)]
    assert table.markets["table"].row_labels == ("9", "7")


def test_packed_text(tmp_path):
    (path := tmp_path / "sales.csv.gz").write_bytes(gzip.compress(b"row,col,value\na,b,1\n"))
    assert cells(read_table(path), "sales") == [("a", "b", 1)]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="not a readable gzip"):
        read_table(path)


@given(st.lists(st.lists(st.text('a1,;"\né', max_size=4), min_size=2, max_size=5), min_size=1))
def test_text_is_split_as_the_csv_module_wrote_it(tmp_path_factory, records):
    csv.writer(text := io.StringIO()).writerows(records)
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(text.getvalue().encode())
    grid = read_delimited(path, ReadOptions(delimiter=","))
    width = grid.codes.shape[1]
    padded = [record + [""] * (width - len(record)) for record in records]
    assert [[grid.cells[code] for code in record] for record in grid.codes] == padded
    heights = [1 + "".join(record).count("\n") for record in records]
    assert grid.lines.tolist() == np.cumsum([1, *heights[:-1]]).tolist()


@pytest.mark.parametrize(
    ("index", "labels"),
    [
        (pd.Index([205, 101], name="store"), ("205", "101")),
        (pd.period_range("2024-01", periods=2, freq="M"), ("2024-01", "2024-02")),
        (pd.IntervalIndex.from_breaks([0, 1, 2]), ("(0, 1]", "(1, 2]")),
        (pd.MultiIndex.from_tuples([(1, 5), (2, 5)], names=["a", "b"]), ("1 / 5", "2 / 5")),
    ],
)
def test_a_parquet_index_labels_the_rows(tmp_path, index, labels):
    frame = pd.DataFrame({"x": [0.1, None], "y": [3, 4], "z": [5, 6.5]}, index, dtype="float32")
    frame.to_parquet(path := tmp_path / "t.parquet")
    data = read_table(path).markets["t"]
    assert (data.row_labels, data.values.tolist()) == (labels, [0.1, 3, 5, 4, 6.5])


def test_parquet_keys_of_any_type(tmp_path):
    key = uuid.UUID(int=1)
    columns = {"row": pa.array([key.bytes], pa.uuid()), "col": [b"x"], "value": [2], "t": [["u"]]}
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    assert cells(read_table(path)) == [(str(key), "x", 2)]


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.coo_array])
def test_matrix_market_files_are_read_as_scipy_wrote_them(tmp_path, symmetry, form):
    matrix = np.random.default_rng(0).normal(size=(4, 4))
    matrix += {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * matrix.T
    scipy.io.mmwrite(path := tmp_path / "m.mtx", form(matrix), symmetry=symmetry)
    table = read_table(path)
    assert cells(table) == [(i, j, v) for (i, j), v in np.ndenumerate(matrix) if v]
    assert table.symmetric == (symmetry == "symmetric")


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("coordinate real general\n2 2 2\n1 1 1.5D+02\n2 2 2.5d-03\n", [150, 0.0025]),
        ("coordinate integer general\n% note\n\n2 2 2\n1 1 1.5\n2 2 2e3", [1.5, 2000]),
        ("coordinate real general\n2 2 2\n1 1 1,5\n2 2 2\n", "line 3 should hold 3 plain"),
        ("coordinate real general\n2 2 2\n1 1 1\n2 2\n", "line 4 should hold 3 plain"),
        ("coordinate real general\n2 2 1\n1 1 1\n2 2 2\n", "fewer entries, 1, than its 2"),
        ("coordinate real general\n2 2 1\n0 1 1\n", r"\(0, 1\) is no cell"),
        ("coordinate complex general\n2 2 1\n1 1 1 2\n", "complex"),
        ("array real symmetric\n3 3\n1\n2\n3\n4\n", "more entries, 6, than its 4"),
    ],
)
def test_matrix_market_numbers(tmp_path, text, outcome):
    (path := tmp_path / "m.mtx").write_text("%%MatrixMarket matrix " + text)
    if isinstance(outcome, list):
        assert read_table(path).markets["m"].values.tolist() == outcome
    else:
        with pytest.raises(ValueError, match=outcome):
            read_table(path)


def test_a_file_that_is_declared_symmetric_is_completed_so(tmp_path):
    rng = np.random.default_rng(0)
    lower = np.tril(rng.normal(size=(30, 30)) * (rng.random((30, 30)) < 0.5))
    scipy.io.mmwrite(tmp_path / "m.mtx", scipy.sparse.coo_array(lower), symmetry="symmetric")
    assert main(["complete", str(tmp_path / "m.mtx"), "-o", str(tmp_path / "m.npy")]) == 0
    table = np.load(tmp_path / "m.npy")
    np.testing.assert_array_equal(table, table.T)


def test_far_cells_of_a_workbook_cost_nothing(tmp_path):
    book = openpyxl.Workbook()
    for row in [["shop", "a", "b"], ["x", 1, 2]]:
        book.active.append(row)
    book.active["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    book.save(path := tmp_path / "book.xlsx")
    assert cells(read_table(path)) == [("x", "a", 1), ("x", "b", 2)]
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(ValueError, match="reach column XFD and row 1,048,576"):
        read_table(path)


def test_output_keeps_the_digits_of_every_row_and_column():
    table = np.outer([1, 2, 3], [1e7, 0.28, 1e-9]) * (1 + 1e-12)
    for lines in (table, table.T):
        np.testing.assert_allclose(rounded(lines), lines, rtol=1e-6)
    assert rounded(table)[0, 1] == 0.28


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_one_line(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n3,\n")
    (tmp_path / "out.xlsx").symlink_to("/dev/full")
    assert main(["complete", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.xlsx")]) == 1
    assert "No space left" in capsys.readouterr().err.splitlines()[-1]
