import csv
import datetime
import re
from decimal import Decimal
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from malocate.files import ReadOptions, read_table
from malocate.files.labels import as_text, protect, read_label
from malocate.files.writing import TABLE_FORMATS, Text, write_columns

LONG = "row,col,value\n007,NA,1.5\nÎle-de-France,NA,0\n007,b,-2.25\n007,b,3\n"
WIDE = "site,NA,b\n007,1.5,-2.25\nÎle-de-France,0,\n"
CELLS = [("007", "NA", 1.5), ("007", "b", -2.25), ("Île-de-France", "NA", 0.0)]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, ReadOptions(**options))

    return read


def cells(table, market=None):
    (data,) = [table.markets[market]] if market else table.markets.values()
    rows = data.row_labels or range(data.shape[0])
    cols = data.col_labels or range(data.shape[1])
    return sorted(
        (rows[i], cols[j], v) for i, j, v in zip(data.rows, data.cols, data.values, strict=True)
    )


SPELLINGS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "quotes after spaces": lambda text: text.replace(",b", ', "b"'),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "title": lambda text: "Field trial, spring\nExported,2024\n\n" + text,
    "a year as title": lambda text: "2024\n" + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "header case": lambda text: text.replace("row,col,value", "ROW,Col , Value"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "decomposed accents": lambda text: text.replace("Î", "I\u0302"),
    "protected labels": lambda text: text.replace("007", "'007"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_a_file_give_the_same_cells(read, spell):
    assert cells(read(spell(WIDE))) == CELLS
    assert cells(read(spell(LONG))) == sorted([*CELLS, ("007", "b", 3.0)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\t2.5\n\tNA\n3\t0\n", [(0, 0, 1), (0, 1, 2.5), (2, 0, 3), (2, 1, 0)]),
        (" 1  2\n 3  4 \n", [(0, 0, 1), (0, 1, 2), (1, 0, 3), (1, 1, 4)]),
        ("a,b\n1,\n,2\n", [(0, "a", 1), (1, "b", 2)]),
        ("x,3,\ny,,2\n", [("x", 0, 3), ("y", 1, 2)]),
        (",0,1\n0,5,\n1,,6\n", [("0", "0", 5), ("1", "1", 6)]),
        ("a\tb\nx\t1\t2\n", [("x", "a", 1), ("x", "b", 2)]),
        ("place,2019,2020\nx,1,\ny,,2\n", [("x", "2019", 1), ("y", "2020", 2)]),
        ("place,2020,2019\nx,1,\ny,,2\n", [("x", "2020", 1), ("y", "2019", 2)]),
        ("2024\nplace,2019,2020\nx,1,\ny,,2\n", [("x", "2019", 1), ("y", "2020", 2)]),
        ("k,l,2020,2019\nx,p,1,\ny,p,,2\n", [("x / p", "2020", 1), ("y / p", "2019", 2)]),
        ("S1,3,4\nS2,,2\n", [("S1", 0, 3), ("S1", 1, 4), ("S2", 1, 2)]),
        ("request,item,market,row,col,value\n1,2,m,r,c,5\n", [("r", "c", 5)]),
        (",shop,product,price\n7,A,x,1\n3,A,y,2\n", [("A", "x", 1), ("A", "y", 2)]),
        ("shop,a,b,remarks\nA,1,2,3 left\n", [("A", "a", 1), ("A", "b", 2)]),
        ("id,a,b\n7,1,\n9,,2\n", [("7", "a", 1), ("9", "b", 2)]),
        ("x,p,1\ny,p,2\n", [("x", "p", 1), ("y", "p", 2)]),
        ("1,5,.5\n1,6,2\n2,5,3\n", [("1", "5", 0.5), ("1", "6", 2), ("2", "5", 3)]),
        ("userId,Id,rating,timestamp\n1,1000000000000,4,9\n", [("1", "1000000000000", 4)]),
        ("userId,Id,rating,seen\n1,5,4,yes\n1,6,3,yes\n", [("1", "5", 4), ("1", "6", 3)]),
        ("timestamp,rating,Id,userId\n9,4,5,1\n", [("1", "5", 4)]),
        ("market,row,1,2\nm,1,5,6\n", [("1", "1", 5), ("1", "2", 6)]),
        ("env,rep,gen,yield\nE,R1,G,1\nE,R2,G,2\n", [("E", "G", 1), ("E", "G", 2)]),
        ("Value,note,Column,Row\n1,,c,r\n,late,d,r\n", [("r", "c", 1)]),
        ('a,b\n"1,234.5",−2\n', [(0, "a", 1234.5), (0, "b", -2)]),
        ("a;b\n1.234;2,5\n", [(0, "a", 1234), (0, "b", 2.5)]),
        (
            "id,time,study,q,r\n1,1,A,5,\n1,2,A,,6\n",
            [("1 / 1 / A", "q", 5), ("1 / 2 / A", "r", 6)],
        ),
    ],
)
def test_layouts_are_recognised(read, text, expected):
    assert cells(read(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("row,col,value\n", "no data"),
        ("row,col,value\na,b,\n", "holds no values"),
        ("Title\n\nrow,col,value\na,b,1\na,c,abc\n", "line 5, column value: 'abc' is not a number"),
        ("1,2.5\n3,x\n4,5\n", "line 2, column 2: 'x' is not a number"),
        ("row,col,value\na,b,inf\n", "line 2.*not a number"),
        ("row,col,value\na,b,1e999\n", "line 2.*too large"),
        ("k,l,a,b\nx / y,z,1,2\nx,y / z,3,4\n", "join to the one label"),
        ("row,col,value\na,b,1_0\n", "line 2.*not a number"),
        ("row,col,value\na,b,1\na,c,1,5\n", "line 3 has more fields"),
        ("row,col,value\na,b,1\n,c,1\n", "line 3, column row has no label"),
        ('row,col,value\na,"b,1\n', "quote"),
        ("a;b\n1,234;2\n", "line 2.*--decimal"),
        ("a;b\n1.5;2,5\n3.5;1\n", "line 2, column b.*decimal mark"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        ("0,1,2,3\n5,3,2,1\n", "--header or --no-header"),
        ("shop,305,101,204\nA,1,2,3\n", "--header or --no-header"),
        ("shop,1,2,3\nA,1.5,2,3\n", "--header or --no-header"),
        ("dose,0.5,1.5,5\nA,1,2,3\n", "--header or --no-header"),
        ("dose;0,5;1,5;5\nA;1;2;3\n", "--header or --no-header"),
        ("user,item,question,rating\nu,i,q,1\n", "item, question could be the key; pass --col"),
        (",a,b,c\n0,1,2,\n1,1,2,3\n2,2,1,3\n", "--layout wide"),
        ("shop,price\nA,1\nB,2\n", "only one column of numbers"),
        ("shop,a,b,c\nA,1,2,3\nB,-,,5\nC,-,6,7\n", "line 3, column a: '-' is not a number"),
        ("shop,a,b\nA,$1.5,2\nB,$2,3\n", "line 2, column a: '.1.5' is not a number"),
        ("shop,a,b,c\nA,1,2,3 kg\nB,2,3,4 kg\n", "line 2, column c: '3 kg' is not a number"),
        ("shop:a\nA:1\nB:2\n", "--delimiter"),
        (",\n1,2\n3,4\n", "line 1 is empty.*--empty-rows"),
        ("1,2\n3,4\n,\n", "line 3 is empty.*--empty-rows"),
        ("1,2\n,\n3,4\n", "line 2 is empty.*--empty-rows"),
        ("sex,a,b\nF,1.5,2\nF,3,4\n", "line 3 has the same sex as line 2"),
        ("site,a,b\nx,1,2\nTotal,1,2\n", "line 3 looks like a row of totals"),
        ("when,where,why,trips\nq,r,s,1\n", "pass --row and --col"),
        ("2,1,1\n1,1,2\n1,2,2\n", "--layout wide"),
        (LONG.encode("cp1252"), "not UTF-8.*--encoding"),
    ],
)
def test_bad_or_ambiguous_files_name_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert cells(read("a;b\n1,234;\n", decimal=",")) == [(0, "a", 1.234)]
    assert cells(read("a;b\n1,234;\n", decimal=".")) == [(0, "a", 1234)]
    assert cells(read("0,1,2,3\n5,,,\n", header=True)) == [(0, "0", 5)]
    assert cells(read("1,\n,\n,4\n", empty_rows="keep")) == [(0, 0, 1), (2, 1, 4)]
    assert cells(read("1,\n,\n,4\n", empty_rows="skip")) == [(0, 0, 1), (1, 1, 4)]
    assert cells(read("k,a\nF,1\nF,3\n", row=("k",))) == [("F", "a", 1), ("F", "a", 3)]
    assert cells(read("9,1,2\n", row=("3",), col=("2",), value="1")) == [("2", "1", 9)]
    assert cells(read(WIDE.encode("utf-16"), encoding="utf-16")) == CELLS


def test_long_tables_split_into_markets_with_compound_keys(read):
    text = "Quarter,Region,State,Purpose,Trips\nq1,a,X,work,1\nq1,a,X,rest,2\nq2,b,Y,work,3\n"
    table = read(text, row=("region", "purpose"), market="state")
    assert cells(table, "X") == [("a / rest", "q1", 2), ("a / work", "q1", 1)]
    assert table.markets["Y"].shape == (1, 1)
    assert table.where("Y", 0).endswith("line 4")


def test_wide_tables_split_into_markets_and_select_columns(read):
    text = "age,edu,q1,q2\n30,1,5,\n40,,,6\n50,1,,7\n"
    for options in ({"columns": ("q1:",)}, {"drop": ("age",)}):
        table = read(text, market="edu", **options)
        assert cells(table, "1") == [("1", "q1", 5), ("3", "q2", 7)]
        assert cells(table, "(blank)") == [("2", "q2", 6)]


def test_workbooks_keep_types_and_skip_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Some notes"])
    page = book.create_sheet("data")
    for row in [[], [None, "row", "col", "value"], [None, 7, datetime.date(2024, 3, 1), 1.234]]:
        page.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert cells(read_table(path)) == [("7", "2024-03-01", 1.234)]
    page.append([None, 8, "x", "#DIV/0!"])
    book.save(path)
    with pytest.raises(ValueError, match=r"row 4, column value: '#DIV/0!'"):
        read_table(path)


def test_workbooks_refuse_truth_values_and_formulas_without_a_result(tmp_path):
    for cell, message in [(True, "'TRUE' is not a number"), ("=1+1", "cell C3 holds a formula")]:
        book = openpyxl.Workbook()
        for row in [["row", "col", "value"], ["a", "b", 1], ["a", "c", cell]]:
            book.active.append(row)
        book.save(path := tmp_path / "book.xlsx")
        with pytest.raises(ValueError, match=message):
            read_table(path)


def test_workbooks_give_the_saved_results_of_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1, "=1+1"], [3, 4], ['=""', "=1+1"]]:
        book.active.append(row)
    book.save(tmp_path / "bare.xlsx")
    path = tmp_path / "computed.xlsx"
    with ZipFile(tmp_path / "bare.xlsx") as bare, ZipFile(path, "w") as computed:
        for name in bare.namelist():
            content = re.sub(rb"1\+1</f><v ?(/>|></v>)", b"1+1</f><v>2</v>", bare.read(name))
            computed.writestr(name, content.replace(b'r="A4"', b'r="A4" t="str"'))
    assert [value for *_, value in cells(read_table(path))] == [1, 2, 3, 4, 2]


def test_empty_rows_are_kept_at_either_end(read):
    table = read(",\n1,2\n,\n", empty_rows="keep")
    assert (cells(table), table.markets["table"].shape) == ([(1, 0, 1), (1, 1, 2)], (3, 2))


def test_a_column_on_another_scale_is_pointed_out(read):
    text = "q1,q2,q3,age\n1,2,5,30\n4,1,3,55\n"
    assert "another scale than the rest: age (--drop" in read(text).summary
    assert "another scale" not in read(text, drop=("age",)).summary


def test_parquet_keeps_a_range_index_unless_the_table_is_long(tmp_path):
    path = tmp_path / "frame.parquet"
    pd.DataFrame({"a": [1, None], "b": [None, 2]}, pd.RangeIndex(100, 102)).to_parquet(path)
    assert cells(read_table(path)) == [("100", "a", 1), ("101", "b", 2)]
    for index in (pd.RangeIndex(100, 102), [7, 3]):
        pd.DataFrame({"shop": "A", "good": ["x", "y"], "price": [1, 2]}, index).to_parquet(path)
        assert cells(read_table(path)) == [("A", "x", 1), ("A", "y", 2)]


def test_parquet_keeps_the_index_of_a_frame(tmp_path):
    frame = pd.DataFrame({"NA": [1.5, 0], "b": [-2.25, None]}, index=["007", "Île-de-France"])
    frame.to_parquet(path := tmp_path / "frame.parquet")
    assert cells(read_table(path)) == CELLS


def test_parquet_columns_of_other_types(tmp_path):
    rows = pd.Categorical(["b", "a"], categories=["unused", "a", "b"])
    values = [Decimal("1.234"), None]
    frame = pd.DataFrame({"row": rows, "col": pd.to_datetime(["2024-03-01"] * 2), "value": values})
    frame.assign(empty=None).to_parquet(path := tmp_path / "frame.parquet")
    assert cells(read_table(path)) == [("b", "2024-03-01", 1.234)]


def test_bare_matrices(tmp_path):
    np.save(tmp_path / "a.npy", [[0, np.nan], [np.nan, 2]])
    assert cells(read_table(tmp_path / "a.npy")) == [(0, 0, 0), (1, 1, 2)]
    np.save(tmp_path / "stack.npy", np.ones((3, 2, 2)))
    assert list(read_table(tmp_path / "stack.npy").markets) == ["1", "2", "3"]
    matrix = scipy.sparse.coo_array([[0, 3.0], [3.0, 0]])
    scipy.io.mmwrite(tmp_path / "a.mtx", matrix, symmetry="symmetric")
    assert cells(read_table(tmp_path / "a.mtx")) == [(0, 1, 3), (1, 0, 3)]


@pytest.mark.parametrize(
    ("size", "message"), [(f"{10**12} 2 1", "past the limit"), (f"2 2 {10**12}", "more entries")]
)
def test_absurd_sizes_are_refused_at_once(tmp_path, size, message):
    path = tmp_path / "huge.mtx"
    path.write_text(f"%%MatrixMarket matrix coordinate real general\n{size}\n1 1 1\n")
    with pytest.raises(ValueError, match=message):
        read_table(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npy", ".mtx"])
def test_malformed_binary_files_are_refused(tmp_path, suffix):
    (path := tmp_path / f"broken{suffix}").write_text(LONG, encoding="utf-8")
    with pytest.raises(ValueError, match="is not a readable"):
        read_table(path)


AWKWARD = ["007", "NA", "Île-de-France", "=1+1", "-2", "@x", "1e5", "SEPT2", "2024-03-01", "a;=b"]


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_labels_survive_writing_and_reading(tmp_path, suffix):
    labels = Text(AWKWARD, np.arange(len(AWKWARD)))
    values = np.arange(len(AWKWARD)) / 8
    path = tmp_path / f"out{suffix}"
    write_columns(path, ["row", "col", "value"], [labels, labels, values])
    assert cells(read_table(path)) == sorted(zip(AWKWARD, AWKWARD, values, strict=True))


def test_spreadsheets_are_given_text_and_no_formula(tmp_path):
    labels = [Text(AWKWARD, np.arange(len(AWKWARD)))]
    write_columns(tmp_path / "out.xlsx", ["=A1"], labels)
    assert {c.data_type for (c,) in openpyxl.load_workbook(tmp_path / "out.xlsx").active} == {"s"}
    write_columns(tmp_path / "out.csv", ["=A1"], labels)
    with open(tmp_path / "out.csv", encoding="utf-8-sig") as file:
        bare = [label for (label,) in csv.reader(file) if not label.startswith("'")]
    assert bare == ["NA", "Île-de-France", "a;=b"]


@given(st.text("'=-07e. aMar/É").map(as_text))
def test_protection_is_reversible(label):
    assert read_label(protect(label)) == label
