"""Times randomized_svd beside scikit-learn, fbpca, PROPACK, ARPACK, RSpectra and irlba.

Each Python peer also runs in float32, the cast included, and counts so wherever it meets `tol`.
R has no single precision.

By default it runs a covering set, in which every shape, spectrum, rank and tolerance appears.
`--full` runs every combination, which takes far longer. `--quick` takes a few minutes: it leaves
out the largest matrices, the highest rank, and the slow peers ARPACK, RSpectra and irlba.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import datasets
import malocate as ma
import numpy as np
import scipy.sparse
from harness import (
    Comparison,
    Contender,
    format_seconds,
    parse_options,
    print_header,
    print_row,
)
from measure import measure
from peers import run_r
from scipy.sparse.linalg import svds

RANKS = 10, 50, 200
TOLERANCES = 1e-3, 1e-6
#: What `--quick` leaves out, as parts of the names of cases and peers.
SLOW = "100,000", "10M entries", "k = 200", "ARPACK", "RSpectra", "irlba"

#: The i-th singular value, from i = 0.
SPECTRA: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "fast": lambda i: np.exp(-i / 20),
    "slow": lambda i: (i + 1.0) ** -0.5,
    # Twelve values at a time, within 0.1% of each other.
    "clustered": lambda i: (1 - i % 12 * 1e-4) / (1 + i // 12),
}

#: A matrix and its leading singular values.
Problem = tuple[Any, np.ndarray]


@cache
def orthonormal(rows: int, cols: int) -> np.ndarray:
    draws = np.random.default_rng([rows, cols]).standard_normal((rows, cols))
    if rows < 2 * cols:
        return np.linalg.qr(draws).Q
    return draws @ np.linalg.inv(np.linalg.cholesky(draws.T @ draws)).T


def dense(shape: tuple[int, int], spectrum: str, _: int) -> Problem:
    values = SPECTRA[spectrum](np.arange(min(shape)))
    left, right = (orthonormal(side, min(shape)) for side in shape)
    return left @ (right * values).T, values


def ratings(shape: tuple[int, int], entries: int, rank: int) -> Problem:
    """Stars from 1 to 5 with ten hidden tastes. A few rows and columns hold most of the entries."""
    rng = np.random.default_rng(entries)
    weights = [rng.lognormal(size=side) for side in shape]
    rows, cols = (rng.choice(len(w), 3 * entries // 2, p=w / w.sum()) for w in weights)
    cells = scipy.sparse.csr_array((np.ones(len(rows), bool), (rows, cols)), shape).tocoo()
    kept = rng.random(cells.nnz) < entries / cells.nnz
    rows, cols = cells.row[kept].astype(np.int32), cells.col[kept].astype(np.int32)
    left, right = (rng.standard_normal((10, side)) for side in shape)
    taste = sum(u[rows] * v[cols] for u, v in zip(left, right, strict=True))
    stars = np.clip(np.round(3.5 + 0.25 * taste + rng.normal(0, 0.7, len(rows))), 1, 5)
    return solved(scipy.sparse.csr_array((stars, (rows, cols)), shape), rank)


def solved(matrix: Any, rank: int) -> Problem:
    if not scipy.sparse.issparse(matrix):
        return matrix, np.linalg.svdvals(matrix)
    return matrix, np.sort(svds(matrix, rank, return_singular_vectors=False, rng=1))[::-1]


def movielens(options: argparse.Namespace, rank: int) -> Problem:
    data = datasets.movielens(options.data)
    return solved(scipy.sparse.csr_array((data.values, (data.rows, data.cols)), data.shape), rank)


def problems(
    options: argparse.Namespace,
) -> Iterator[tuple[str, Callable[[int], Problem], list[tuple[int, float]]]]:
    """Each matrix's name, its maker, and the ranks and tolerances of the covering set."""
    loose, tight = TOLERANCES
    for shape, spectrum, runs in [
        ((4000, 2000), "fast", [(10, loose), (50, tight), (200, loose)]),
        ((4000, 2000), "slow", [(10, tight), (50, loose), (200, tight)]),
        ((4000, 2000), "clustered", [(10, loose), (50, tight), (200, loose)]),
        ((100_000, 500), "fast", [(50, loose)]),
        ((100_000, 500), "slow", [(10, loose)]),
        ((100_000, 500), "clustered", []),
        ((500, 100_000), "fast", [(10, tight)]),
        ((500, 100_000), "slow", []),
        ((500, 100_000), "clustered", [(50, tight)]),
    ]:
        yield f"dense {shape[0]:,}×{shape[1]:,}, {spectrum}", partial(dense, shape, spectrum), runs
    yield (
        "sparse 6,040×3,449, 1M entries",
        partial(ratings, (6040, 3449), 10**6),
        [(10, tight), (50, loose), (200, tight)],
    )
    yield (
        "sparse 70,000×10,000, 10M entries",
        partial(ratings, (70_000, 10_000), 10**7),
        [(10, tight), (50, loose)],
    )
    for image, runs in [("camera", [(50, loose)]), ("retina", [(10, loose), (200, tight)])]:
        yield f"image {image}", lambda rank, name=image: solved(datasets.image(name), rank), runs
    if options.data:
        yield "MovieLens 610×9,724", partial(movielens, options), [(10, loose), (50, tight)]


def run_scikit_learn(matrix: Any, rank: int, _: int, **setting: int) -> Any:
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(matrix, rank, random_state=0, **setting)


def run_fbpca(matrix: Any, rank: int, _: int, n_iter: int, n_oversamples: int) -> Any:
    import fbpca

    np.random.seed(0)  # noqa: NPY002 - fbpca draws from the global generator
    return fbpca.pca(matrix, rank, raw=True, n_iter=n_iter, l=rank + n_oversamples)


def run_svds(solver: str, matrix: Any, rank: int, _: int, tol: float) -> Any:
    # PROPACK does not restart, and its default basis of 10·k is too short for small k.
    limit = min(max(10 * rank, 300), *matrix.shape) if solver == "propack" else None
    return svds(matrix, rank, tol=tol, solver=solver, maxiter=limit, rng=0)


def in_float32(run: Callable[..., Any], matrix: Any, *arguments: Any, **setting: Any) -> Any:
    if scipy.sparse.issparse(matrix):  # astype would copy the indices too
        parts = matrix.data.astype(np.float32), matrix.indices, matrix.indptr
        return run(type(matrix)(parts, matrix.shape), *arguments, **setting)
    return run(matrix.astype(np.float32), *arguments, **setting)


R_CALLS = {
    "RSpectra": "fit <- svds(A, k, opts = list(tol = tol))",
    "irlba": "fit <- irlba(A, k, tol = tol)",
}


def run_in_r(package: str, matrix: Any, rank: int, _: int, tol: float) -> Any:
    # A first small call loads the package's code before the clock starts.
    setup = f"set.seed(0); local({{A <- diag(20:1); k <- 2; {R_CALLS[package]}}})"
    if scipy.sparse.issparse(matrix):
        cells = matrix.tocoo()
        inputs = {"i": cells.row + 1, "j": cells.col + 1, "x": cells.data, "shape": cells.shape}
        setup += "; A <- Matrix::sparseMatrix(i, j, x = x, dims = shape)"
    else:
        inputs = {"A": matrix}
    outputs = ["0", "fit$d"]  # the values come second, as from the others
    return run_r(package, R_CALLS[package], outputs, setup=setup, k=rank, tol=tol, **inputs)


def power_settings(problem: Problem, rank: int, tol: float) -> list[dict[str, int]]:
    """The power method's cheapest steps and oversamples for `tol`, then more steps to try.

    Trying every setting on the matrix would take hours, but the method's error depends only on the
    spectrum, so it is simulated on a diagonal matrix. A sparse matrix's unknown tail is taken to
    fall slowly. The search is not charged to the peers.
    """
    matrix, known = problem
    positions = np.arange(len(known), min(matrix.shape)) + 1
    values = np.r_[known, known[-1] * (len(known) / positions) ** 0.2][:2000, None] / known[0]
    rng = np.random.default_rng(0)
    best = np.inf, 20, rank
    for extra in sorted({2, 10, 25, 50, rank // 2, rank}):
        width = min(rank + extra, len(values))
        basis = rng.standard_normal((len(values), width))
        for steps in range(20):
            # Narrow products are limited by memory, and wide ones by their factorisations.
            cost = (steps + 1) * (width + 16) * (1 + width / 200)
            if cost >= best[0]:
                break
            basis = np.linalg.qr(values * basis).Q
            if np.max(1 - np.linalg.svdvals(values * basis)[:rank] / values[:rank, 0]) <= tol:
                best = cost, steps, width - rank
            basis = values * basis
    _, steps, extra = best
    # Where it needs many steps, the method is far behind Lanczos and one try shows as much.
    tries = (steps, steps + 1, steps + 3) if steps < 7 else (steps + 1,)
    return [{"n_iter": n, "n_oversamples": extra} for n in tries]


def is_skipped(name: str, options: argparse.Namespace) -> bool:
    return options.quick and any(part in name for part in SLOW)


def compare(table: Comparison, name: str, problem: Problem, rank: int, tol: float) -> None:
    matrix, exact = problem
    settings = power_settings(problem, rank, tol)
    # SciPy squares its tolerance for ARPACK, and both solvers bound residuals, not values.
    residuals = [{"tol": float(f"{tol**power:.1g}")} for power in (1 / 8, 1 / 4, 1 / 2, 1)]
    peers = []
    for peer, run, tries, module in [
        ("scikit-learn", run_scikit_learn, settings, "sklearn"),
        ("fbpca", run_fbpca, settings, "fbpca"),
        ("PROPACK", partial(run_svds, "propack"), residuals, "scipy"),
        ("ARPACK", partial(run_svds, "arpack"), residuals, "scipy"),
    ]:
        peers += [
            Contender(peer, partial(run, matrix, rank), tries, [module]),
            Contender(f"{peer}, float32", partial(in_float32, run, matrix, rank), tries, [module]),
        ]
    peers += [Contender(peer, partial(run_in_r, peer, matrix, rank), residuals) for peer in R_CALLS]
    table.case(
        name,
        Contender(
            "malocate",
            lambda threads: ma.randomized_svd(matrix, rank, tol, random_state=0, n_threads=threads),
        ),
        [peer for peer in peers if not is_skipped(peer.name, table.options)],
        error=lambda result: np.max(np.abs(np.sort(result[1])[::-1] / exact[:rank] - 1)),
        target=tol,
    )


def time_threads(matrix: Any, rank: int, tol: float) -> tuple[float, ...]:
    """The best time on one thread and on two."""
    call = partial(ma.randomized_svd, matrix, rank, tol, random_state=0)
    turns = [[measure(partial(call, n_threads=n)).seconds for n in (1, 2)] for _ in range(3)]
    return tuple(np.min(turns, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--full", action="store_true", help="every rank and tolerance of each")
    parser.add_argument("--quick", action="store_true", help="leave out the slowest runs")
    options = parse_options(__doc__, parser)
    every_run = list(itertools.product(RANKS, TOLERANCES))
    large = [
        (name, make, every_run if options.full else runs) for name, make, runs in problems(options)
    ]
    small = [
        (f"dense 200×200, {kind}", partial(dense, (200, 200), kind), [(20, t) for t in TOLERANCES])
        for kind in SPECTRA
    ]
    scaling = {}
    for title, group in [("Truncated SVD", large), ("Truncated SVD of small matrices", small)]:
        with Comparison(title, options, error_name="relative error") as table:
            for name, make, runs in group:
                cases = {f"{name}, k = {k}, tol {tol:.0e}": (k, tol) for k, tol in runs}
                cases = {
                    case: run
                    for case, run in cases.items()
                    if table.wants(case) and not is_skipped(case, options)
                }
                if not cases:
                    continue
                problem = make(max(rank for rank, _ in cases.values()))
                for case, (rank, tol) in cases.items():
                    compare(table, case, problem, rank, tol)
                    if not options.cpu_time:
                        scaling[case] = time_threads(problem[0], rank, tol)

    print_header("Truncated SVD on two threads", "case", "one thread", "two threads", "speed-up")
    for case, (one, two) in scaling.items():
        print_row(case, format_seconds(one), format_seconds(two), f"{one / two:.2f}×")


if __name__ == "__main__":
    main()
