"""However an array is laid out, a function gives the answer that it gives for a plain copy."""

import tempfile

import malocate as ma
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from malocate import sklearn as estimators


def strided(array):
    return np.kron(array, np.ones((2,) * array.ndim, array.dtype))[(np.s_[::2],) * array.ndim]


def reversed_strides(array):
    return np.flip(np.flip(array).copy())


def inner_block(array):
    return np.pad(array, 3)[(np.s_[3:-3],) * array.ndim]


def unaligned_and_read_only(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def record_field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def byte_swapped(array):
    return array.astype(array.dtype.newbyteorder())


def memory_mapped(array):
    with tempfile.TemporaryFile() as file:
        file.write(array.tobytes())
        file.flush()
        return np.memmap(file, array.dtype, "r", shape=array.shape)


layouts = st.sampled_from(
    [
        np.ascontiguousarray,
        np.asfortranarray,
        strided,
        reversed_strides,
        inner_block,
        unaligned_and_read_only,
        record_field,
        byte_swapped,
        memory_mapped,
    ]
)
sides = st.sampled_from([1, 2, 3, 7, 16, 17, 33])
shapes = st.tuples(sides, sides)
seeds = st.integers(0, 99)
FLOATS = ["float16", "float32", "float64", "longdouble"]
value_types = st.sampled_from([*FLOATS, "bool", "uint8", "int8", "int32", "int64"])
index_types = st.sampled_from(["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])


def small_integers(shape, seed, dtype):
    """A noisy rank-one table that every dtype holds exactly."""
    rng = np.random.default_rng(seed)
    table = np.outer(rng.integers(1, 4, shape[0]), rng.integers(4, size=shape[1]))
    return (table + rng.integers(2, size=shape)).astype(dtype)


def with_holes(table, seed):
    if table.dtype.kind == "f":
        hidden = np.random.default_rng(seed).random(table.shape) < 0.2
        hidden[0] = False
        table[hidden] = np.nan
    return table


def call_unchanging(function, *arrays):
    before = [array.tobytes() for array in arrays]
    result = function(*arrays)
    assert [array.tobytes() for array in arrays] == before
    return result


def flat_fit(shape):
    return ma.Completion(np.ones((shape[0], 1)), np.ones((shape[1], 1)))


def bound_on_flat_fit(data):
    bound = ma.estimate_error(flat_fit(data.shape), data, value_range=(0, 10))
    return [bound.estimate, bound.upper, bound.guaranteed]


def folded_in(data):
    return ma.complete(small_integers((20, data.shape[1]), 0, float)).fold_in(data).to_dense()


def allocation_from(data):
    market = ma.Market("only", data.shape)
    options = {"method": "fast", "random_state": 0}
    result = ma.allocate(
        [market], lambda _, rows, cols: rows % 3, 100, data={"only": data}, **options
    )
    return result["only"].completion.to_dense()


ON_DATA = {
    "complete": lambda data: ma.complete(data).to_dense(),
    "complete, fast": lambda data: ma.complete(data, "fast").to_dense(),
    "complete, lasso": lambda data: ma.complete(data, "sqrt_lasso").to_dense(),
    "sqrt_lasso": lambda data: ma.sqrt_lasso(data).to_dense(),
    "double_samples": lambda data: list(vars(ma.double_samples(data)).values()),
    "estimate_error": bound_on_flat_fit,
    "fold_in": folded_in,
    "allocate": allocation_from,
}


@pytest.mark.parametrize("name", ON_DATA)
@settings(max_examples=25)
@given(shapes, seeds, value_types, layouts)
def test_tables(name, shape, seed, dtype, layout):
    table = with_holes(small_integers(shape, seed, dtype), seed)
    result = call_unchanging(ON_DATA[name], layout(table))
    assert not np.isnan(result).any()
    np.testing.assert_array_equal(result, ON_DATA[name](table.astype(float)))


@pytest.mark.parametrize("name", ON_DATA)
@settings(max_examples=25)
@given(shapes, st.integers(1, 300), seeds, index_types, value_types, layouts)
def test_triplets(name, shape, size, seed, index_type, value_type, layout):
    rows, cols = np.random.default_rng(seed).integers(shape, size=(size, 2)).T.copy()
    values = small_integers((size, 1), seed, value_type)[:, 0]

    def run(*triplets):
        return ON_DATA[name](ma.Observations(*triplets, shape))

    odd = map(layout, [rows.astype(index_type), cols.astype(index_type), values])
    result = call_unchanging(run, *odd)
    assert not np.isnan(result).any()
    np.testing.assert_array_equal(result, run(rows, cols, values.astype(float)))


@settings(max_examples=200)
@given(shapes, st.integers(1, 33), seeds, value_types, layouts)
def test_randomized_svd(shape, rank, seed, dtype, layout):
    matrix, rank = small_integers(shape, seed, dtype), min(rank, *shape)
    u, s, vt = call_unchanging(lambda odd: ma.randomized_svd(odd, rank), layout(matrix))
    exact = np.linalg.svd(matrix.astype(float), compute_uv=False)[:rank]
    np.testing.assert_allclose(s, exact, rtol=1e-3, atol=1e-5 * exact[0])
    np.testing.assert_allclose(u.T @ u, np.eye(rank), atol=1e-4)
    np.testing.assert_allclose(vt @ vt.T, np.eye(rank), atol=1e-4)


def test_randomized_svd_of_a_broadcast_row():
    matrix = np.broadcast_to(np.array([3.0, 4.0, 0.0]), (100, 3))
    np.testing.assert_allclose(ma.randomized_svd(matrix, 2)[1], [50, 0], atol=1e-6)


@given(shapes, seeds, index_types, layouts)
def test_predictions(shape, seed, index_type, layout):
    fit = ma.complete(small_integers(shape, seed, float), "fast")
    rows, cols = np.indices(shape)
    odd = layout(rows.astype(index_type)), layout(cols.astype(index_type))
    np.testing.assert_allclose(call_unchanging(fit.predict, *odd), fit.to_dense(), atol=1e-12)
    np.testing.assert_array_equal(call_unchanging(fit.interval, *odd), fit.interval(rows, cols))


@given(shapes, value_types, layouts)
def test_completion_from_factors(shape, dtype, layout):
    left, right = small_integers(shape, 0, dtype), small_integers((5, shape[1]), 1, dtype)
    fit = call_unchanging(ma.Completion, layout(left), layout(right))
    np.testing.assert_array_equal(fit.to_dense(), left.astype(float) @ right.astype(float).T)


@settings(max_examples=15)
@given(layouts, st.sampled_from(FLOATS))
def test_answers_told_to_a_study(layout, dtype):
    measurable = layout(np.tri(6, 5, dtype=bool))
    with tempfile.TemporaryDirectory() as folder:
        market = ma.Market("only", (6, 5), measurable=measurable)
        study = ma.Study.create(f"{folder}/study", [market], 100)
        for request in study.ask(40):
            answers = layout((request.rows - request.cols).astype(dtype))
            call_unchanging(lambda odd, request=request: study.tell(request.id, odd), answers)
        seen = study.result()["only"].observations
    assert len(seen) == 40
    assert seen.values.min() >= 0
    np.testing.assert_array_equal(seen.values, seen.rows - seen.cols)


@pytest.mark.parametrize("name", ["LowRankImputer", "SoftImpute", "IterativeSVD"])
@settings(max_examples=25)
@given(st.sampled_from([(12, 13), (33, 17), (16, 40)]), seeds, value_types, layouts)
def test_imputers(name, shape, seed, dtype, layout):
    table = with_holes(small_integers(shape, seed, dtype), seed)
    filled = call_unchanging(getattr(estimators, name)().fit_transform, layout(table))
    seen = ~np.isnan(table)
    np.testing.assert_array_equal(filled[seen], table[seen])
    expected = getattr(estimators, name)().fit_transform(table.astype(float))
    np.testing.assert_allclose(filled, expected, atol=0.05)


@given(st.sampled_from([(2, 2), (33, 7), (3, 17)]), seeds, value_types, layouts)
def test_truncated_svd(shape, seed, dtype, layout):
    table = small_integers(shape, seed, dtype)
    reduced = call_unchanging(estimators.TruncatedSVD(2).fit_transform, layout(table))
    exact = np.linalg.svd(table.astype(float), compute_uv=False)[:2]
    lengths = np.linalg.norm(reduced, axis=0)
    np.testing.assert_allclose(lengths, exact, rtol=1e-3, atol=1e-5 * exact[0])
