"""A matrix held as factors."""

from typing import NamedTuple

import numpy as np

from .._native import core
from .._types import Floats, Indices

#: Directions with less than this share of the largest one's energy are rounding.
_ROUNDING = 1e-13


class LowRank(NamedTuple):
    """`offset + left @ right.T`."""

    left: Floats
    right: Floats
    offset: float = 0.0

    @classmethod
    def of_sum(cls, of_rows: Floats, of_cols: Floats) -> LowRank:
        """`of_rows[:, None] + of_cols`."""
        left = np.column_stack([of_rows, np.ones(len(of_rows))])
        return cls(left, np.column_stack([np.ones(len(of_cols)), of_cols]))

    @property
    def factors(self) -> tuple[Floats, Floats]:
        return self.left, self.right

    def at(self, rows: Indices, cols: Indices) -> Floats:
        values = core.predict_cells(self.left, self.right, rows, cols)
        values += self.offset
        return values

    def dense(self) -> Floats:
        table = self.left @ self.right.T
        table += self.offset
        return table

    def scaled(self, factor: float) -> LowRank:
        kept = slice(None if factor else 0)
        return LowRank(factor * self.left[:, kept], self.right[:, kept], factor * self.offset)

    def compressed(self, tolerance: float = 0.0) -> LowRank:
        """Orthogonal, balanced components, strongest first, to within a mean square."""
        left, right = self.left, self.right
        # With right = basis·root, the singular vectors come from two small eigenproblems.
        squares, axes = np.linalg.eigh(right.T @ right / len(right))
        real = squares > _ROUNDING * squares.max(initial=0)
        axes, lengths = axes[:, real], np.sqrt(squares[real])
        root = axes * lengths
        energies, rotation = np.linalg.eigh(root.T @ (left.T @ left / len(left)) @ root)
        least = max(tolerance, _ROUNDING * energies.max(initial=0))
        kept = np.flatnonzero(np.cumsum(energies.clip(0)) > least)[::-1]
        balance, rotation = energies[kept] ** 0.25, rotation[:, kept]
        left, right = left @ (root @ rotation / balance), right @ (axes / lengths @ rotation)
        return LowRank(left, right * balance, self.offset)

    def coordinates(self) -> tuple[Floats, Floats]:
        """For rows and for columns: each line's offset, and then its centred components."""
        row_mean, col_mean = self.left.mean(axis=0), self.right.mean(axis=0)
        centred = LowRank(self.left - row_mean, self.right - col_mean)
        left, right, _ = centred.compressed()
        return (
            np.column_stack([centred.left @ col_mean, left]),
            np.column_stack([self.right @ row_mean + self.offset, right]),
        )

    def symmetrised(self) -> LowRank:
        """The average of a square matrix and its transpose."""
        rank = self.left.shape[1]
        basis, triangle = np.linalg.qr(np.hstack([self.left, self.right]))
        inner = triangle[:, :rank] @ triangle[:, rank:].T
        values, vectors = np.linalg.eigh((inner + inner.T) / 2)
        # Averaging doubles the rank, with components that only record how the factors disagree.
        weakest = np.linalg.svd(inner, compute_uv=False)[:rank].min(initial=np.inf)
        order = np.argsort(-np.abs(values))[: np.count_nonzero(np.abs(values) > weakest / 4)]
        left = basis @ vectors[:, order] * np.sqrt(np.abs(values[order]))
        return LowRank(left, left * np.sign(values[order]), self.offset)
