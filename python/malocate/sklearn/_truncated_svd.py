"""scikit-learn's TruncatedSVD on malocate's randomized SVD."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import decomposition
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import validate_data

from .. import _checks
from .._types import Data
from ..data.observations import is_sparse
from ..kernels.svd import randomized_svd

_BLOCK = 256


class TruncatedSVD(decomposition.TruncatedSVD):  # type: ignore[misc]
    """Reduces dimension by a truncated SVD, without centring: a drop-in for scikit-learn's class.

    It has that class's parameters, attributes, methods and signs.

    Parameters
    ----------
    n_components : int
        The dimension of the output.
    algorithm : {"randomized", "arpack"}
        Both run `malocate.randomized_svd`. "randomized" finds singular values to a relative error
        of 1e-3, and "arpack" to full precision.
    n_iter, n_oversamples : int
        "randomized" is also at least as accurate as scikit-learn is with these.
    power_iteration_normalizer : str
        Accepted for compatibility, and without effect.
    random_state : int, RandomState or None
        The same seed gives the same components on any number of threads.
    tol : float
        If positive, the relative error allowed in the singular values, for either algorithm.
    n_threads : int, optional
        By default, every core.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The right singular vectors, each with its largest entry positive.
    singular_values_ : ndarray of shape (n_components,)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
        The variance of each column of the output, and its share of the input's.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        tol: float = 0.0,
        n_threads: int | None = None,
    ) -> None:
        super().__init__(
            n_components,
            algorithm=algorithm,
            n_iter=n_iter,
            n_oversamples=n_oversamples,
            power_iteration_normalizer=power_iteration_normalizer,
            random_state=random_state,
            tol=tol,
        )
        self.n_threads = n_threads

    def fit_transform(self, X: Data, y: object = None) -> NDArray[Any]:
        """Finds the components of `X`, and returns `X @ components_.T`. `y` is ignored."""
        self._validate_params()
        if is_sparse(X):
            _checks.factorable("X", X.shape)
        X = validate_data(
            self,
            X,
            accept_sparse=["csr", "csc"],
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_features=2,
        )
        if self.n_components > X.shape[1]:
            raise ValueError(
                f"n_components({self.n_components}) must be <= n_features({X.shape[1]})."
            )
        total_variance = _column_variances(X).sum()
        left, self.singular_values_, right = randomized_svd(
            X,
            self.n_components,
            flip_sign=False,
            random_state=check_random_state(self.random_state),
            n_threads=self.n_threads,
            **self._accuracy(),
        )
        signs = np.where(right.max(axis=1) >= -right.min(axis=1), 1, -1).astype(X.dtype)
        self.components_ = np.multiply(right, signs[:, None], out=right)
        if X.shape[0] >= X.shape[1]:
            # randomized_svd gets a tall matrix's left vectors from this very product.
            reduced = np.multiply(left, signs * self.singular_values_, out=left)
        else:
            reduced = X @ right.T
        variances = _column_variances(reduced)
        self.explained_variance_ratio_ = (variances / (total_variance or 1)).astype(X.dtype)
        with np.errstate(over="ignore"):
            self.explained_variance_ = variances.astype(X.dtype)
        return reduced

    def _accuracy(self) -> dict[str, Any]:
        if self.algorithm == "arpack":
            return {"tol": self.tol}
        return {"tol": self.tol or 1e-3, "n_iter": self.n_iter, "n_oversamples": self.n_oversamples}


def _column_variances(X: Any) -> NDArray[np.float64]:
    """Also refuses values that are not finite, which saves a separate pass over dense input."""
    if is_sparse(X):
        assert_all_finite(X, input_name="X")
        return mean_variance_axis(X.astype(np.float64, copy=False), axis=0)[1]
    precision = np.finfo(X.dtype)
    with np.errstate(all="ignore"):
        means, squares = _column_means("bij->bj", X), _column_means("bij,bij->bj", X, X)
        variances = squares - means**2
        # E[x²] − E[x]² needs no centred copy, but loses the digits that the two terms share.
        least = 30 * precision.eps**0.5 * squares + precision.tiny
    if (doubtful := ~(variances > least)).any():
        columns = X[:, doubtful]
        assert_all_finite(columns, input_name="X")
        variances[doubtful] = columns.var(axis=0, dtype=np.float64)
    return variances


def _column_means(subscripts: str, *tables: NDArray[Any]) -> NDArray[np.float64]:
    """Sums blocks of rows in their own precision, which is quick, and then the blocks in double."""
    n_rows, n_cols = tables[0].shape
    whole = n_rows - n_rows % _BLOCK
    blocks = np.einsum(subscripts, *(table[:whole].reshape(-1, _BLOCK, n_cols) for table in tables))
    rest = np.einsum(subscripts, *(table[None, whole:] for table in tables))
    return (blocks.sum(axis=0, dtype=np.float64) + rest[0]) / n_rows
