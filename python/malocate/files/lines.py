"""Tables that describe the rows or the columns of a matrix: features, positions and limits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np

from .._types import Indices
from ..data.features import Features, read_features
from ..data.labels import listed
from ..data.roles import role_of
from .columns import Column, Text, taken
from .formats import stem_of, suffix_of
from .keys import Labelling, distinct_share, refuse_totals, split_markets
from .labels import near_twins, read_label
from .numerals import Kind
from .options import ReadOptions
from .sheet import Sheet

_SPREADSHEET_TEXT = (".csv", ".tsv")
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Lines:
    """What a file says about each of some labels."""

    path: Path
    labels: list[str]
    features: Features
    #: The heading of the market column, if the file is split into markets.
    market_name: str | None = None
    #: How the file was understood, for the user to check.
    summary: str = ""

    @cached_property
    def places(self) -> dict[str, int]:
        return {label: place for place, label in enumerate(self.labels)}

    def of(self, labels: Sequence[str]) -> Features:
        """The lines of these labels, with gaps for those that the file lacks."""
        return self.features.take(np.array([self.places.get(x, -1) for x in labels], np.int64))

    def as_positions(self) -> Lines:
        """With dates as days since 1970, as an `Axis` holds them."""
        values = self.features.values.astype(np.float64)
        for number, levels in self.features.levels.items():
            days = np.append([self._days(level, number) for level in levels], np.nan)
            values[:, number] = days[np.nan_to_num(values[:, number], nan=-1).astype(np.int64)]
        return replace(self, features=Features(values, self.features.names, {}))

    def _days(self, text: str, number: int) -> float:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(
                f"{self.path}, column {self.features.names[number]}: positions must be numbers, or "
                f"dates such as 2024-03-31, not {text!r}; the options row and columns name the "
                "labels and the positions"
            ) from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / _SECONDS_PER_DAY


def read_labels(path: Path) -> list[str]:
    """A text file with a label on each line, or the labels of a table as `read_lines` takes it."""
    from .text import is_one_column, read_text

    suffix = suffix_of(path)
    if suffix in {".xlsx", ".parquet"} or (suffix in _SPREADSHEET_TEXT and not is_one_column(path)):
        tables = read_lines(path, ReadOptions(), labels_only=True).values()
        return list(dict.fromkeys(label for table in tables for label in table.labels))
    labels = [read_label(line) for line in read_text(path).split("\n") if line.strip()]
    if not labels:
        raise ValueError(f"{path} is empty")
    if suffix in _SPREADSHEET_TEXT and role_of(labels[0]):
        raise ValueError(
            f"{path} starts with {labels[0]!r}, which may be a heading or a label; give it as "
            f'{{ file = "{path.name}" }} if it has a header, or else rename it to .txt'
        )
    return labels


def read_lines(path: Path, options: ReadOptions, *, labels_only: bool = False) -> dict[str, Lines]:
    """By market, a table with a header and a line for each label.

    The labels are in `options.row`, or else the first column. Without a market column there is
    one entry, named after the file.
    """
    sheet = Sheet(path, _with_header(path, options))
    named = (column for column in range(sheet.width) if role_of(sheet.title(column)) == "market")
    market = next(named, None) if options.market is None else sheet.find(options.market)
    free = sorted(set(range(sheet.width)) - {market, *sheet.select(options.drop)})
    if len(free) > 1 and not options.row and _numbers_lines(sheet, free[0]):
        del free[0]
    key = sheet.select(options.row) or _label_columns(sheet, free)
    if market is not None and (twins := near_twins(sheet.labels(market)[0])):
        raise ValueError("{} has the markets {!r} and {!r}; spell them alike".format(path, *twins))
    wanted = sheet.select(options.columns if options.value is None else [options.value])
    others = [column for column in free if column not in key]
    others = [column for column in others if not _holds_remarks(sheet, column)] or others
    described = [] if labels_only else wanted or others
    features = features_of(sheet, described)

    roles = {"labels": key, "markets": [] if market is None else [market], "used": described}
    found = (f"{role}: {sheet.listing(columns)}" for role, columns in roles.items() if columns)
    summary = f"{path}: {'; '.join(found)}"
    market_name = None if market is None else sheet.title(market)
    labelling, lines = Labelling(sheet, key), {}
    # A footnote looks just like a label about which nothing is known.
    if described and len(bare := labelling.keys[~sheet.kinds[:, described].any(axis=1)]):
        summary += f"; nothing beside {listed([labelling.labels[k] for k in bare])}"
    for name, records in split_markets(sheet, market, stem_of(path)).items():
        numbers, labels = labelling.number(records, ordered=False)
        if len(labels) < len(records):
            first, second = records[numbers == np.argmax(np.bincount(numbers))][:2].tolist()
            raise ValueError(
                f"{sheet.where(second)} has the same {sheet.listing(key)} as line "
                f"{sheet.lines[first]}; each label takes one line, and stands in the first column "
                "unless the option row names another"
            )
        lines[name] = Lines(path, labels, features.take(records), market_name, summary)
    return lines


def features_of(sheet: Sheet, columns: Sequence[int]) -> Features:
    """These columns as numbers or, where words outnumber numbers, as categories."""
    kinds = sheet.kinds[:, columns]
    is_text = np.sum(kinds == Kind.WORD, axis=0) > np.sum(kinds == Kind.NUMBER, axis=0)
    values, levels = np.empty(kinds.shape), {}
    values[:, ~is_text] = sheet.values(np.array(columns, int)[~is_text].tolist())
    for position in np.flatnonzero(is_text).tolist():
        labels, codes = sheet.labels(columns[position])
        given = kinds[:, position] >= Kind.NUMBER
        values[:, position] = np.nan
        present, values[given, position] = np.unique(codes[given], return_inverse=True)
        levels[position] = tuple(labels[code] for code in present)
    narrowed = read_features(str(sheet.path), values).values
    return Features(narrowed, sheet.titles(columns), levels)


def copied(sheet: Sheet, columns: Sequence[int], records: Indices) -> dict[str, Column]:
    """Some records of these columns, ready to be written: as numbers where nothing is lost."""

    def whole(column: int) -> Column:
        if not sheet.has_codes(column):
            with suppress(ValueError):
                return sheet.numbers([column])[:, 0]
        return Text(*sheet.labels(column))

    return {sheet.title(column): taken(whole(column), records) for column in columns}


def feature_columns(features: Features) -> dict[str, Column]:
    """Each feature, ready to be written."""
    columns: dict[str, Column] = {}
    for number, name in enumerate(features.names):
        cells = features.values[:, number].astype(np.float64)
        if (levels := features.levels.get(number)) is None:
            columns[str(name)] = cells
        else:
            codes = np.nan_to_num(cells, nan=len(levels)).astype(np.int64)
            columns[str(name)] = Text([*map(str, levels), ""], codes)
    return columns


def _holds_remarks(sheet: Sheet, column: int) -> bool:
    return role_of(sheet.title(column)) == "aside" and Kind.NUMBER not in sheet.kinds[:, column]


def _with_header(path: Path, options: ReadOptions) -> ReadOptions:
    """In a spreadsheet's single column, spaces belong to the labels."""
    from .text import is_one_column

    is_open = options.delimiter is None and suffix_of(path) in _SPREADSHEET_TEXT
    if is_open and is_one_column(path, options.encoding):
        options = replace(options, delimiter="\t")
    return replace(options, header=True)


def _label_columns(sheet: Sheet, free: list[int]) -> list[int]:
    """The first column, unless only a later one has the name of a key and is one."""
    if not free:
        raise ValueError(f"{sheet.path} has no column left for the labels")

    def is_named(column: int) -> bool:
        role = role_of(title := sheet.title(column))
        is_factor = role == "factor" and sheet.is_text(column)
        return role in {"row", "col"} or is_factor or title.casefold() == "id"

    key = free[: sheet.index_width or 1]
    if not (sheet.index_width or role_of(sheet.title(free[0]))):
        keys = (c for c in free if is_named(c) and distinct_share(sheet, [c]) == 1)
        key = [next(keys, free[0])]
    refuse_totals(sheet, key[0])
    return key


def _numbers_lines(sheet: Sheet, column: int) -> bool:
    """Whether this is the index that pandas or R saves ahead of a column of distinct names."""
    steps = np.diff(sheet.plain(column), prepend=sheet.plain(column)[0] - 1)
    is_index = sheet.title(column) in {"1", "Unnamed: 0"} and np.all(steps == 1)
    return bool(is_index) and sheet.is_text(1) and len(sheet.labels(1)[0]) == len(sheet.lines)
