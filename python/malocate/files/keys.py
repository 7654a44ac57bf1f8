"""How the columns of a sheet tell its lines apart."""

from collections import Counter

import numpy as np

from .._types import Indices
from ..data.roles import role_of
from .numerals import Kind
from .sheet import Sheet

#: Joins the parts of a label that comes from several columns.
JOINER = " / "
#: The market of the records whose market cell is empty.
BLANK_MARKET = "(blank)"


def record_keys(sheet: Sheet, columns: list[int]) -> Indices:
    """One number per record, equal where the labels in all these columns are."""
    keys = np.zeros(len(sheet.lines), np.int64)
    for count, column in enumerate(columns):
        labels, codes = sheet.labels(column)
        keys = np.unique(keys * len(labels) + codes, return_inverse=True)[1] if count else codes
    return keys


def distinct_share(sheet: Sheet, columns: list[int]) -> float:
    return (record_keys(sheet, columns).max() + 1) / len(sheet.lines)


class Labelling:
    """The labels that some columns give to the records."""

    def __init__(self, sheet: Sheet, columns: list[int]) -> None:
        if (blank := np.all(sheet.kinds[:, columns] == Kind.EMPTY, axis=1)).any():
            raise ValueError(f"{sheet.where(int(np.argmax(blank)), columns[0])} has no label")
        self.keys = record_keys(sheet, columns)
        first = _first_positions(self.keys, int(self.keys.max()) + 1)
        by_column = ([names[k] for k in at[first]] for names, at in map(sheet.labels, columns))
        self.parts: list[tuple[str, ...]] = list(zip(*by_column, strict=True))
        self.labels = [JOINER.join(parts).strip() for parts in self.parts]
        if len(set(self.labels)) < len(self.labels):
            label = Counter(self.labels).most_common(1)[0][0]
            raise ValueError(f"{sheet.path}: two different keys join to the one label {label!r}")

    def number(self, records: Indices, *, ordered: bool) -> tuple[Indices, list[str]]:
        """Numbers the labels of `records` as they appear or, if `ordered`, integers by size."""
        keys = self.keys[records]
        first = _first_positions(keys, len(self.labels))
        present = keys[np.sort(first[first < len(keys)])].tolist()
        if ordered and all(self.labels[key].isdecimal() for key in present):
            present.sort(key=lambda key: float(self.labels[key]))
        numbers = np.empty(len(self.labels), np.int64)
        numbers[present] = np.arange(len(present))
        return numbers[keys], [self.labels[key] for key in present]


def _first_positions(keys: Indices, n_keys: int) -> Indices:
    """Where each key first stands, or `len(keys)` if nowhere."""
    first = np.full(n_keys, len(keys))
    np.minimum.at(first, keys, np.arange(len(keys)))
    return first


def split_markets(sheet: Sheet, market: int | None, name: str) -> dict[str, Indices]:
    """The records of each market, or of the one market `name` if no column splits them."""
    if market is None:
        return {name: np.arange(len(sheet.lines))}
    names, codes = sheet.labels(market)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    groups.sort(key=lambda records: records[0])
    return {names[codes[records[0]]] or BLANK_MARKET: records for records in groups}


def is_key(sheet: Sheet, column: int) -> bool:
    """Whether the column may hold labels: words, or whole numbers without a gap."""
    numbers = sheet.plain(column)
    return bool(np.any(sheet.kinds[:, column] == Kind.WORD) or np.all(numbers == numbers.round()))


def separating(
    sheet: Sheet, keys: list[int], suspects: list[int], replicates: list[int]
) -> tuple[int, int, int] | None:
    """The first of `suspects` that differs between two records with equal `keys`, and those two."""
    if not suspects or distinct_share(sheet, keys) == 1:
        return None
    cells = record_keys(sheet, keys)
    firsts = np.unique(cells, return_index=True)[1][cells]
    explained = distinct_share(sheet, keys + replicates) == 1
    for column in suspects:
        codes = record_keys(sheet, [column])
        if not (differs := codes != codes[firsts]).any() or _is_measured(sheet, column):
            continue
        # Where replicates account for every repeat, only what groups them, as a site does, counts.
        if not explained or is_determined(sheet, column, replicates):
            second = int(np.argmax(differs))
            return column, int(firsts[second]), second
    return None


def is_determined(sheet: Sheet, column: int, by: list[int]) -> bool:
    return distinct_share(sheet, [*by, column]) == distinct_share(sheet, by)


def _is_measured(sheet: Sheet, column: int) -> bool:
    """Whether a column is a serial number or another measurement, and so groups nothing."""
    if sheet.is_text(column) or role_of(sheet.title(column)) == "factor":
        return False
    share = distinct_share(sheet, [column])
    return share == 1 or (share > 0.5 and not is_key(sheet, column))


def refuse_totals(sheet: Sheet, column: int) -> None:
    labels, codes = sheet.labels(column)
    if labels[codes[-1]].casefold() in {"total", "totals", "grand total", "sum"}:
        raise ValueError(
            f"{sheet.where(-1)} looks like a row of totals; delete it, "
            f"or keep it with --row {sheet.title(column)}"
        )
