import dataclasses
import datetime
import json
import pickle

import malocate as ma
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from malocate.data.sharing import connected_groups, shared_nodes
from scipy.sparse.csgraph import connected_components

PEOPLE = {
    "age": [30, None, 51],
    "town": ["Ayr", "Ely", None],
    "smokes": [True, None, False],
    "born": [datetime.date(1970, 1, 3), None, datetime.date(1969, 12, 31)],
}
READ = {
    "age": [30, None, 51],
    "town": PEOPLE["town"],
    "smokes": [1, None, 0],
    "born": [2, None, -1],
}


def columns(axis):
    return {name: axis.features.column(at) for at, name in enumerate(axis.features.names)}


def test_a_size_holds_nothing_for_each_line_and_cannot_change():
    axis = ma.Axis(10**7)
    assert (axis.size, axis.labels, axis.features, axis.positions) == (10**7, None, None, None)
    assert axis.spectrum is None
    assert len(pickle.dumps(axis)) < 200
    with pytest.raises(dataclasses.FrozenInstanceError):
        axis.size = 3


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(PEOPLE),
        pd.DataFrame(PEOPLE, list("abc")).iloc[::-1],
        pd.DataFrame(PEOPLE, list("abc")).convert_dtypes().astype({"town": "category"}),
        pd.DataFrame(PEOPLE | {"id": list("abc")}).iloc[::-1].reset_index(drop=True),
        pl.DataFrame(PEOPLE),
        pl.DataFrame({"id": list("abc")} | PEOPLE).reverse(),
        pl.DataFrame(PEOPLE).with_columns(pl.col("town").cast(pl.Categorical)),
    ],
)
def test_every_form_of_a_frame_reads_alike(frame):
    assert columns(ma.Axis(list("abc"), frame)) == READ


def test_arrays_lists_and_series_are_features():
    assert columns(ma.Axis(2, [[1.5, "x"], [None, "y"]])) == {0: [1.5, None], 1: ["x", "y"]}
    assert columns(ma.Axis(2, np.ma.array([1, 2], mask=[0, 1]))) == {0: [1, None]}
    assert columns(ma.Axis(["a", "b"], pd.Series({"b": 2}, name="dose"))) == {"dose": [None, 2]}
    assert ma.Axis(2, pd.Series([10, 20], dtype="category")).features.levels == {0: (10, 20)}


def test_numbers_as_labels_match_an_index_or_a_first_column():
    assert columns(ma.Axis([2, 0, 1], pd.DataFrame({"x": [5, 6, 7]}))) == {"x": [7, 5, 6]}
    assert columns(ma.Axis([8, 4], pl.DataFrame({"id": [4, 8], "x": [1, 2]}))) == {"x": [2, 1]}


def test_a_column_of_parents_is_a_feature_and_no_key():
    features = {"weight": [1, 2, 3, 4, 5], "sire": ["a", "a", "b", "b", "c"]}
    assert columns(ma.Axis(list("abcde"), pl.DataFrame(features))) == features


def test_a_size_takes_its_labels_from_the_features():
    assert ma.Axis(2, pd.DataFrame({"x": [1, 2]}, ["p", "q"])).labels == ("p", "q")


def test_features_are_copied_compactly_and_exactly():
    markers = np.random.default_rng(0).integers(3, size=(20, 50_000))
    kept = ma.Axis(20, pd.DataFrame(markers)).features.values
    assert kept.nbytes == 2 * markers.size
    np.testing.assert_array_equal(kept, markers)
    times = 1.7e9 + np.arange(3.0)
    axis = ma.Axis(3, times, times)
    times[:] = 0
    assert columns(axis)[0] == axis.positions.tolist() == [1.7e9, 1.7e9 + 1, 1.7e9 + 2]


@pytest.mark.parametrize(
    "dates",
    [
        pd.to_datetime(["1970-01-02", "1970-01-05"]),
        pd.to_datetime(["1970-01-02", "1970-01-05"], utc=True).tz_convert("Asia/Tokyo"),
        pd.PeriodIndex(["1970-01-02", "1970-01-05"], freq="D"),
        pd.to_timedelta([1, 4], "D"),
        np.array(["1970-01-02", "1970-01-05"], "datetime64[ns]"),
        [datetime.date(1970, 1, 2), datetime.date(1970, 1, 5)],
        [datetime.timedelta(1), datetime.timedelta(4)],
        pl.Series([datetime.date(1970, 1, 2), datetime.date(1970, 1, 5)]),
        pd.Series({"b": 4, "a": 1}),
        pd.Index([1, 4]),
    ],
)
def test_positions_become_days(dates):
    assert ma.Axis(["a", "b"], positions=dates).positions.tolist() == [1, 4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((list("abab"),), "'a', 'b' more than once"),
        ((list("ab"), pd.DataFrame({"x": [1, 2]}, ["a", "B"])), "match no label: 'B'"),
        ((list("abc"), pl.DataFrame({"id": list("abC"), "x": [1, 2, 3]})), "match no label: 'C'"),
        ((list("ab"), pl.DataFrame({"id": list("AB"), "x": [1, 2]})), "match no label: 'A', 'B'"),
        ((list("ab"), pd.DataFrame({"x": [1, 2]}, ["a", "a"])), "'a' more than once"),
        ((list("ab"), [1, np.inf]), "infinite for 'b'"),
        ((list("ab"), None, [np.nan, 1]), "not finite for 'a'"),
        ((2, None, [[0, 1], [np.inf, 1]]), "not finite for 1"),
        ((2, None, pd.to_datetime(["2020-01-01", None])), "not finite for 1"),
        ((2, None, ["early", "late"]), "not 'early'"),
        ((3, np.ones((2, 3))), "2 lines, but the axis has 3"),
        ((2, np.ones((2, 2, 2))), "shape"),
        ((0,), "at least 1"),
        (([],), "not 0"),
        ((range(10**10),), "not 10,000,000,000"),
        (("abc",), "sequence of labels"),
        ((np.ones((2, 2)),), "features="),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ma.Axis(*arguments)


def test_growing_keeps_the_old_lines_and_takes_new_categories():
    axis = ma.Axis(list("abc"), pd.DataFrame(PEOPLE), [1, 2, 3])
    later = pd.DataFrame({"town": ["Rye", "Ely"], "age": [0.1, 70_001]}, ["e", "d"])
    grown = axis.grown(["d", "e"], later, [4, 5])
    assert grown.labels == tuple("abcde")
    assert grown.positions.tolist() == [1, 2, 3, 4, 5]
    assert columns(grown)["town"] == ["Ayr", "Ely", None, "Ely", "Rye"]
    assert columns(grown)["age"] == [30, None, 51, 70_001, 0.1]
    assert columns(grown)["born"] == [2, None, -1, None, None]
    assert columns(axis) == READ
    assert ma.Axis(2).grown(3).labels is None
    assert columns(ma.Axis(["a"]).grown(["b"], ["x"])) == {0: [None, "x"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a"], None, [2]), "'a' more than once"),
        ((1, None, [2]), "need labels"),
        ((["b"],), "positions"),
        ((["b"], pd.DataFrame({"Age": [3]}), [2]), "'Age'"),
        ((["b"], pd.DataFrame({"age": ["old"]}), [2]), "'age' holds numbers, not 'old'"),
    ],
)
def test_lines_that_do_not_fit_the_axis_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ma.Axis(["a"], pd.DataFrame({"age": [30]}), [1]).grown(*arguments)


def test_reordering_moves_features_and_positions_with_their_labels():
    axis = ma.Axis(list("abc"), [10, 20, 30], [1, 2, 3])
    assert axis.reordered(list("abc")) is axis
    moved = axis.reordered(["c", "a"])
    assert (columns(moved), moved.positions.tolist()) == ({0: [30, 10]}, [3, 1])
    with pytest.raises(ValueError, match="lacks the labels 'z'"):
        axis.reordered(["z"])


def test_an_axis_survives_json_and_pickle():
    labels = [("a", 1), datetime.date(2020, 1, 1), 7]
    axis = ma.Axis(labels, pd.DataFrame(PEOPLE), [[0, 1], [2, 3], [4, 5.5]])
    content, arrays = axis.encode()
    decoded = ma.Axis.decode(json.loads(json.dumps(content)), arrays)
    for copy in (decoded, pickle.loads(pickle.dumps(axis))):
        assert (copy.labels, columns(copy)) == (tuple(labels), READ)
        np.testing.assert_array_equal(copy.positions, axis.positions)
    assert ma.Axis.decode(*ma.Axis(5).encode()).size == 5


SIDES = st.one_of(
    st.integers(1, 3),
    st.integers(1, 3).map(range),
    st.lists(st.sampled_from([*"abcdefgh", 1, 2]), min_size=1, max_size=3, unique=True),
)


def identity(axis, line):
    has_labels = axis.labels not in (None, tuple(range(axis.size)))
    return axis.labels[line] if has_labels else (id(axis), line)


@given(st.lists(SIDES.map(ma.Axis), min_size=1, max_size=8), st.data())
def test_sharing_agrees_with_comparing_every_pair(pool, data):
    sides = st.sampled_from(pool)
    markets = data.draw(st.lists(st.tuples(sides, sides), min_size=1, max_size=6))
    links = np.zeros((len(markets),) * 2, bool)
    for axes in zip(*markets, strict=True):
        lines = [[identity(axis, line) for line in range(axis.size)] for axis in axes]
        order = list(dict.fromkeys(line for own in lines for line in own))
        expected = [[order.index(line) for line in own] for own in lines]
        assert [nodes.tolist() for nodes in shared_nodes(axes)] == expected
        links |= [[bool(set(a) & set(b)) for a in lines] for b in lines]
    count, groups = connected_components(links)
    assert connected_groups(markets) == [np.flatnonzero(groups == g).tolist() for g in range(count)]
