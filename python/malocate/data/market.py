"""One of the matrices that share the budget."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .. import _checks
from .._types import Labels, Mask, Shape, ValueRange
from .cells import CellSpace


@dataclass(frozen=True, eq=False)
class Market:
    """A matrix to be learnt, and the terms on which it is measured.

    Parameters
    ----------
    name
        What the sampler and the result call it.
    shape
        Rows and columns.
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
    """

    name: str
    shape: Shape
    value_range: ValueRange | None = None
    weight: float = 1.0
    cost: float = 1.0
    row_labels: Labels | None = field(default=None, repr=False)
    col_labels: Labels | None = field(default=None, repr=False)
    repeatable: bool = True
    noise_variance: float | None = None
    symmetric: bool = False
    measurable: Mask | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"a market's name must be a non-empty string, not {self.name!r}")
        try:
            self.__dict__.update(self._checked_fields())
        except (TypeError, ValueError) as error:
            raise type(error)(f"market {self.name!r}: {error}") from None

    @cached_property
    def cells(self) -> CellSpace:
        return CellSpace(self.shape, self.symmetric, self.measurable)

    def importance(self, loss: str) -> float:
        """What turns the error per entry into this market's term of the loss."""
        return self.weight * (self.cells.entries if loss == "total" else 1)

    def _checked_fields(self) -> dict[str, object]:
        shape = _checks.factorable("shape", _checks.shape(self.shape))
        for flag in ("repeatable", "symmetric"):
            _checks.choice(flag, getattr(self, flag), (True, False))
        if self.symmetric and shape[0] != shape[1]:
            raise ValueError(f"symmetric needs a square shape, not {shape}")
        noise = self.noise_variance
        return {
            "shape": shape,
            "value_range": _checks.value_range(self.value_range),
            "weight": _checks.positive("weight", self.weight),
            "cost": _checks.positive("cost", self.cost),
            "row_labels": _distinct_labels("row_labels", self.row_labels, shape[0]),
            "col_labels": _distinct_labels("col_labels", self.col_labels, shape[1]),
            "repeatable": bool(self.repeatable),
            "noise_variance": (
                None if noise is None else _checks.positive("noise_variance", noise, or_zero=True)
            ),
            "symmetric": bool(self.symmetric),
            "measurable": _mask(self.measurable, shape, self.symmetric),
        }


def _distinct_labels(name: str, given: object, size: int) -> Labels | None:
    labels = _checks.labels(name, given, size)
    if labels is not None and len(set(labels)) < size:
        raise ValueError(f"{name} holds {Counter(labels).most_common(1)[0][0]!r} more than once")
    return labels


def _mask(given: object, shape: Shape, symmetric: bool) -> Mask | None:
    if given is None:
        return None
    mask = np.array(given)
    if mask.shape != shape:
        raise ValueError(f"measurable has shape {mask.shape}, not the market's {shape}")
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise TypeError("measurable must hold only True and False")
    if not mask.any():
        raise ValueError("measurable leaves no cell to measure")
    mask = mask.astype(bool)
    if symmetric:
        mask = mask | mask.T
    mask.flags.writeable = False
    return mask
