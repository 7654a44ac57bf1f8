"""The interface that every instruction set's module shares."""

from collections.abc import Callable
from typing import Any

from malocate._types import Floats, Indices
from malocate.data.observations import Observations

vector_bits: int

# bind_svd.cpp
def dense_svd(
    matrix: Any, options: tuple[Any, ...], n_threads: int, progress: Callable[[float], object], /
) -> tuple[Any, Any, Any, bool, bool]: ...
def operator_svd(
    of_its_type: Any,
    multiply: Callable[[Any, bool], Any],
    shape: tuple[int, int],
    options: tuple[Any, ...],
    n_threads: int,
    progress: Callable[[float], object],
    /,
) -> tuple[Any, Any, Any, bool, bool]: ...
def sparse_svd(
    values: Any,
    indices: Any,
    starts: Any,
    shape: tuple[int, int],
    by_rows: bool,
    options: tuple[Any, ...],
    n_threads: int,
    progress: Callable[[float], object],
    /,
) -> tuple[Any, Any, Any, bool, bool]: ...

# bind_lasso.cpp
def solve_nuclear(
    data: Observations,
    square_root: bool,
    penalty: float,
    max_abs: float,
    tol: float,
    max_iter: int,
    left: Floats,
    right: Floats,
    seed: int,
    n_threads: int,
    progress: Callable[[float], object],
) -> tuple[Floats, Floats, float, float, int, bool]: ...
def refill(
    table: Any,
    missing: Any,
    shrinkage: float,
    first_rank: int,
    max_rank: int,
    limits: tuple[float, float],
    tol: float,
    max_iter: int,
    seed: int,
    n_threads: int,
    progress: Callable[[float], object],
) -> tuple[Any, Any, int, bool]: ...

# bind_pairs.cpp
def fit_normal(table: Floats, least_noise: Floats, n_threads: int) -> tuple[Floats, Floats]: ...
def expect_normal(table: Floats, mean: Floats, precision: Floats, n_threads: int) -> Floats: ...
def double_samples(
    data: Observations, n_threads: int
) -> tuple[Indices, Indices, Floats, Floats]: ...

# bind_completion.cpp
def predict_cells(left: Floats, right: Floats, rows: Indices, cols: Indices) -> Floats: ...
def regress_rows(
    data: Observations, design: Floats, metric: Floats, n_threads: int, weights: Floats = ...
) -> tuple[Floats, Floats]: ...
def survey(data: Observations, most_levels: int) -> dict[str, Any]: ...
def search(
    data: Observations,
    assumptions: object,
    start: object,
    seed: int,
    n_threads: int,
    progress: Callable[[float], object],
) -> dict[str, Any]: ...
def sample(
    markets: list[Any],
    terms: list[Any],
    schedule: object,
    seed: int,
    n_threads: int,
    progress: Callable[[float], object],
) -> list[dict[str, Any]]: ...
def adjacent_sums(
    rows: Indices, cols: Indices, straight: Floats, diagonal: Floats, height: int, width: int
) -> Floats: ...
def krige(
    cells: object, kernel: object, rows: Indices, cols: Indices, n_threads: int
) -> tuple[Floats, Floats, Floats]: ...
