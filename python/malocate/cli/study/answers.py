"""Reading answers back, and finding the item of a request that each belongs to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from ... import Market
from ..._types import Floats, Indices
from ...files import ReadOptions
from ...files.formats import suffix_of
from ...files.labels import as_text, is_fragile
from ...files.numerals import Kind, kind
from ...files.sheet import Sheet
from ...files.writing import MATRIX_FORMATS
from ...study import RequestStatus
from ..matching import MarketsByName, axis_labels, destinations, placed
from .common import read_values

_UNASKED = "for values that were not asked for, use 'malocate study add'"


@dataclass(frozen=True)
class Answers:
    """Some lines of a file, all for one request. NaN is a value left blank."""

    request: RequestStatus
    items: Indices
    values: Floats
    #: Names the place in the file of the k-th value.
    where: Callable[[int], str]


@dataclass(frozen=True)
class AnswerReader:
    markets: MarketsByName
    requests: Mapping[int, RequestStatus]
    options: ReadOptions
    #: The market of a table that names none.
    to: str | None

    def read(self, path: Path) -> Iterator[Answers]:
        """A sheet from `ask`, or any table whose labels tell the cells."""
        if suffix_of(path) not in MATRIX_FORMATS:
            sheet = Sheet(path, replace(self.options, header=True))
            if "request" in map(str.casefold, sheet.names or ()):
                return self._by_item(sheet)
        return self._by_label(path)

    def _by_item(self, sheet: Sheet) -> Iterator[Answers]:
        """Request and item identify an answer. The labels beside them are a check on that."""
        numbers, items = _counting(sheet, "request"), _counting(sheet, "item") - 1
        values = sheet.values([sheet.find(self.options.value or "value")])[:, 0]
        check = _LabelCheck(sheet)
        for lines in _groups(numbers):
            if (request := self.requests.get(number := int(numbers[lines[0]]))) is None:
                raise ValueError(f"{sheet.where(lines[0])}: there is no request {number}")
            if items[lines].max() >= len(request):
                place = sheet.where(lines[np.argmax(items[lines])])
                raise ValueError(f"{place}: request {number} has only {len(request):,} items")
            check(lines, items[lines], self.markets[request.market], request)
            yield Answers(request, items[lines], values[lines], _through(sheet.where, lines))

    def _by_label(self, path: Path) -> Iterator[Answers]:
        table = read_values(path, self.options, self.markets.values())
        for part, market in destinations(table, self.markets, self.to).items():
            data = placed(table, part, market)
            where = partial(table.where, part)
            numbers, items = self._asked(market, data.rows, data.cols, where)
            for lines in _groups(numbers):
                request = self.requests[int(numbers[lines[0]])]
                yield Answers(request, items[lines], data.values[lines], _through(where, lines))

    def _asked(
        self, market: Market, rows: Indices, cols: Indices, where: Callable[[int], str]
    ) -> tuple[Indices, Indices]:
        """The one request and item that asked for each of these cells."""
        sent = (x for x in self.requests.values() if x.market == market.name)
        parts = [
            (market.cells.number(x.rows, x.cols), np.full(len(x), x.id), np.arange(len(x)))
            for x in sent
            if x.status != "cancelled"
        ]
        cells, numbers, items = np.hstack([np.empty((3, 0), np.int64), *parts])
        order, wanted = np.argsort(cells), market.cells.number(rows, cols)
        first, end = (np.searchsorted(cells[order], wanted, side) for side in ("left", "right"))
        if len(unclear := np.flatnonzero(end - first != 1)):
            at, labels = int(unclear[0]), axis_labels(market)
            fault = f"was not asked for; {_UNASKED}"
            if end[at] > first[at]:
                fault = "was asked for more than once, so its answers need the sheet that ask wrote"
            cell = f"row {labels[0][rows[at]]!r}, col {labels[1][cols[at]]!r}"
            raise ValueError(f"{where(at)}: {cell} {fault}")
        return numbers[order[first]], items[order[first]]


def _groups(numbers: Indices) -> list[Indices]:
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []


def _through(where: Callable[[int], str], lines: Indices) -> Callable[[int], str]:
    return lambda k: where(int(lines[k]))


def _counting(sheet: Sheet, name: str) -> Indices:
    column = sheet.find(name)
    numbers = sheet.numbers([column])[:, 0]
    if (wrong := ~((numbers >= 1) & (numbers < 2**53) & (numbers == numbers.round()))).any():
        place = sheet.where(int(np.argmax(wrong)), column)
        raise ValueError(f"{place} must keep the number that ask wrote")
    return numbers.astype(np.int64)


class _LabelCheck:
    """Catches a sheet from another study, and one whose columns were sorted apart."""

    def __init__(self, sheet: Sheet) -> None:
        names = {name.casefold() for name in sheet.names or ()}
        shown = (name for name in ("market", "row", "col") if name in names)
        self._sheet, self._shown = sheet, {name: sheet.labels(sheet.find(name)) for name in shown}
        self._labels = cache(axis_labels)

    def __call__(
        self, lines: Indices, items: Indices, market: Market, request: RequestStatus
    ) -> None:
        rows, cols = self._labels(market)
        truth = {
            "market": ([as_text(market.name)], 0 * items),
            "row": (rows, request.rows[items]),
            "col": (cols, request.cols[items]),
        }
        for name, (texts, codes) in self._shown.items():
            labels, positions = truth[name]
            # Each distinct pair of a shown and a true label is compared once.
            pairs = codes[lines] * len(labels) + positions
            for at in np.sort(np.unique(pairs, return_index=True)[1]).tolist():
                shown, label = texts[codes[lines[at]]], labels[positions[at]]
                if not _may_be(shown, label, labels):
                    raise ValueError(
                        f"{self._sheet.where(lines[at])}: request {request.id}, item "
                        f"{items[at] + 1} has the {name} {label!r}, not {shown!r}; "
                        "is the sheet from another study, or sorted in part?"
                    )


def _may_be(shown: str, label: str, labels: list[str]) -> bool:
    """Whether `shown` is `label`, or what a spreadsheet made of it without its apostrophe."""
    if shown == label or (label.isdecimal() and shown in {label.lstrip("0"), f"{label}.0"}):
        return True
    if not shown and kind(label) == Kind.MISSING:  # pandas reads the label NA as a gap
        return True
    return is_fragile(label) and not label.isdecimal() and shown not in labels
