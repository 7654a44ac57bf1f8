"""A market's observations laid end to end, and their ways in and out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._types import Data, Floats, Indices, Mask
from ..data.alignment import aligned
from ..data.cells import positions_in
from ..data.market import Market
from ..data.observations import Observations, as_observations
from .state import Purpose, Record


@dataclass(frozen=True, eq=False)
class Sample:
    """Cells in the order asked. An unanswered one has the value NaN."""

    market: Market
    rows: Indices
    cols: Indices
    values: Floats
    purposes: NDArray[np.int8]
    record_ids: Indices
    chances: Floats

    @classmethod
    def of(cls, market: Market, records: Iterable[Record]) -> Sample:
        return cls._joined(market, [record for record in records if record.status != "cancelled"])

    @classmethod
    def cancelled(cls, market: Market, records: Iterable[Record], since: int) -> Sample:
        """The cells that a design chose for requests, from this id on, that never went out."""
        sample = cls._joined(
            market, [x for x in records if x.status == "cancelled" and x.id >= since]
        )
        return sample[~sample.audit]

    @classmethod
    def _joined(cls, market: Market, kept: list[Record]) -> Sample:
        def joined(name: str, dtype: type) -> NDArray[Any]:
            return np.concatenate([getattr(r, name) for r in kept]) if kept else np.empty(0, dtype)

        ids = np.array([r.id for r in kept], np.int64).repeat([len(r.rows) for r in kept])
        rows, cols = joined("rows", np.int64), joined("cols", np.int64)
        values, purposes = joined("values", float), joined("purposes", np.int8)
        return cls(market, rows, cols, values, purposes, ids, joined("chances", float))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, keep: Mask | Indices) -> Sample:
        if keep.dtype == bool and len(keep := keep.nonzero()[0]) == len(self.rows):
            return self
        return Sample(self.market, *[column.take(keep) for column in self._columns])

    def among(self, record_ids: Sequence[int]) -> Mask:
        """Marks the cells of these records."""
        return positions_in(np.array(sorted(record_ids), np.int64), self.record_ids) >= 0

    @cached_property
    def cells(self) -> Indices:
        return self.market.cells.number(self.rows, self.cols)

    @property
    def answered(self) -> Mask:
        return ~np.isnan(self.values)

    @cached_property
    def audit(self) -> Mask:
        """Marks the draws that no fit and no plan may see."""
        return np.equal(self.purposes, Purpose.AUDIT.value)

    @property
    def withheld(self) -> Mask:
        return np.equal(self.purposes, Purpose.WITHHELD.value)

    @cached_property
    def paid(self) -> Mask:
        return np.less(self.purposes, Purpose.SUPPLIED.value)

    def with_pending(self, cells: Indices, purposes: NDArray[np.int8]) -> Sample:
        """With the cells of a request that is being put together."""
        if not len(cells):
            return self
        blanks, ids = np.full(len(cells), np.nan), np.full(len(cells), np.iinfo(np.int64).max)
        added: tuple[Any, ...] = *self.market.cells.locate(cells), blanks, purposes, ids, blanks
        return Sample(self.market, *map(np.concatenate, zip(self._columns, added, strict=True)))

    @property
    def _columns(self) -> tuple[NDArray[Any], ...]:
        return self.rows, self.cols, self.values, self.purposes, self.record_ids, self.chances

    def once_per_cell(self) -> Sample:
        """The answers without copies. One that was asked for outranks one that was supplied."""
        answers = self[self.answered]
        order = np.argsort(~answers.paid, kind="stable")
        _, first = np.unique(answers.cells[order], return_index=True)
        return answers[np.sort(order[first])]

    def observations(self) -> Observations:
        return self.market.unobserved.with_cells(self.rows, self.cols, self.values)


def supplied_record(record_id: int, market: Market, data: Data) -> Record:
    """Checks data that nobody asked for against its market, and copies it."""
    name = f"data for market {market.name!r}"
    given = aligned(name, as_observations(data, name, allow_empty=True), market, "the market")
    rows, cols = given.rows, given.cols
    _checks.within_range(name, given.values, market.value_range)
    cells = market.cells.number(rows, cols)
    if (cells < 0).any():
        at = np.argmin(cells)
        raise ValueError(f"{name} holds cell ({rows[at]}, {cols[at]}), which is not measurable")

    keep = np.ones(len(cells), bool)
    if market.symmetric:
        # A symmetric table lists each measurement twice.
        entries = cells + 1j * given.values
        keep = (rows <= cols) | ~np.isin(entries, entries[rows < cols])
    rows, cols = market.cells.locate(cells[keep])
    purposes = np.full(len(rows), Purpose.SUPPLIED, np.int8)
    chances = np.full(len(rows), np.nan)
    return Record(record_id, rows, cols, purposes, chances, given.values[keep], "supplied", True)
