import malocate as ma
import numpy as np
import pandas as pd
import polars as pl
import pytest
from malocate.data.frames import as_frame
from malocate.data.observations import as_observations

LIBRARIES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def cells(data):
    labelled = zip(data.rows, data.cols, data.values, strict=True)
    return sorted((data.row_labels[i], data.col_labels[j], value) for i, j, value in labelled)


def round_trip(frame):
    data = as_observations(frame)[:]
    table = np.full(data.shape, np.nan)
    table[data.rows, data.cols] = data.values
    return as_frame(table, data.row_labels, data.col_labels, data.axis_names, data.library)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7, 3], name="store"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["region", "shop"]),
    ],
)
def test_a_pandas_frame_comes_back_with_its_names(index):
    frame = pd.DataFrame([[1.5, 2.0], [np.nan, 4]], index, pd.Index(["x", "y"], name="product"))
    pd.testing.assert_frame_equal(round_trip(frame), frame)


def test_a_polars_frame_keeps_its_labels_in_its_first_column():
    frame = pl.DataFrame({"shop": ["a", "b"], "x": [1.5, 2], "y": [3.0, 4]})
    assert as_observations(frame).row_labels == ("a", "b")
    assert round_trip(frame).equals(frame)
    assert round_trip(frame.lazy()).equals(frame)
    with pytest.raises(TypeError, match="data is a Table; make it a pandas or a Polars frame"):
        as_observations(frame.to_arrow())


@LIBRARIES
@pytest.mark.parametrize(
    "names", [("row", "col", "value"), ("userId", "movieId", "stars"), ("i", "j", "rating")]
)
def test_a_long_frame_is_read_by_its_keys(frame, names):
    columns = [9, 4, 4, 4], [1, 1, 5, 5], [1.0, 2, 3, 4]
    data = as_observations(frame(dict(zip(names, columns, strict=True))))
    assert cells(data) == [(4, 1, 2), (4, 5, 3), (4, 5, 4), (9, 1, 1)]
    assert (data.row_labels, data.axis_names) == ((4, 9), names[:2])


@LIBRARIES
def test_a_long_frame_that_could_be_misread_is_refused(frame):
    with pytest.raises(ValueError, match=r"just one column.*site.*value"):
        as_observations(frame({"site": [1, 2], "row": [1, 1], "col": [1, 1], "value": [1.0, 9]}))
    with pytest.raises(ValueError, match=r"'row'.*without a label"):
        as_observations(frame({"row": ["a", None], "col": [1, 2], "value": [1.0, 9]}))
    i, j = np.divmod(np.arange(30), 5)
    with pytest.raises(ValueError, match="one cell a line, keyed by 'a' and 'b'"):
        as_observations(frame({"a": i, "b": j, "c": i * 0.5}))


@LIBRARIES
def test_three_columns_of_whole_numbers_remain_a_matrix(frame):
    answers = np.random.default_rng(0).integers(1, 6, (3, 40))
    assert as_observations(frame(dict(zip("abc", answers, strict=True)))).shape == (40, 3)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_results_are_frames_like_the_data(library):
    values = np.outer(np.arange(1.0, 9), [1, 2, 4, 5]) + np.eye(8, 4)
    values[2, 1] = np.nan
    frame = pd.DataFrame(values, pd.Index(list("abcdefgh"), name="shop"), list("wxyz"))
    if library == "polars":
        frame = pl.DataFrame(frame.reset_index().to_dict("list"))
    fit, joint = ma.complete(frame), ma.complete_jointly({"a": frame, "b": frame})["b"]
    fits = fit, joint, fit.fold_in(frame), ma.sqrt_lasso(frame)
    for table in [*(each.to_frame() for each in fits), *fit.impute(frame, 1)]:
        assert type(table) is type(frame)
        labelled = table if library == "polars" else table.reset_index()
        assert (list(labelled.columns), labelled["shop"][7]) == (["shop", *"wxyz"], "h")


@LIBRARIES
def test_a_trial_is_read_by_its_design_and_never_by_a_measurement(frame):
    gen, rep, loc = np.indices((8, 2, 3)).reshape(3, -1)
    rng = np.random.default_rng(0)
    names, days = [f"G{k}" for k in gen], rng.integers(60, 90, 48)
    values = {"yield": rng.normal(size=48)}
    assert as_observations(frame({"gen": gen, "rep": rep, "loc": loc} | values)).shape == (8, 3)
    assert as_observations(frame({"gen": names, "nitro": 50 * loc, "t": days})).shape == (8, 3)
    for columns in ({"gen": names, "days": days}, {"gen": gen, "year": rep, "loc": loc}):
        with pytest.raises(ValueError, match="one cell a line, keyed by 'gen'"):
            as_observations(frame(columns | values))
