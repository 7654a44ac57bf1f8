import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from malocate.allocation import design
from malocate.allocation.levels import level_up
from malocate.data.cells import CellSpace

NOTHING = np.empty(0, np.int64)


@st.composite
def spaces(draw):
    symmetric, n_rows = draw(st.booleans()), draw(st.integers(1, 9))
    shape = n_rows, n_rows if symmetric else draw(st.integers(1, 9))
    mask = np.random.default_rng(draw(st.integers(0, 99))).random(shape) < 0.6
    mask[0, 0] = True
    mask = mask | mask.T if symmetric else mask
    if draw(st.booleans()):
        return CellSpace(shape, symmetric, mask), mask
    return CellSpace(shape, symmetric, None), np.ones(shape, bool)


@given(spaces())
def test_cells_are_numbered_one_to_one(case):
    space, mask = case
    cells = itertools.product(*map(range, space.shape))
    expected = [(i, j) for i, j in cells if mask[i, j] and (i <= j or not space.symmetric)]
    rows, cols = space.locate(np.arange(space.count))
    assert list(zip(rows, cols, strict=True)) == expected
    assert list(space.number(rows, cols)) == list(range(space.count))
    assert (space.number(*np.nonzero(~mask)) == -1).all()


@given(spaces(), st.lists(st.integers(0, 60), max_size=4))
def test_balanced_cells_repeat_only_once_all_are_taken(case, counts):
    space, rng, taken = case[0], np.random.default_rng(0), NOTHING
    for count in counts:
        taken = np.append(taken, design.balanced(space, taken, count, rng))
        assert np.ptp(np.bincount(taken, minlength=space.count)) <= 1
    assert len(taken) == sum(counts)


def test_balanced_cells_fill_up_the_thinnest_rows():
    space = CellSpace((100, 60), False, None)
    taken = np.arange(10 * 60)
    cells = np.append(taken, design.balanced(space, taken, 1800, np.random.default_rng(0)))
    rows, cols = map(np.bincount, space.locate(cells))
    assert rows[10:].std() < 1.5  # uniform draws would give 4
    assert cols.std() < 2


def test_balanced_cells_reach_the_short_rows_of_a_ragged_mask():
    space = CellSpace((40, 40), False, np.tri(40, dtype=bool))
    rows, _ = space.locate(design.balanced(space, NOTHING, 400, np.random.default_rng(0)))
    assert np.count_nonzero(rows < 5) >= 11  # of 15; uniform draws would give 7


def test_unseen_cells_are_uniform():
    space, rng, taken = (
        CellSpace((3, 4), False, None),
        np.random.default_rng(0),
        np.array([0, 5, 11]),
    )
    counts = np.bincount(
        np.ravel([design.unseen(space, taken, 3, rng) for _ in range(3000)]), minlength=12
    )
    assert not counts[taken].any()
    assert np.delete(counts, taken) == pytest.approx(1000, rel=0.1)


def test_a_huge_market_needs_no_table_of_its_cells():
    space = CellSpace((10**6, 10**6), True, None)
    rows, cols = space.locate(design.balanced(space, NOTHING, 1000, np.random.default_rng(0)))
    assert (rows <= cols).all()
    assert len({*rows, *cols}) == 2000


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1), st.integers(0, 60))
def test_levelling_matches_handing_out_one_by_one(holders, amount):
    held, room = np.array(holders).T
    expected = held.copy()
    for _ in range(min(amount, room.sum())):
        expected[np.argmin(np.where(expected < held + room, expected, np.inf))] += 1
    given_out = level_up(held, amount, room, rng=np.random.default_rng(0))
    assert sorted(held + given_out) == sorted(expected)
    assert (given_out <= room).all()
