"""A market's observations laid end to end, and their ways in and out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._types import Data, Floats, Indices, Mask
from ..data.alignment import aligned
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

    @classmethod
    def of(cls, market: Market, records: Iterable[Record]) -> Sample:
        kept = [record for record in records if record.status != "cancelled"]

        def joined(name: str, dtype: type) -> NDArray[Any]:
            return np.concatenate([np.empty(0, dtype), *(getattr(r, name) for r in kept)])

        ids = np.repeat(np.array([r.id for r in kept], np.int64), [len(r.rows) for r in kept])
        rows, cols = joined("rows", np.int64), joined("cols", np.int64)
        return cls(market, rows, cols, joined("values", float), joined("purposes", np.int8), ids)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, keep: Mask | Indices) -> Sample:
        columns = (self.rows, self.cols, self.values, self.purposes, self.record_ids)
        return Sample(self.market, *(column[keep] for column in columns))  # type: ignore[arg-type]

    @property
    def cells(self) -> Indices:
        return self.market.cells.number(self.rows, self.cols)

    @property
    def answered(self) -> Mask:
        return ~np.isnan(self.values)

    def held_out_in(self, record_ids: Iterable[int]) -> Mask:
        """Marks the validation draws of these records, and their repeats."""
        return self.uniform & np.isin(self.record_ids, list(record_ids))

    @property
    def uniform(self) -> Mask:
        return (self.purposes == Purpose.VALIDATION) | (self.purposes == Purpose.REPEAT)

    @property
    def shows_noise(self) -> Mask:
        """Marks the draws whose repeats fall evenly on the cells, as a noise estimate needs.

        Training cells do, unless they were steered around supplied data or an uneven mask.
        """
        if self.market.cells.even and not (self.purposes == Purpose.SUPPLIED).any():
            return np.ones(len(self), bool)
        return self.uniform

    def once_per_cell(self) -> Sample:
        """The answers without copies. One that was asked for outranks one that was supplied."""
        answers = self[self.answered]
        order = np.argsort(answers.purposes == Purpose.SUPPLIED, kind="stable")
        _, first = np.unique(answers.cells[order], return_index=True)
        return answers[np.sort(order[first])]

    def observations(self) -> Observations:
        market = self.market
        return Observations(
            self.rows,
            self.cols,
            self.values,
            market.shape,
            row_labels=market.row_labels,
            col_labels=market.col_labels,
        )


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
    return Record(record_id, rows, cols, purposes, given.values[keep], "supplied")
