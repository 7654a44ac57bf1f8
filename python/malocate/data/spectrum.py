"""How alike lines are by their features: a kernel, and its leading eigenvectors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices
from .features import Features, Table

type _Singles = NDArray[np.float32]

#: Up to this many distinct lines the kernel is decomposed exactly, in about a tenth of a second.
_EXACT_LINES = 1024
#: Beyond that, lines are described by their likeness to this many of them (Nyström's method).
_LANDMARKS = 384
#: The most entries in a working array. It leaves fewer landmarks to millions of lines.
_ENTRIES = 2**26
#: The share of the kernel's trace that the weakest directions may take with them.
_NEGLIGIBLE = 1e-3
#: Up to this many features, each also gets an effect of its own.
_HANDFUL = 32


class Spectrum(NamedTuple):
    """`basis @ diag(variances) @ basis.T` is a centred kernel whose diagonal averages 1."""

    #: Of shape (lines, D). The columns are orthonormal, and orthogonal to the constant.
    basis: _Singles
    #: Of shape (D,), descending.
    variances: Floats


def kernel_spectrum(features: Features | None, positions: Floats | None) -> Spectrum | None:
    """None if nothing tells lines apart. Coordinates count, but positions on a line do not."""
    coordinates = positions if positions is not None and positions.ndim == 2 else None
    tables = [
        t for t in (None if features is None else features.values, coordinates) if t is not None
    ]
    if not tables:
        return None
    lines, copies, counts = _distinct_lines(tables)
    if len(lines) == 1:
        return None
    views: list[_View] = []
    if features is not None:
        views.append(_View(features, lines))
    if coordinates is not None:
        views.append(_View(Features(coordinates, tuple(range(coordinates.shape[1])), {}), lines))
    views = [view for view in views if view.n_features]
    if not views:
        return None

    def kernel(these: Indices, those: Indices) -> _Singles:
        return np.sum([view.kernel(these, those) for view in views], axis=0)

    everyone, weights = np.arange(len(lines)), np.sqrt(counts).astype(np.float32)[:, None]
    shares = (counts / len(copies)).astype(np.float32)
    if len(lines) <= _EXACT_LINES:
        gram = kernel(everyone, everyone)
        gram -= shares @ gram
        gram -= (gram @ shares)[:, None]
        variances, vectors = _leading(weights * gram * weights.T, _NEGLIGIBLE)
        basis = vectors / weights
    else:
        n_landmarks = np.clip(_ENTRIES // len(copies), 2 * _HANDFUL, _LANDMARKS)
        landmarks = np.random.default_rng(0).choice(
            len(lines), n_landmarks, False, counts / len(copies)
        )
        strengths, vectors = _leading(kernel(landmarks, landmarks), _NEGLIGIBLE**1.5)
        roots = kernel(everyone, landmarks) @ (vectors / np.sqrt(strengths))
        roots -= shares @ roots
        weighted = weights * roots
        variances, vectors = _leading(weighted.T @ weighted, _NEGLIGIBLE)
        basis = roots @ (vectors / np.sqrt(variances))
    if not len(variances):
        return None
    return Spectrum(
        basis[copies], variances.astype(float) * (len(copies) / variances.sum(dtype=float))
    )


class _View:
    def __init__(self, features: Features, lines: Indices) -> None:
        values = features.values.astype(np.promote_types(features.values.dtype, np.float32))
        parts, owners = [], []
        gaps = np.isnan(values)
        for number in features.levels:
            codes = values[:, number]
            found, counts = np.unique(codes[~gaps[:, number]], return_counts=True)
            keep = np.argsort(-counts, kind="stable")[: min((counts > 1).sum(), 512)]
            part = (codes[:, None] == found[keep]).astype(np.float32)
            part[gaps[:, number]] = np.nan
            parts.append(part)
            owners += [number] * len(keep)
        numeric = [n for n in range(values.shape[1]) if n not in features.levels]
        table = np.hstack([values[:, numeric], *parts])
        owner = np.array(numeric + owners, int)
        seen = ~np.isnan(table)
        n = seen.sum(0).clip(1)
        table = np.where(seen, table, 0)
        table = np.where(seen, table - (table.sum(0) / n).astype(table.dtype), 0)
        variances = np.bincount(owner, (table**2).sum(0) / n, values.shape[1])
        live = variances[owner] > 1e-20
        self.points = (table[lines][:, live] / np.sqrt(variances[owner[live]])).astype(np.float32)
        self.n_features = len(set(owner[live]))

    def kernel(self, these: Indices, those: Indices) -> _Singles:
        a, b = self.points[these], self.points[those]
        distances = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
        return np.exp(-distances / (2 * self.n_features))


def _distinct_lines(tables: list[Table]) -> tuple[Indices, Indices, Indices]:
    """One line of each kind, the kind of every line, and how many there are of each."""
    raw = np.hstack([np.ascontiguousarray(table).view(np.uint8) for table in tables])
    keys = raw.view(f"V{raw.shape[1]}")[:, 0]
    _, lines, copies, counts = np.unique(keys, True, True, True)
    return lines, copies, counts


def _leading(matrix: _Singles, negligible: float) -> tuple[_Singles, _Singles]:
    """Eigenvalues, descending, and their vectors, less a `negligible` share of the trace."""
    from scipy.linalg import eigh

    values, vectors = eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    values = values.clip(0)
    kept = np.cumsum(values) > negligible * values.sum()
    return values[kept][::-1], np.ascontiguousarray(vectors[:, kept][:, ::-1])
