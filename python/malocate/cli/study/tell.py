"""`malocate study tell`: reads a filled-in sheet back, and blames each fault on its line."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..._types import Floats, Indices
from ...allocation import Market
from ...allocation.state import Record
from ...files import ReadOptions
from ...files.labels import as_text, is_fragile
from ...files.numerals import Kind, kind
from ...files.reading import check_range
from ...files.sheet import Sheet
from ..arguments import Commands, add_text_options
from ..output import ConflictError, counted
from .common import acknowledge, add_step, axis_labels, open_study, requests_by_id

# Spreadsheets keep 15 digits, so an answer that passed through one may differ by this share.
_ROUNDING = 1e-14


def register(commands: Commands) -> None:
    parser = add_step(commands, "tell", run, "record the answers in sheets that ask wrote")
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--close", action="store_true", help="blank answers will never come")
    add_text_options(parser)


def run(args: argparse.Namespace) -> None:
    study = open_study(args)
    requests = requests_by_id(study.snapshot())
    told: dict[int, Floats] = {}
    given = 0
    for path in args.files:
        sheet = _AnswerSheet(path, ReadOptions.of(vars(args)))
        given += sheet.merge_into(told, requests)
    study.tell_all(told, close=args.close)

    blank = sum(int(np.isnan(values).sum()) for values in told.values())
    new = sum(len(values) - requests[number][1].answers for number, values in told.items()) - blank
    rest = "given up" if args.close else "still blank"
    message = f"recorded {counted(new, 'new answer')}; {given - new:,} known, {blank:,} {rest}"
    acknowledge(args, message, new=new, known=given - new, unanswered=blank)


class _AnswerSheet:
    """Request and item identify an answer. The labels beside them are a check on that."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        sheet = self._sheet = Sheet(path, replace(options, header=True))
        names = {name.casefold() for name in sheet.names or ()}
        if missing := [name for name in ("request", "item", "value") if name not in names]:
            raise ValueError(
                f"{path} lacks the column {missing[0]!r} of the sheets that ask writes; "
                "for values that were not asked for, use 'malocate study add'"
            )
        self._requests, self._items = self._counting("request"), self._counting("item") - 1
        self._values = sheet.values([sheet.find("value")])[:, 0]
        shown = (name for name in ("market", "row", "col") if name in names)
        self._shown = {name: sheet.labels(sheet.find(name)) for name in shown}
        self._labels: dict[Market, dict[str, list[str]]] = {}

    def merge_into(
        self, told: dict[int, Floats], requests: dict[int, tuple[Market, Record]]
    ) -> int:
        """Adds this sheet's answers to those of each request so far, and counts them."""
        order = np.argsort(self._requests, kind="stable")
        for lines in np.split(order, np.flatnonzero(np.diff(self._requests[order])) + 1):
            number = int(self._requests[lines[0]])
            if number not in requests:
                raise ValueError(f"{self._sheet.where(lines[0])}: there is no request {number}")
            market, record = requests[number]
            self._check_cells(lines, market, record)
            lines = lines[~np.isnan(self._values[lines])]
            if record.status != "cancelled":
                self._merge(lines, market, told.setdefault(number, record.values.copy()))
            elif len(lines):
                raise ConflictError(
                    f"{self._sheet.where(lines[0])}: request {number} was cancelled; "
                    "record its answers with 'malocate study add'"
                )
        return int(np.count_nonzero(~np.isnan(self._values)))

    def _counting(self, name: str) -> Indices:
        column = self._sheet.find(name)
        numbers = self._sheet.numbers([column])[:, 0]
        if (wrong := ~((numbers >= 1) & (numbers < 2**53) & (numbers == numbers.round()))).any():
            place = self._sheet.where(int(np.argmax(wrong)), column)
            raise ValueError(f"{place} must keep the number that ask wrote")
        return numbers.astype(np.int64)

    def _check_cells(self, lines: Indices, market: Market, record: Record) -> None:
        """Catches a sheet from another study, and one whose columns were sorted apart."""
        items = self._items[lines]
        if items.max() >= len(record.rows):
            place = self._sheet.where(lines[np.argmax(items)])
            raise ValueError(f"{place}: request {record.id} has only {len(record.rows):,} items")
        if market not in self._labels:
            rows, cols = axis_labels(market)
            self._labels[market] = {"market": [as_text(market.name)], "row": rows, "col": cols}
        positions = {"market": 0 * items, "row": record.rows[items], "col": record.cols[items]}
        for name, (texts, codes) in self._shown.items():
            labels = self._labels[market][name]
            # Each distinct pair of a shown and a true label is compared once.
            pairs = codes[lines] * len(labels) + positions[name]
            for at in np.sort(np.unique(pairs, return_index=True)[1]).tolist():
                line, code, position = lines[at], codes[lines[at]], positions[name][at]
                if not _may_be(texts[code], labels[position], labels):
                    raise ValueError(
                        f"{self._sheet.where(line)}: request {record.id}, item "
                        f"{self._items[line] + 1} has the {name} {labels[position]!r}, not "
                        f"{texts[code]!r}; is the sheet from another study, or sorted in part?"
                    )

    def _merge(self, lines: Indices, market: Market, answers: Floats) -> None:
        items, values = self._items[lines], self._values[lines]
        check_range(values, market.value_range, lambda k: self._sheet.where(lines[k]))
        fresh = np.isnan(answers[items])
        answers[items[fresh][::-1]] = values[fresh][::-1]  # of repeated lines, the first counts
        same = np.isclose(answers[items], values, rtol=_ROUNDING, atol=0)
        if len(clashes := np.flatnonzero(~same)):
            at = clashes[0]
            raise ConflictError(
                f"{self._sheet.where(lines[at])}: {values[at]} conflicts with "
                f"the earlier answer {answers[items[at]]}"
            )


def _may_be(shown: str, label: str, labels: list[str]) -> bool:
    """Whether `shown` is `label`, or what a spreadsheet made of it without its apostrophe."""
    if shown == label or (label.isdecimal() and shown in {label.lstrip("0"), f"{label}.0"}):
        return True
    if not shown and kind(label) == Kind.MISSING:  # pandas reads the label NA as a gap
        return True
    return is_fragile(label) and not label.isdecimal() and shown not in labels
