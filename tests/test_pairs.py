import malocate as ma
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st


def brute_force(data):
    waiting, pairs = {}, []
    cells = zip(data.rows.tolist(), data.cols.tolist(), strict=True)
    for cell, value in zip(cells, data.values.tolist(), strict=True):
        if cell in waiting:
            pairs.append((*cell, waiting.pop(cell), value))
        else:
            waiting[cell] = value
    return pairs


def listed(pairs):
    columns = pairs.rows, pairs.cols, pairs.first, pairs.second
    return list(zip(*(column.tolist() for column in columns), strict=True))


def numbered(keys, shape):
    """Observations whose values are their positions, so that every pair can be told apart."""
    return ma.Observations(*np.divmod(keys, shape[1]), np.arange(len(keys)), shape)


def test_a_cell_seen_five_times_gives_two_pairs_in_arrival_order():
    data = ma.Observations([1, 1, 0, 1, 1, 1], [2, 2, 0, 2, 2, 2], [5, 0, 9, 7, 8, 6], (2, 3))
    pairs = ma.double_samples(data)
    assert len(pairs) == 2
    assert listed(pairs) == [(1, 2, 5, 0), (1, 2, 7, 8)]


@given(st.data(), st.integers(0, 62), st.integers(0, 62))
def test_agrees_with_brute_force_on_any_shape(source, cell_bits, row_bits):
    n_rows = source.draw(st.integers(1, 2 ** min(row_bits, cell_bits)))
    shape = n_rows, 2**cell_bits // n_rows
    cells = source.draw(st.lists(st.integers(0, shape[0] * shape[1] - 1), min_size=1))
    keys = source.draw(st.lists(st.sampled_from(cells), min_size=1, max_size=200))
    for ordered in (keys, sorted(keys)):
        data = numbered(np.array(ordered), shape)
        assert listed(ma.double_samples(data)) == brute_force(data)


SIZE = 300_001
LARGE = {
    "one cell": ((1, 1), lambda rng: np.zeros(SIZE, int)),
    "small shape": ((200, 150), lambda rng: rng.integers(30_000, size=SIZE)),
    "few repeats": ((3000, 3000), lambda rng: rng.integers(9 * 10**6, size=SIZE)),
    "no repeats": ((10**6, 10**6), lambda rng: rng.permutation(SIZE) * 10**6),
    "only late repeats": ((10**6, 10**6), lambda rng: np.tile(rng.permutation(SIZE // 2), 2)),
    "alike in 32 bits": ((2, 2**61), lambda rng: rng.integers(2**22, size=SIZE) << 32),
    "one large table": ((10**6, 10**6), lambda rng: rng.integers(50_000, size=100_000)),
    "long sorted runs": ((10**6, 10**6), lambda rng: np.sort(rng.integers(2000, size=SIZE))),
    "sorted but the last": ((10**6, 10**6), lambda rng: np.append(np.arange(SIZE), 7)),
    "strided": ((2**20, 2**20), lambda rng: rng.integers(2**16, size=SIZE) << 24),
    "sorted": ((10**6, 10**6), lambda rng: np.sort(rng.integers(SIZE, size=SIZE))),
    "skewed": ((10**6, 10**6), lambda rng: rng.zipf(1.4, size=SIZE) % 10**12),
    "widest keys": ((2**31, 2**32 - 1), lambda rng: rng.integers(2**17, size=SIZE) << 45),
}


@pytest.mark.parametrize("case", LARGE)
def test_large_inputs_agree_with_brute_force_on_any_thread_count(case):
    shape, draw_keys = LARGE[case]
    data = numbered(draw_keys(np.random.default_rng(0)), shape)
    expected = brute_force(data)
    for n_threads in (1, 3):
        assert listed(ma.double_samples(data, n_threads=n_threads)) == expected


def test_unanswered_cells_do_not_pair():
    data = ma.Observations([0, 0, 0], [0, 0, 0], [1, np.nan, 2], (1, 1))
    assert listed(ma.double_samples(data)) == [(0, 0, 1, 2)]


def test_repeats_in_a_sparse_matrix_are_not_summed():
    matrix = scipy.sparse.coo_array(([1.0, 0.0], ([3, 3], [1, 1])), shape=(4, 2))
    assert listed(ma.double_samples(matrix)) == [(3, 1, 1, 0)]


def test_no_observations_give_no_pairs():
    pairs = ma.double_samples(ma.Observations([], [], [], (3, 3)))
    assert len(pairs) == 0
    assert (pairs.rows.dtype, pairs.first.dtype) == (np.int64, np.float64)
