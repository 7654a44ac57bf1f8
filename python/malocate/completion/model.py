"""A completed matrix, held as factors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._types import Floats, Labels, Shape, ValueRange


@dataclass(frozen=True, eq=False)
class Completion:
    """The matrix `offset + left @ right.T`, clipped to `value_range`."""

    left: Floats
    right: Floats
    offset: float = 0.0
    value_range: ValueRange | None = None
    row_labels: Labels | None = None
    col_labels: Labels | None = None
    converged: bool = True
    objective: float | None = None
    gap: float | None = None

    @property
    def shape(self) -> Shape:
        return len(self.left), len(self.right)

    @property
    def rank(self) -> int:
        return self.left.shape[1]

    def predict(self, rows: ArrayLike, cols: ArrayLike) -> Floats:
        rows = _checks.indices("rows", rows, self.shape[0])
        cols = _checks.indices("cols", cols, self.shape[1])
        return self._finish(np.einsum("...k,...k->...", self.left[rows], self.right[cols]))

    def to_dense(self) -> Floats:
        _checks.dense_size("to_dense", self.shape)
        return self._finish(self.left @ self.right.T)

    def _finish(self, products: Floats) -> Floats:
        values = products + self.offset
        return values if self.value_range is None else np.clip(values, *self.value_range)
