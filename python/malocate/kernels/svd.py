"""The leading singular values and vectors of a matrix or a linear operator."""

import math
import sys
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _checks, _runtime
from .._native import core
from .._types import Progress, Seed, Shape
from ..data.observations import is_sparse

type _Reals = NDArray[np.floating[Any]]

#: Block products after which the iteration gives up. Hard spectra take a few hundred.
_MAX_STEPS = 5000


def randomized_svd(
    M: Any,
    n_components: int,
    tol: float = 1e-3,
    *,
    n_oversamples: int | None = None,
    n_iter: int | Literal["auto"] = "auto",
    power_iteration_normalizer: Literal["auto", "QR", "LU", "none"] = "auto",
    transpose: bool | Literal["auto"] = "auto",
    flip_sign: bool = True,
    random_state: Seed = None,
    svd_lapack_driver: Literal["gesdd", "gesvd"] = "gesdd",
    n_threads: int | None = None,
    progress: Progress = None,
) -> tuple[_Reals, _Reals, _Reals]:
    """The truncated SVD `M ≈ U @ diag(s) @ Vt`, to a stated accuracy.

    It accepts every call that `sklearn.utils.extmath.randomized_svd` does.

    Parameters
    ----------
    M : array-like, SciPy sparse matrix or LinearOperator of shape (m, n)
        Real and finite. Contiguous float32 or float64 arrays, and CSR or CSC matrices of those
        types, are read in place. An operator needs its transpose too (`rmatvec` or `rmatmat`).
    n_components : int
        How many singular values to find. At most `min(m, n)` are returned.
    tol : float
        The iteration stops once it estimates `|ŝ − s| ≤ tol·s + rounding·s₁` for each value, where
        `rounding` is a small multiple of the output's machine epsilon. Zero asks for full accuracy.
    n_oversamples, n_iter : int, optional
        If either is given, the tolerance is tightened to beat what scikit-learn would achieve.
    power_iteration_normalizer, transpose, svd_lapack_driver
        Checked, for compatibility with scikit-learn, and without effect.
    flip_sign : bool
        Make the entry of largest magnitude positive in each column of `U`.
    random_state : int, Generator or RandomState, optional
        The same seed gives the same result on any number of threads.
    n_threads : int, optional
        By default, every core.
    progress : bool or callable, optional
        True draws a bar; a callable receives the share done.

    Returns
    -------
    U : ndarray of shape (m, k)
    s : ndarray of shape (k,)
        Descending.
    Vt : ndarray of shape (k, n)
        All three are float32 if `M` is, and float64 otherwise.

    Warns
    -----
    ConvergenceWarning
        If the iteration limit comes before `tol`.
    """
    n_components = _checks.integer("n_components", n_components, 1)
    tol = min(_checks.positive("tol", tol, or_zero=True), 1.0)
    normalizers = "auto", "QR", "LU", "none"
    _checks.choice("power_iteration_normalizer", power_iteration_normalizer, normalizers)
    _checks.choice("transpose", transpose, ("auto", True, False))
    _checks.choice("flip_sign", flip_sign, (True, False))
    _checks.choice("svd_lapack_driver", svd_lapack_driver, ("gesdd", "gesvd"))
    threads = _runtime.thread_count(n_threads)

    matrix = M if is_sparse(M) or _is_operator(M) else _checks.real_array("M", M)
    shape = _matrix_shape(matrix.shape)
    count = min(n_components, *shape)
    _checks.dense_size("n_components", (max(shape), count))
    _checks.dense_size("M", (min(shape), count + 100))  # the Krylov basis
    match = _power_method(n_iter, n_oversamples, n_components, shape)
    options = count, tol, _runtime.seed(random_state), match, bool(flip_sign), _MAX_STEPS
    if _is_operator(matrix):
        values, solve = _operator_solver(matrix)
    else:
        values, solve = _sparse_solver(matrix, tol) if is_sparse(matrix) else _dense_solver(matrix)

    with _runtime.reporter(progress, "randomized_svd") as report:
        U, s, V, converged, in_range = solve(values, options, threads, report)
        # The core works with squares. Checking only when they fail saves a pass over the matrix.
        if not in_range and (exponent := _binary_exponent(values)) is not None:
            U, s, V, converged, _ = solve(np.ldexp(values, -exponent), options, threads, report)
            s = _scaled_back(s, exponent)
    if not converged:
        message = f"randomized_svd reached its iteration limit before tol={tol:g}"
        warnings.warn(message, _runtime.ConvergenceWarning, stacklevel=2)
    return U, s, V.T


def _matrix_shape(shape: tuple[int, ...]) -> Shape:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"M must be a matrix with at least one entry, but has shape {shape}")
    return _checks.factorable("M", (shape[0], shape[1]))


def _power_method(
    n_iter: int | str, n_oversamples: int | None, n_components: int, shape: Shape
) -> tuple[int, int] | None:
    """The steps and oversamples that scikit-learn would use, if the caller chose either."""
    if n_iter == "auto":
        if n_oversamples is None:
            return None
        n_iter = 7 if n_components < 0.1 * min(shape) else 4
    oversamples = 10 if n_oversamples is None else _checks.integer("n_oversamples", n_oversamples)
    return min(_checks.integer("n_iter", n_iter), 2**62), min(oversamples, *shape)


def _working_type(values: NDArray[Any]) -> type[np.floating[Any]]:
    return np.float32 if values.dtype.type is np.float32 else np.float64


def _dense_solver(matrix: NDArray[Any]) -> tuple[_Reals, Callable[..., Any]]:
    dtype = _working_type(matrix)
    if matrix.dtype != dtype or not matrix.flags.aligned or matrix.itemsize not in matrix.strides:
        _checks.dense_size("M", (matrix.shape[0], matrix.shape[1]))
        matrix = np.array(matrix, dtype)
    return matrix, core.dense_svd


def _sparse_solver(matrix: Any, tol: float) -> tuple[_Reals, Callable[..., Any]]:
    if matrix.format not in ("csr", "csc"):
        matrix = _compress(matrix)
    data = _checks.real_array("M", matrix.data)
    narrow = matrix.indices.dtype == matrix.indptr.dtype == np.int32
    indices, starts = (
        np.require(array, np.int32 if narrow else np.int64, ["C", "A"])
        for array in (matrix.indices, matrix.indptr)
    )
    structure = indices, starts, matrix.shape, matrix.format == "csr"

    def solve(values: _Reals, *options: Any) -> Any:
        if values.dtype == np.float64 or _float32_sums_suffice(matrix, starts, tol):
            return core.sparse_svd(values, *structure, *options)
        U, s, V, converged, in_range = core.sparse_svd(values.astype(float), *structure, *options)
        in_range &= s[0] <= np.finfo(np.float32).max  # or else the caller rescales, and reports it
        U, s, V = (part.astype(np.float32) for part in (U, s * in_range, V))
        return U, s, V, converged, in_range

    return np.require(data, _working_type(data), ["C", "A"]), solve


def _is_operator(M: object) -> bool:
    linalg = sys.modules.get("scipy.sparse.linalg")  # which whoever holds an operator has imported
    return linalg is not None and isinstance(M, linalg.LinearOperator)


def _float32_sums_suffice(matrix: Any, starts: NDArray[Any], tol: float) -> bool:
    """Sparse entries are often all equal, and a sum of n equal terms drifts by up to n·ε/4."""
    terms = min(matrix.shape)
    if len(starts) - 1 > terms:  # the sums that give the singular values run along stored lines
        terms = np.diff(starts).max()
    return bool((terms / 4 - 32) * np.finfo(np.float32).eps <= tol / 2)


def _compress(matrix: Any) -> Any:
    """Another format as CSR. SciPy's conversion trusts the indices; building a COO checks them."""
    entries = matrix.tocoo()
    return type(entries)((entries.data, (entries.row, entries.col)), shape=entries.shape).tocsr()


def _operator_solver(operator: Any) -> tuple[_Reals, Callable[..., Any]]:
    """An operator has no values to look at, so its image of random vectors stands for them."""
    dtype = np.float32 if operator.dtype == np.float32 else np.float64
    rng = np.random.default_rng(0)
    left, right = (rng.standard_normal((side, 2), dtype) for side in operator.shape)
    image = _product(operator, right.copy(), False)
    exponent = _binary_exponent(image) or 0

    def multiply(block: _Reals, transposed: bool) -> _Reals:
        return np.ldexp(_product(operator, block, transposed), -exponent, order="C")

    image, coimage = np.ldexp(image, -exponent), multiply(left.copy(), True)
    # Rounding stays far below this share of the products' size, and a wrong transpose far above.
    if np.linalg.norm(left.T @ image - coimage.T @ right) > 1e-2 * np.linalg.norm(image):
        raise ValueError("M's rmatvec or rmatmat does not multiply by the transpose of M")

    def solve(values: _Reals, *options: Any) -> Any:
        U, s, *rest = core.operator_svd(values, multiply, operator.shape, *options)
        return U, _scaled_back(s, exponent), *rest

    return image, solve


def _product(operator: Any, block: _Reals, transposed: bool) -> _Reals:
    try:
        image = operator.rmatmat(block) if transposed else operator.matmat(block)
    except (NotImplementedError, TypeError) as error:  # SciPy raises either for a missing method
        if transposed:
            error.add_note("randomized_svd needs the transpose of M too: define its rmatvec")
        raise
    image = _checks.real_array("M", image).astype(block.dtype, copy=False)
    if image.shape != (shape := (operator.shape[transposed], block.shape[1])):
        raise ValueError(f"M returned a product of shape {image.shape}, not {shape}")
    if not np.isfinite(image).all():
        raise ValueError("M returned a product that holds NaN or an infinite value")
    return image


def _scaled_back(s: _Reals, exponent: int) -> _Reals:
    if math.frexp(s[0])[1] + exponent > np.finfo(s.dtype).maxexp:
        raise ValueError(f"M has a singular value too large for {s.dtype}")
    return np.ldexp(s, exponent)


def _binary_exponent(values: _Reals) -> int | None:
    """That of the largest magnitude, or None if all are zero."""
    low, high = values.min(initial=0), values.max(initial=0)
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError(f"M holds {'NaN' if np.isnan(high) else 'an infinite value'}")
    return math.frexp(max(-low, high))[1] if low < high else None
