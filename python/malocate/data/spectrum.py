"""The leading eigenvectors of the kernel that says how alike an axis's lines are."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices
from .features import Features, Table
from .likeness import Singles, coordinate_term, feature_terms

#: Up to this many distinct lines the kernel is decomposed exactly, in about a tenth of a second.
_EXACT_LINES = 1024
#: Beyond that, lines are described by their likeness to a sample of them (Nyström's method).
#: The sample is as large as these limits and `_ENTRIES` allow.
_LANDMARKS = 64, 384
#: The most entries wanted in a working array, or in the basis.
_ENTRIES = 2**25
#: The share of the kernel's trace that the weakest directions may take with them.
_NEGLIGIBLE = 1e-3
#: A share of the trace, or a spread of the kernel, that float32 cannot tell from none.
_ROUNDING = 1e-5


class Spectrum(NamedTuple):
    """`basis @ diag(variances) @ basis.T` is a centred kernel whose diagonal averages 1."""

    #: Of shape (lines, D). The columns are orthonormal, and orthogonal to the constant.
    basis: Singles
    #: Of shape (D,), descending.
    variances: Floats


def kernel_spectrum(features: Features | None, positions: Floats | None) -> Spectrum | None:
    """None if nothing tells lines apart. Coordinates count, but positions on a line do not."""
    coordinates = positions if positions is not None and positions.ndim == 2 else None
    tables = [] if features is None else [features.values]
    if coordinates is not None:
        tables.append(coordinates)
    if not tables:
        return None
    lines, copies, counts = _distinct_lines(tables)
    shares = counts / len(copies)
    n_landmarks = int(np.clip(_ENTRIES // len(copies), *_LANDMARKS))
    if is_exact := len(lines) <= _EXACT_LINES:
        landmarks, weights = np.arange(len(lines)), shares
    else:
        landmarks = np.random.default_rng(0).choice(len(lines), n_landmarks, False, shares)
        weights = np.full(n_landmarks, 1 / n_landmarks)

    terms = [] if features is None else feature_terms(features.take(lines), counts, landmarks)
    if coordinates is not None:
        terms.append(coordinate_term(coordinates[lines], landmarks))
    if (kernel := _in_equal_parts(terms, landmarks, weights.astype(np.float32))) is None:
        return None
    variances, basis = _exact(kernel, counts) if is_exact else _nystrom(kernel, landmarks, counts)
    kept = slice(max(_ENTRIES // len(copies), _LANDMARKS[0]))
    strengths = variances[kept].astype(np.float64)
    strengths *= len(copies) / strengths.sum()
    return Spectrum(basis[:, kept].astype(np.float32)[copies], strengths)


def _distinct_lines(tables: list[Table]) -> tuple[Indices, Indices, Indices]:
    """One line of each kind, the kind of every line, and how many there are of each."""
    raw = np.hstack([np.ascontiguousarray(table).view(np.uint8) for table in tables])
    keys = raw.view(f"V{raw.shape[1]}")[:, 0]
    _, lines, copies, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    return lines, copies, counts


def _in_equal_parts(terms: list[Singles], landmarks: Indices, weights: Singles) -> Singles | None:
    """The sum of the terms that vary, each scaled to the same variance between lines."""
    total = None
    for term in terms:
        among = term[landmarks]
        if (spread := weights @ (among.diagonal() - among @ weights)) > _ROUNDING:
            total = term / spread if total is None else total + term / spread
    return total


def _exact(kernel: Singles, counts: Indices) -> tuple[Singles, Singles]:
    shares, roots = (x.astype(np.float32) for x in (counts / counts.sum(), counts[:, None] ** 0.5))
    kernel -= shares @ kernel
    kernel -= (kernel @ shares)[:, None]
    variances, vectors = _leading(roots * kernel * roots.T, _NEGLIGIBLE)
    basis = vectors / roots
    return variances, basis - shares @ basis


def _nystrom(kernel: Singles, landmarks: Indices, counts: Indices) -> tuple[Floats, Floats]:
    strengths, vectors = _leading(kernel[landmarks], _ROUNDING)
    factor = (kernel @ (vectors / np.sqrt(strengths))).astype(float)
    factor -= counts @ factor / counts.sum()
    weighted = np.sqrt(counts)[:, None] * factor
    variances, vectors = _leading(weighted.T @ weighted, _NEGLIGIBLE)
    return variances, factor @ (vectors / np.sqrt(variances))


def _leading(matrix: NDArray[Any], negligible: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Eigenvalues, descending, and their vectors, less a `negligible` share of the trace."""
    from scipy.linalg import eigh

    values, vectors = eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    values = values.clip(0)
    kept = np.cumsum(values) > negligible * values.sum()
    return values[kept][::-1], np.ascontiguousarray(vectors[:, kept][:, ::-1])
