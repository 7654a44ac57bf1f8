"""What the imputers share: scikit-learn's conventions around filling a table's NaN cells."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _checks
from .._types import Data, Mask
from ..data.observations import as_observations

#: A matrix of float32 or float64.
type Table = NDArray[np.floating[Any]]


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """Validates input, keeps its shape, float type and observed cells, and never writes to it.

    A subclass estimates the cells of a checked table. Only the missing ones are read.
    """

    @abstractmethod
    def _fit_table(self, table: Table, missing: Mask) -> Table:
        """Learns from a table with at least one observed cell, and returns its estimate."""

    @abstractmethod
    def _fold_in(self, table: Table, missing: Mask) -> Table:
        """The estimate of new rows, from what was learnt."""

    def fit(self, X: Data, y: object = None) -> Self:
        """Learns from `X`, in which NaN or masked cells are missing. `y` is ignored."""
        self._fit_table(*self._read(X, fitting=True))
        return self

    def fit_transform(self, X: Data, y: object = None) -> Table:
        """Learns from `X`, and returns a copy with its missing cells filled."""
        table, missing = self._read(X, fitting=True)
        filled = fill_cells(table, missing, self._fit_table(table, missing))
        return self._written(X, table, missing, filled)

    def transform(self, X: Data) -> Table:
        """Fills the missing cells of new rows, each on its own, without refitting."""
        check_is_fitted(self)
        table, missing = self._read(X, fitting=False)
        filled = table.copy()
        if (rows := self._rows_to_fold_in(missing)).any():
            part = table[rows], missing[rows]
            filled[rows] = fill_cells(*part, self._fold_in(*part))
        return self._written(X, table, missing, filled)

    def _written(self, X: Data, table: Table, missing: Mask, filled: Table) -> Table:
        """The result for `X`, which was read as `table`."""
        return filled

    def _rows_to_fold_in(self, missing: Mask) -> Mask:
        return missing.any(axis=1)

    def _read(self, X: Data, *, fitting: bool) -> tuple[Table, Mask]:
        if np.ma.isMaskedArray(X):  # scikit-learn would drop the mask
            X = _checks.real_array("X", X)
        try:
            table = validate_data(
                self,
                X,
                reset=fitting,
                dtype=[np.float64, np.float32],
                ensure_all_finite="allow-nan",
            )
        except TypeError, ValueError:
            if hasattr(X, "columns"):
                as_observations(X, "X", allow_empty=True)  # names the column at fault, if one is
            raise
        return self._checked(table, fitting=fitting)

    def _checked(self, table: Table, *, fitting: bool) -> tuple[Table, Mask]:
        missing = np.isnan(table)
        if fitting and missing.all():
            raise ValueError("X has no observations: every cell is missing")
        return table, missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def fill_cells(table: Table, missing: Mask, values: Table) -> Table:
    """A copy of `table`, in its float type, with `values` in the missing cells."""
    return np.where(missing, values.astype(table.dtype, copy=False), table)
