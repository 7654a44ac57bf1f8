"""One of the matrices that share the budget."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks
from .._types import Indices, Labels, Mask, Shape, ValueRange
from .axis import Axis
from .cells import CellSpace
from .labels import distinct
from .observations import Observations

KINDS = ("auto", "real", "positive", "count", "binary", "ordinal")


@dataclass(frozen=True, eq=False, init=False)
class Market:
    """A matrix to be learnt, and the terms on which it is measured.

    Parameters
    ----------
    name
        What the sampler and the result call it.
    shape
        Rows and columns, each a size or an `Axis`. `shape` keeps the sizes, and `axes` the axes.
    value_range
        The limits of every possible answer. Predictions stay inside it, an answer outside it is
        an error, and `guaranteed` bounds need it.
    weight
        Multiplies this market's error in the loss.
    cost
        Of one cell asked, answered or not, in the budget's unit.
    row_labels, col_labels
        Distinct names for files and frames.
    repeatable
        False if asking again gives the same answer. No cell is then bought twice, and the truth
        is the table of answers itself.
    noise_variance
        The noise variance averaged over cells, if known.
    symmetric
        True if (i, j) and (j, i) are one cell. It is then asked for with i ≤ j.
    measurable
        A boolean mask of the cells that exist. Draws and errors cover only these.
    kind
        Of the values, as in `complete`.
    row_limit, col_limit
        The most cells that may be asked in a row or a column: one number, or one for each.
        Supplied data counts against neither. A symmetric market's cell counts for both its ends.
    one_visit
        True if all that is asked of a row must go out in one request.
    required
        A boolean mask of the cells that must be asked.
    askable
        False if the market is never asked, and only lends its supplied data to others.
    """

    name: str
    shape: Shape
    value_range: ValueRange | None
    weight: float
    cost: float
    row_labels: Labels | None = field(repr=False)
    col_labels: Labels | None = field(repr=False)
    repeatable: bool
    noise_variance: float | None
    symmetric: bool
    measurable: Mask | None = field(repr=False)
    kind: str
    row_limit: int | Indices | None = field(repr=False)
    col_limit: int | Indices | None = field(repr=False)
    one_visit: bool = field(repr=False)
    required: Mask | None = field(repr=False)
    askable: bool = field(repr=False)
    axes: tuple[Axis, Axis] = field(repr=False)

    def __init__(
        self,
        name: str,
        shape: tuple[int | Axis, int | Axis],
        value_range: ValueRange | None = None,
        weight: float = 1.0,
        cost: float = 1.0,
        row_labels: Iterable[Any] | None = None,
        col_labels: Iterable[Any] | None = None,
        repeatable: bool = True,
        noise_variance: float | None = None,
        symmetric: bool = False,
        measurable: ArrayLike | None = None,
        *,
        kind: str = "auto",
        row_limit: ArrayLike | None = None,
        col_limit: ArrayLike | None = None,
        one_visit: bool = False,
        required: ArrayLike | None = None,
        askable: bool = True,
        axes: tuple[Axis, Axis] | None = None,  # so that dataclasses.replace keeps them
    ) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"a market's name must be a non-empty string, not {name!r}")
        try:
            rows, cols = _axes(shape, (row_labels, col_labels), axes)
            sizes = rows.size, cols.size
            flags = {
                "repeatable": repeatable,
                "symmetric": symmetric,
                "one_visit": one_visit,
                "askable": askable,
            }
            self.__dict__.update(
                {flag: bool(_checks.choice(flag, x, (True, False))) for flag, x in flags.items()}
            )
            if symmetric and rows.size != cols.size:
                raise ValueError(f"symmetric needs a square shape, not {sizes}")
            if noise_variance is not None:
                noise_variance = _checks.positive("noise_variance", noise_variance, or_zero=True)
            self.__dict__.update(
                name=name,
                shape=sizes,
                axes=(rows, cols),
                row_labels=rows.labels,
                col_labels=cols.labels,
                value_range=_checks.value_range(value_range),
                weight=_checks.positive("weight", weight),
                cost=_checks.positive("cost", cost),
                noise_variance=noise_variance,
                kind=_checks.choice("kind", kind, KINDS),
                measurable=_mask("measurable", measurable, sizes, symmetric),
                required=_mask("required", required, sizes, symmetric),
                row_limit=_limit("row_limit", row_limit, rows.size),
                col_limit=_limit("col_limit", col_limit, cols.size),
            )
            self._check_limits()
        except (TypeError, ValueError) as error:
            raise type(error)(f"market {name!r}: {error}") from None

    @cached_property
    def cells(self) -> CellSpace:
        return CellSpace(self.shape, self.symmetric, self.measurable)

    @cached_property
    def unobserved(self) -> Observations:
        """No observations, with this market's shape and labels."""
        labels = self.row_labels, self.col_labels
        return Observations([], [], [], self.shape, row_labels=labels[0], col_labels=labels[1])

    @cached_property
    def required_cells(self) -> Indices:
        """Their numbers in `cells`, in order."""
        if self.required is None:
            return np.empty(0, np.int64)
        mask = np.triu(self.required) if self.symmetric else self.required
        return self.cells.number(*np.nonzero(mask))

    @property
    def limited(self) -> bool:
        """Whether asking one cell can rule out another."""
        return self.one_visit or self.row_limit is not None or self.col_limit is not None

    def importance(self, loss: str) -> float:
        """What turns the error per entry into this market's term of the loss.

        With `loss="relative"`, the term is also divided by the variance of the market's values.
        """
        return self.weight * (self.cells.entries if loss == "total" else 1)

    def with_rows(self, labels: Any, features: Any = None, positions: Any = None) -> Market:
        """This market with more rows, on the terms that all the present rows have in common."""
        if self.symmetric:
            raise ValueError(f"market {self.name!r} is symmetric, so it cannot gain rows alone")
        if isinstance(self.row_limit, np.ndarray) and np.ptp(self.row_limit):
            raise ValueError(
                f"market {self.name!r} has row limits that differ, so a new row's is unknown"
            )
        try:
            rows = self.axes[0].grown(labels, features, positions)
        except (TypeError, ValueError) as error:
            raise type(error)(f"market {self.name!r}: {error}") from None

        def extended(mask: Mask | None, common: Any) -> Mask | None:
            if mask is None:
                return None
            return np.vstack([mask, np.tile(common(mask, axis=0), (rows.size - len(mask), 1))])

        return replace(
            self,
            shape=(rows.size, self.shape[1]),
            row_labels=rows.labels,
            axes=(rows, self.axes[1]),
            measurable=extended(self.measurable, np.any),
            required=extended(self.required, np.all),
            row_limit=None if self.row_limit is None else int(np.max(self.row_limit)),
        )

    def _check_limits(self) -> None:
        if self.measurable is not None and not self.measurable.any():
            raise ValueError("measurable leaves no cell to measure")
        if self.symmetric and self.one_visit:
            raise ValueError("one_visit cannot hold in a symmetric market: a cell has two rows")
        if self.required is None:
            return
        if not self.askable and self.required.any():
            raise ValueError("required cells cannot be asked of a market that is not askable")
        if self.measurable is not None and (barred := self.required & ~self.measurable).any():
            row, col = np.argwhere(barred)[0]
            raise ValueError(f"required holds cell ({row}, {col}), which is not measurable")
        sides = (("row_limit", "row", self.row_limit), ("col_limit", "column", self.col_limit))
        for side, (name, line, limit) in enumerate(sides):
            counts = self.required.sum(axis=1 - side)
            if limit is not None and (counts > limit).any():
                at = int(np.argmax(counts > limit))
                label = (self.axes[side].labels or range(len(counts)))[at]
                raise ValueError(
                    f"required holds {counts[at]} cells of {line} {label!r}, "
                    f"but its {name} is {np.broadcast_to(limit, counts.shape)[at]}"
                )


def _axes(shape: Any, labels: tuple[Any, Any], kept: tuple[Axis, Axis] | None) -> list[Axis]:
    sides = shape if isinstance(shape, tuple | list) else ()
    sizes = [side.size if isinstance(side, Axis) else side for side in sides] or shape
    axes = []
    for side, size in enumerate(_checks.factorable("shape", _checks.shape(sizes))):
        name = ("row_labels", "col_labels")[side]
        names = _checks.labels(name, labels[side], size)
        names = names and distinct(name, names)
        if sides and isinstance(axis := sides[side], Axis):
            if names not in (None, axis.labels):
                raise ValueError(f"{name} differ from the labels of the Axis; give them once")
        elif kept and (kept[side].size, kept[side].labels) == (size, names):
            axis = kept[side]
        else:
            axis = Axis(names or size)
        axes.append(axis)
    return axes


def _limit(name: str, given: ArrayLike | None, size: int) -> int | Indices | None:
    if given is None:
        return None
    if np.ndim(given) == 0:
        return _checks.integer(name, given, 1)
    limits = np.array(given)
    if limits.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {limits.dtype}")
    if limits.shape != (size,):
        raise ValueError(f"{name} must be one number or {size}, but has shape {limits.shape}")
    if limits.min() < 0 or not limits.any():
        raise ValueError(f"{name} must not be negative, nor zero for every line")
    limits = limits.astype(np.int64)
    limits.flags.writeable = False
    return limits


def _mask(name: str, given: ArrayLike | None, shape: Shape, symmetric: bool) -> Mask | None:
    if given is None:
        return None
    mask = np.array(given)
    if mask.shape != shape:
        raise ValueError(f"{name} has shape {mask.shape}, not the market's {shape}")
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise TypeError(f"{name} must hold only True and False")
    mask = mask.astype(bool)
    if symmetric:
        mask = mask | mask.T
    mask.flags.writeable = False
    return mask
