"""Completion as a transformer, for tables of numbers and categories."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .. import _checks
from .._runtime import seed
from .._types import Data, Floats, Mask, Seed
from ..kernels.normal import Normal
from ..model.api import complete
from ..model.completion import Completion
from . import _mixed
from ._imputer import Imputer, Table
from ._limits import column_limits
from ._neighbours import NEIGHBOURS, best_weight, neighbourhood_means
from ._scores import Coding

#: A table is tall if it has this many rows for each column.
_TALL = 4
#: A whole covariance is learnt if each pair of columns is seen together in this many rows for
#: each column. Its cost grows with the cube of a row's gaps, which limits the columns.
_PAIRED_ROWS, _MOST_COLUMNS = 2, 400
#: Neighbours are sought among at most this many rows, which keeps the time linear.
_REFERENCE_ROWS = 4096
#: The neighbours are tried on this share of the cells of this many rows.
_TRIAL_SHARE, _TRIAL_ROWS = 0.15, 400


class LowRankImputer(Imputer):
    """Fills the missing cells of a table of numbers, text and categories, with nothing to tune.

    Columns are standardised, so their units do not matter. A gap in a column of text or categories
    gets the likeliest category. With such columns the result is an array of objects or, after
    `set_output`, a frame in which they keep their types.

    Parameters
    ----------
    min_value, max_value : number, sequence or mapping, optional
        Limits of the filled values: for all columns, for each, or by name. By default a column
        keeps to its evident range, such as a rating scale or the numbers from 0 up.
    add_indicator : bool
        Appends a column of 0 and 1 for each column that had gaps in `fit`, with 1 at its gaps.
    random_state : int, generator or None
        The default gives the same result on every call.
    n_threads : int, optional
        By default, every core.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
    categories_ : dict
        By column number, the categories seen in `fit`.
    completion_ : Completion or None
        The fit to the standardised table, or None if it had rows enough for a whole covariance.
    local_weight_ : float
        The share of each estimate that comes from the fit around its row's neighbours.
    """

    def __init__(
        self,
        *,
        min_value: Any = None,
        max_value: Any = None,
        add_indicator: bool = False,
        random_state: Seed = 0,
        n_threads: int | None = None,
    ) -> None:
        self.min_value = min_value
        self.max_value = max_value
        self.add_indicator = add_indicator
        self.random_state = random_state
        self.n_threads = n_threads

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the input's columns, and then those of the indicators."""
        check_is_fitted(self)
        names = super().get_feature_names_out(input_features)
        return np.concatenate([names, "missingindicator_" + names[self._indicated]])

    def _read(self, X: Data, *, fitting: bool) -> tuple[Table, Mask]:
        known = None if fitting else self.categories_
        if not (known or _mixed.may_hold_categories(X)):
            self.categories_: _mixed.Categories = {}
            return super()._read(X, fitting=fitting)
        codes, self.categories_ = _mixed.to_codes(X, known)
        validate_data(self, X, reset=fitting, skip_check_array=True)
        return self._checked(check_array(codes, ensure_all_finite="allow-nan"), fitting=fitting)

    def _written(self, X: Data, table: Table, missing: Mask, filled: Table) -> Any:
        if self.add_indicator:
            filled = np.hstack([filled, missing[:, self._indicated]])
        if not self.categories_:
            return filled
        cells = _mixed.from_codes(X, filled, table, self.categories_)
        # Left to scikit-learn, every column of a frame would hold objects.
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (output := output or get_config()["transform_output"]) != "default":
            names = list(self.get_feature_names_out())
            return _mixed.as_frame(cells, names, output, X, self.categories_)
        has_text = any(isinstance(x, str) for xs in self.categories_.values() for x in xs)
        return cells if has_text else cells.astype(float)

    def _fit_table(self, table: Table, missing: Mask) -> Table:
        wants_indicator = _checks.choice("add_indicator", self.add_indicator, (False, True))
        self._indicated = np.flatnonzero(missing.any(axis=0) & wants_indicator)
        random_seed = seed(self.random_state)
        values = table.astype(np.float64)
        names = list(getattr(self, "feature_names_in_", range(table.shape[1])))
        self._limits = column_limits(values, names, self.min_value, self.max_value)
        self._limits[:, list(self.categories_)] = [[-np.inf], [np.inf]]
        self._coding = Coding.of(values, self.categories_)
        self.mean_, self.scale_ = self._coding.means, self._coding.scales

        scores = self._coding.scores(values)
        is_tall = len(table) >= max(_TALL * table.shape[1], 2 * NEIGHBOURS)
        is_large = scores.shape[1] > _MOST_COLUMNS
        is_paired = is_tall and not is_large and _is_paired(missing)

        def fitted(scores: Floats, method: str) -> Normal | Completion:
            if is_paired:
                return Normal.fit(scores, self._coding.least_noise, self.n_threads)
            return complete(scores, method, random_state=random_seed, n_threads=self.n_threads)

        self._overall = fitted(scores, "fast" if is_tall and is_large else "auto")
        self.completion_ = self._overall if isinstance(self._overall, Completion) else None
        self.local_weight_ = 0.0
        overall = self._regress(self._overall, scores)
        if not is_tall:
            return self._in_units(overall)

        random = np.random.default_rng(random_seed)
        sample = random.permutation(len(table))[:_REFERENCE_ROWS]
        self._reference = overall[sample]
        means = neighbourhood_means(self._reference, scores, overall)
        self._local = fitted(scores - means, "fast")
        self.local_weight_ = self._try_neighbours(scores[sample[:_TRIAL_ROWS]], random)
        return self._blend(overall, means + self._regress(self._local, scores - means))

    def _fold_in(self, table: Table, missing: Mask) -> Table:
        scores = self._coding.scores(table.astype(np.float64))
        if self.local_weight_:
            return self._blend(*self._estimates(scores))
        return self._in_units(self._regress(self._overall, scores))

    def _regress(self, fit: Normal | Completion, scores: Floats) -> Floats:
        """The rows with their gaps filled, each from the rest of its row."""
        if isinstance(fit, Normal):
            return fit.expect(scores, self.n_threads)
        estimates = fit.fold_in(scores, n_threads=self.n_threads).to_dense()
        return np.where(np.isnan(scores), estimates, scores)

    def _estimates(self, scores: Floats, *, are_reference: bool = False) -> tuple[Floats, Floats]:
        """The rows as the whole table predicts them, and as their neighbourhoods do."""
        overall = self._regress(self._overall, scores)
        means = neighbourhood_means(self._reference, scores, overall, are_reference=are_reference)
        return overall, means + self._regress(self._local, scores - means)

    def _try_neighbours(self, scores: Floats, random: np.random.Generator) -> float:
        """The best `local_weight_` for hidden cells of the first reference rows."""
        chances = random.random((len(scores), self.n_features_in_))[:, self._coding.sources]
        hidden = (chances < _TRIAL_SHARE) & ~np.isnan(scores)
        overall, local = self._estimates(np.where(hidden, np.nan, scores), are_reference=True)
        return best_weight((scores - overall)[hidden], (local - overall)[hidden])

    def _blend(self, overall: Floats, local: Floats) -> Floats:
        return self._in_units(overall + self.local_weight_ * (local - overall))

    def _in_units(self, scores: Floats) -> Floats:
        return self._coding.values(scores).clip(*self._limits)


def _is_paired(missing: Mask) -> bool:
    seen = (~missing[:, ~missing.all(axis=0)]).astype(np.float32)
    return bool((seen.T @ seen).min() >= _PAIRED_ROWS * len(seen.T))
