"""`complete` as a transformer."""

from typing import Any

import numpy as np

from .._runtime import seed
from .._types import Floats, Indices, Mask, Seed
from ..model.api import complete
from ..model.completion import Completion
from ._imputer import Imputer, Table

#: A table is tall if it has this many rows for each column.
_TALL = 4
#: This few columns seldom have a low rank, and many rows pin down even their weak components.
_FEW_COLUMNS = 16
_NEIGHBOURS = 15
#: Neighbours are sought among at most this many rows, which keeps the time linear.
_REFERENCE_ROWS = 4096
#: A row's own guessed cells do little more than break ties in its distances.
_TRUST_IN_GUESSES = 0.01
_TRIAL_ROWS = 400
_ROWS_PER_SEARCH = 512


class LowRankImputer(Imputer):
    """Fills missing cells by Bayesian low-rank completion, with nothing to tune.

    Columns are standardised, so their units do not matter. Rows of a tall table often lie in
    clusters or along curves: there a second fit describes how a row differs from the mean of its
    nearest neighbours, and hidden cells decide how much of it to use.

    Parameters
    ----------
    random_state : int, generator or None
        The default gives the same result on every call.
    n_threads : int, optional
        By default, every core.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
    completion_ : Completion
        The fit to the standardised table.
    local_weight_ : float
        The share of each estimate that comes from the fit around its row's neighbours.
    """

    def __init__(self, *, random_state: Seed = 0, n_threads: int | None = None) -> None:
        self.random_state = random_state
        self.n_threads = n_threads

    def _fit_table(self, table: Table, missing: Mask) -> Table:
        options: dict[str, Any] = {
            "random_state": seed(self.random_state),
            "n_threads": self.n_threads,
        }
        self._learn_units(table.astype(np.float64), missing)
        scores = self._standardise(table)
        self.local_weight_ = 0.0
        if len(table) < max(_TALL * table.shape[1], 2 * _NEIGHBOURS):
            self.completion_ = complete(scores, **options)
            return self._fold_in(table, missing)

        method = "fast" if table.shape[1] > _FEW_COLUMNS else "auto"
        self.completion_ = complete(scores, method, **options)
        overall = self._regress(self.completion_, scores)
        filled = np.where(missing, overall, scores)
        random = np.random.default_rng(options["random_state"])
        sample = random.permutation(len(table))[:_REFERENCE_ROWS]
        self._reference = filled[sample]
        means = self._neighbourhood_means(scores, filled)
        self._local = complete(scores - means, method, **options)
        self.local_weight_ = self._try_neighbours(scores[sample[:_TRIAL_ROWS]], random)
        return self._blend(overall, means + self._regress(self._local, scores - means))

    def _fold_in(self, table: Table, missing: Mask) -> Table:
        scores = self._standardise(table)
        if self.local_weight_:
            return self._blend(*self._estimates(scores))
        return self.mean_ + self.scale_ * self._regress(self.completion_, scores)

    def _learn_units(self, table: Floats, missing: Mask) -> None:
        counts = np.maximum(len(table) - missing.sum(axis=0), 1)
        peaks = np.abs(table).max(axis=0, where=~missing, initial=np.finfo(float).tiny)
        table = table / peaks  # so that squares stay in range
        means = np.nansum(table, axis=0) / counts
        deviations = np.sqrt(np.nansum((table - means) ** 2, axis=0) / counts)
        self.mean_ = means * peaks
        # A column that is constant up to rounding keeps its value.
        self.scale_ = np.where(deviations > 1e-12, deviations * peaks, 0.0)

    def _standardise(self, table: Table) -> Floats:
        return (table - self.mean_) / np.where(self.scale_ > 0, self.scale_, np.inf)

    def _regress(self, fit: Completion, scores: Floats) -> Floats:
        return fit.fold_in(scores, n_threads=self.n_threads).to_dense()

    def _estimates(self, scores: Floats, own: Indices | None = None) -> tuple[Floats, Floats]:
        """The rows as the whole table predicts them, and as their neighbourhoods do."""
        overall = self._regress(self.completion_, scores)
        filled = np.where(np.isnan(scores), overall, scores)
        means = self._neighbourhood_means(scores, filled, own)
        return overall, means + self._regress(self._local, scores - means)

    def _blend(self, overall: Floats, local: Floats) -> Floats:
        return self.mean_ + self.scale_ * (overall + self.local_weight_ * (local - overall))

    def _neighbourhood_means(
        self, scores: Floats, filled: Floats, own: Indices | None = None
    ) -> Floats:
        """A row is not its own neighbour: copies of it are passed over, as is reference `own`."""
        terms = np.hstack([self._reference**2, -2 * self._reference]).T
        means = np.empty_like(filled)
        for first in range(0, len(filled), _ROWS_PER_SEARCH):
            part = slice(first, first + _ROWS_PER_SEARCH)
            trust = np.where(np.isnan(scores[part]), _TRUST_IN_GUESSES, 1)
            distances = np.hstack([trust, trust * filled[part]]) @ terms
            distances += np.sum(trust * filled[part] ** 2, axis=1, keepdims=True)
            distances[distances < 1e-6] = np.inf
            if own is not None:
                np.put_along_axis(distances, own[part, None], np.inf, axis=1)
            nearest = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
            weights = 1 / np.take_along_axis(distances, nearest, axis=1).clip(max=1e100)
            weights /= weights.sum(axis=1, keepdims=True)
            means[part] = (weights[:, None] @ self._reference[nearest])[:, 0]
        return means

    def _try_neighbours(self, scores: Floats, random: np.random.Generator) -> float:
        """The best `local_weight_` for hidden cells of the first reference rows."""
        hidden = (random.random(scores.shape) < 0.15) & ~np.isnan(scores)
        overall, local = self._estimates(np.where(hidden, np.nan, scores), np.arange(len(scores)))
        errors, changes = (scores - overall)[hidden], (local - overall)[hidden]
        if not changes.any():
            return 0.0
        # The prior is ½, give or take ¼.
        prior = 16 * np.average((errors - changes / 2) ** 2, weights=changes**2)
        return float(np.clip((errors @ changes + prior / 2) / (changes @ changes + prior), 0, 1))
