"""Which columns of a sheet identify rows, columns and markets, and which hold values."""

from dataclasses import dataclass

import numpy as np

from .._types import Indices
from ..data.roles import role_of
from .numerals import Kind
from .options import ReadOptions
from .sheet import Sheet

# Seconds since 1970 have exceeded this since 1973.
_TIMESTAMP = 1e8


@dataclass(frozen=True)
class Layout:
    """Positions of columns. A wide table has no `col`; one without row labels has no `row`."""

    row: list[int]
    col: list[int]
    values: list[int]
    market: int | None


def find_layout(sheet: Sheet, options: ReadOptions) -> Layout:
    row, col = sheet.select(options.row), sheet.select(options.col)
    values = sheet.select(options.columns) if options.value is None else [sheet.find(options.value)]
    market = None if options.market is None else sheet.find(options.market)
    dropped = set(sheet.select(options.drop))
    if options.columns:
        values = [column for column in values if column not in {*dropped, *row, market}]
    taken = [*row, *col, *values, market]
    if repeated := [column for column in taken if column is not None and taken.count(column) > 1]:
        raise ValueError(f"{sheet.path}: column {sheet.title(repeated[0])} is given two roles")
    free = sorted(set(range(sheet.width)) - dropped - set(taken))
    if market is None and (named := _named(sheet, free, "market")):
        market = named[0]
        free.remove(market)

    asks_long = options.layout == "long" or bool(col) or options.value is not None
    asks_wide = options.layout == "wide" or bool(options.columns)
    if asks_long and asks_wide:
        raise ValueError("--col and --value describe a long table, and --columns a wide one")
    if asks_long or (not asks_wide and _is_long(sheet, row, free, market)):
        return _long(sheet, Layout(row, col, values, market), free)
    layout = _wide(sheet, Layout(row, [], values, market), free)
    if len(layout.values) == 1 and not (asks_wide or row):
        raise ValueError(
            f"{sheet.path} has only one column of numbers, {sheet.title(layout.values[0])}; if it "
            f"lists one cell a line, pass --row, --col and --value from {sheet.listing(free)}; "
            "else --layout wide"
        )
    return layout


def record_keys(sheet: Sheet, columns: list[int]) -> Indices:
    """One number per record, equal where the labels in all these columns are."""
    keys = np.zeros(len(sheet.lines), np.int64)
    for count, column in enumerate(columns):
        labels, codes = sheet.labels(column)
        keys = np.unique(keys * len(labels) + codes, return_inverse=True)[1] if count else codes
    return keys


def _named(sheet: Sheet, columns: list[int], *roles: str) -> list[int]:
    return [column for column in columns if role_of(sheet.title(column)) in roles]


def _named_key(sheet: Sheet, columns: list[int], role: str) -> list[int]:
    """The column named as the row or the col key, if any. The plain name beats its synonyms."""
    named = _named(sheet, columns, role)
    named = [column for column in named if sheet.title(column).casefold().startswith(role)] or named
    if len(named) > 1:
        raise ValueError(
            f"{sheet.path}: each of {sheet.listing(named)} could be the key; pass --{role}"
        )
    return named


def _is_frame_index(sheet: Sheet, column: int) -> bool:
    """Whether this is the column of line numbers that pandas and R save ahead of a table."""
    if column or sheet.names is None or sheet.names[0] not in {"", "Unnamed: 0"}:
        return False
    return sheet.width > 3 and not sheet.is_text(0) and _distinct_share(sheet, [0]) == 1


def _spoilt_values(sheet: Sheet, columns: list[int], market: int | None) -> int | None:
    """The first column of text that resembles values, and that no row needs for its label."""
    keys = [] if market is None else [market]
    identifiers = _named(sheet, columns, "row", "identifier")
    for column in columns:
        if column == columns[0] or column in identifiers:
            keys.append(column)
        elif sheet.is_text(column):
            if sheet.resembles_values(column) and _distinct_share(sheet, keys) == 1:
                return column
            keys.append(column)
    return None


def _is_key(sheet: Sheet, column: int) -> bool:
    """Whether the column may hold labels: words, or whole numbers without a gap."""
    numbers = sheet.plain(column)
    return bool(np.any(sheet.kinds[:, column] == Kind.WORD) or np.all(numbers == numbers.round()))


def _distinct_share(sheet: Sheet, columns: list[int]) -> float:
    return (record_keys(sheet, columns).max() + 1) / len(sheet.lines)


def _candidates(sheet: Sheet, free: list[int]) -> list[int]:
    """What may be a long table's keys or values: no notes, times, index or empty columns."""
    asides = _named(sheet, free, "aside", "replicate") + [
        c for c in free[:1] if _is_frame_index(sheet, c)
    ]
    kept = [column for column in free if column not in asides and sheet.kinds[:, column].any()]
    if sheet.names is None and len(kept) == 4 and np.all(sheet.plain(kept[3]) > _TIMESTAMP):
        return kept[:3]
    return kept


def _is_long(sheet: Sheet, row: list[int], free: list[int], market: int | None) -> bool:
    if (row or _named(sheet, free, "row")) and _named(sheet, free, "col"):
        return True
    columns = row + _candidates(sheet, free)
    text = [column for column in columns if column in row or sheet.is_text(column)]
    if len(text) >= max(len(columns) - 1, 2):
        return bool(row) or _spoilt_values(sheet, columns, market) is None
    first = row or columns[:1]
    rest = columns[len(first) :]
    if not 2 <= len(rest) <= 4:
        return False
    repeats = _distinct_share(sheet, first) < 1
    if _named(sheet, columns, "value"):
        users = _named(sheet, columns, "row")
        return len(rest) == 2 or repeats or bool(users and _distinct_share(sheet, users) < 1)

    # A long table opens with two keys that each repeat; so may a narrow table of whole numbers.
    if not (repeats and (row or _is_key(sheet, first[0])) and _is_key(sheet, rest[0])):
        return False
    if not row and _distinct_share(sheet, rest[:1]) == 1:
        return False
    pairs_differ = len(sheet.lines) >= 20 and _distinct_share(sheet, first + rest[:1]) > 0.9
    if len(rest) > 2 and (row or not pairs_differ):
        return False
    # Behind an index, three columns of numbers are as likely to be a matrix with numbered rows.
    numbers_tell = (pairs_differ or not _is_key(sheet, rest[1])) and not _is_frame_index(sheet, 0)
    if len(rest) == 2 and (text or numbers_tell):
        return True
    raise ValueError(
        f"{sheet.path} may list one cell a line or hold a matrix of {len(columns)} columns; "
        f"pass --layout wide, or --row, --col and --value from {sheet.listing(columns)}"
    )


def _long(sheet: Sheet, given: Layout, free: list[int]) -> Layout:
    row = given.row or _named_key(sheet, free, "row")
    col = given.col or _named_key(sheet, free, "col")
    values = given.values or _named(sheet, free, "value")
    rest = [column for column in _candidates(sheet, free) if column not in row + col + values]
    if not values:
        values = [column for column in rest if not sheet.is_text(column)]
        if len(values) != 1 and len(rest) == 1 + (not row) + (not col):
            values = rest[-1:]
        rest = [column for column in rest if column not in values]
    if len(rest) > (not row) + (not col):
        # A column with gaps, or with one label throughout, is a remark rather than a key.
        rest = [c for c in rest if sheet.is_full(c) and len(sheet.labels(c)[0]) > 1]
    if len(rest) == (not row) + (not col):
        row = row or [rest.pop(0)]
        col = col or [rest.pop(0)]
    found = {"--row": row, "--col": col, "--value": len(values) == 1}
    if missing := [option for option, columns in found.items() if not columns]:
        raise ValueError(
            f"{sheet.path} lists one cell a line, but its columns' roles are unclear; pass "
            f"{' and '.join(missing)} (and --market, if any) from {sheet.listing(free)}"
        )
    return Layout(row, col, values, given.market)


def _wide(sheet: Sheet, given: Layout, free: list[int]) -> Layout:
    text = [column for column in free if sheet.is_text(column)]
    notes = _named(sheet, text, "aside", "replicate")
    if not (given.row or given.values):
        _refuse_spoilt_values(sheet, [c for c in free if c not in notes], given.market)
    row = given.row or _row_labels(sheet, given, free, text)
    values = given.values or [column for column in free if column not in row + notes]
    if not values:
        split = f" when split at {sheet.delimiter!r}; check --delimiter" if sheet.delimiter else ""
        raise ValueError(f"{sheet.path} has no column of numbers{split}")
    return Layout(row, [], values, given.market)


def _refuse_spoilt_values(sheet: Sheet, columns: list[int], market: int | None) -> None:
    if (column := _spoilt_values(sheet, columns, market)) is not None:
        record = int(np.argmax(sheet.kinds[:, column] == Kind.WORD))
        labels, codes = sheet.labels(column)
        raise ValueError(
            f"{sheet.where(record, column)}: {labels[codes[record]]!r} is not a number; write "
            "bare numbers and leave gaps empty, or name the column in --row or --drop"
        )


def _row_labels(sheet: Sheet, given: Layout, free: list[int], text: list[int]) -> list[int]:
    """The columns that label a wide table's rows: those of text, and those named as identifiers."""
    row = {*text, *_named(sheet, free, "row", "identifier")} - {
        *_named(sheet, free, "aside", "replicate")
    }
    if free and (sheet.has_codes(free[0]) or _heads_labels(sheet, free[0])):
        row.add(free[0])
    if not row:
        return []
    market = [] if given.market is None else [given.market]
    # Columns ahead of a label, such as the wave of a survey, may complete the key.
    for columns in (sorted(row), sorted(row | {c for c in free if c < max(row)})):
        if _distinct_share(sheet, market + columns) == 1:
            _refuse_totals(sheet, columns[0])
            return columns
    if given.values and row == set(text):
        return []
    keys = record_keys(sheet, market + sorted(row))
    first, second = np.flatnonzero(keys == np.argmax(np.bincount(keys)))[:2]
    raise ValueError(
        f"{sheet.where(second)} has the same {sheet.listing(sorted(row))} as line "
        f"{sheet.lines[first]}; pass --row if both measure one row, else --market or --drop"
    )


def _heads_labels(sheet: Sheet, column: int) -> bool:
    """Whether the header marks this column as labels: with a gap, or a word before numbers."""
    if sheet.names is None or column:
        return False
    corner, *others = sheet.names
    return not corner or (not corner.isdecimal() and all(map(str.isdecimal, others)))


def _refuse_totals(sheet: Sheet, column: int) -> None:
    labels, codes = sheet.labels(column)
    if labels[codes[-1]].casefold() in {"total", "totals", "grand total", "sum"}:
        raise ValueError(
            f"{sheet.where(-1)} looks like a row of totals; delete it, "
            f"or keep it with --row {sheet.title(column)}"
        )
