import pickle

import malocate as ma
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from malocate.data.observations import as_observations

TABLE = np.array([[0.0, np.nan, 2.0], [np.nan, 4.0, 5.0]])
CELLS = [(0, 0, 0.0), (0, 2, 2.0), (1, 1, 4.0), (1, 2, 5.0)]


def cells(data):
    return sorted(zip(data.rows.tolist(), data.cols.tolist(), data.values.tolist(), strict=True))


def sparse(layout):
    rows, cols, values = zip(*CELLS, strict=True)
    return scipy.sparse.coo_array((values, (rows, cols)), shape=(2, 3)).asformat(layout)


FORMS = {
    "array": TABLE,
    "column-major float32": np.asfortranarray(TABLE, np.float32),
    "big-endian": TABLE.astype(">f8"),
    "lists with None": [[0, None, 2], [None, 4, 5]],
    "masked integers": np.ma.array([[0, 9, 2], [9, 4, 5]], mask=np.isnan(TABLE)),
    "masked infinities": np.ma.masked_invalid(np.where(np.isnan(TABLE), np.inf, TABLE)),
    "pandas": pd.DataFrame(TABLE),
    "pandas nullable": pd.DataFrame(TABLE).astype("Int64"),
    "pandas arrow": pd.DataFrame(TABLE).astype("float64[pyarrow]"),
    "pandas objects": pd.DataFrame([[0, pd.NA, 2], [None, 4, 5]], dtype=object),
    "polars": pl.DataFrame({"a": [0, None], "b": [None, 4.0], "c": [2, 5]}),
    **{layout: sparse(layout) for layout in ("coo", "csr", "csc")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cells_and_keeps_zeros(form):
    data = as_observations(FORMS[form])
    assert (cells(data), data.shape) == (CELLS, (2, 3))
    assert (data.rows.dtype, data.cols.dtype, data.values.dtype) == (np.int64, np.int64, np.float64)


def test_masked_integers_keep_their_precision():
    value = 2**40 + 1
    assert as_observations(np.ma.array([[value, 0]], mask=[[0, 1]])).values.tolist() == [value]


def test_repeats_are_kept():
    matrix = scipy.sparse.coo_array(([1.0, 2.0], ([0, 0], [1, 1])), shape=(1, 2))
    assert cells(as_observations(matrix)) == [(0, 1, 1.0), (0, 1, 2.0)]


def test_unanswered_cells_are_only_in_asked():
    data = ma.Observations([0, 1, 1], [0, 0, 1], [1, np.nan, 3], (2, 2))
    assert cells(data) == [(0, 0, 1.0), (1, 1, 3.0)]
    np.testing.assert_array_equal(data.asked, [[0, 1, 1], [0, 0, 1], [1, np.nan, 3]])


def test_frames_give_their_labels():
    data = as_observations(pd.DataFrame(TABLE, index=["x", "y"], columns=["a", "b", "c"]))
    assert (data.row_labels, data.col_labels) == (("x", "y"), ("a", "b", "c"))
    data = as_observations(FORMS["polars"])
    assert (data.row_labels, data.col_labels) == (None, ("a", "b", "c"))


def test_arrays_are_borrowed_and_protected():
    rows, values = np.arange(3), np.ones(3)
    data = ma.Observations(rows, rows, values, (3, 3))
    assert np.shares_memory(data.rows, rows)
    assert np.shares_memory(data.values, values)
    assert values.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        data.values[0] = 2


@pytest.mark.parametrize("selection", [slice(1, 3), np.array([1, 2]), np.array([0, 1, 1, 0], bool)])
def test_selecting_keeps_shape_and_labels(selection):
    picked = as_observations(FORMS["polars"])[selection]
    assert (cells(picked), picked.shape, picked.col_labels) == (CELLS[1:3], (2, 3), ("a", "b", "c"))


def test_survives_pickling():
    assert cells(pickle.loads(pickle.dumps(as_observations(TABLE)))) == CELLS


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"rows": [0, 2]}, ValueError, "rows holds the index 2, out of range"),
        ({"cols": [0, -1]}, ValueError, "cols holds the index -1, out of range"),
        ({"rows": np.array([0, 2**64 - 1], np.uint64)}, ValueError, "rows .* out of range"),
        ({"rows": [0.0, 1.5]}, TypeError, "rows must hold integers"),
        ({"rows": [[0, 1]]}, ValueError, "rows must be one-dimensional"),
        ({"values": [1.0]}, ValueError, "differ in length: 2, 2 and 1"),
        ({"values": [1, np.inf]}, ValueError, "values holds an infinite value at position 1"),
        ({"values": [1, 1j]}, ValueError, "values holds complex"),
        ({"values": ["1", "2"]}, TypeError, "values must hold real numbers"),
        ({"shape": 2}, TypeError, "shape must be a pair"),
        ({"shape": (2, 0)}, ValueError, "shape must be at least 1"),
        ({"shape": (2**32, 2**32)}, ValueError, "shape .* more cells"),
        ({"row_labels": ["a"]}, ValueError, "row_labels has 1 labels"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    arguments = {"rows": [0, 1], "cols": [0, 1], "values": [1.0, 2.0], "shape": (2, 2)}
    with pytest.raises(error, match=message):
        ma.Observations(**arguments | change)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones(3), "table must be a matrix"),
        (np.ones((0, 3)), "table has no observations"),
        (np.full((2, 2), np.nan), "table has no observations"),
        (scipy.sparse.csr_array((2, 2)), "table has no observations"),
        (scipy.sparse.csr_array([[1j]]), "table holds complex"),
        (np.array([[1, -np.inf]]), "table holds an infinite value at position 0, 1"),
        (pd.DataFrame({"x": [1], "town": ["Nice"]}), "column 'town' of table"),
        (pl.DataFrame({"x": [1], "town": ["Nice"]}), "column 'town' of table"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), "column 'day' of table"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        as_observations(data, "table")
