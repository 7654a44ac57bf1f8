"""Which columns of a sheet identify rows, columns and markets, and which hold values."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from ..data.roles import are_crossed, names_key, role_of
from .keys import (
    distinct_share,
    is_determined,
    is_key,
    record_keys,
    refuse_totals,
    separating,
)
from .numerals import Kind
from .options import ReadOptions
from .sheet import Sheet

# Seconds since 1970 have exceeded this since 1973.
_TIMESTAMP = 1e8
# From this many lines on, labels that never recur are no accident.
_MANY_LINES = 20
#: The roles of columns that describe how an experiment was laid out.
_DESIGN = ("replicate", "plot", "factor")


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
    dropped = set(sheet.select(options.drop + options.features))
    if options.traits:
        if values:
            raise ValueError("--traits takes the place of --value and --columns")
        values = sheet.select(options.traits)
    if options.columns:
        values = [column for column in values if column not in {*dropped, *row, market}]
    taken = [*row, *col, *values, market]
    if repeated := [column for column in taken if column is not None and taken.count(column) > 1]:
        raise ValueError(f"{sheet.path}: column {sheet.title(repeated[0])} is given two roles")
    free = sorted(set(range(sheet.width)) - dropped - set(taken))
    if market is None and (named := _named(sheet, free, "market")):
        market = named[0]
        free.remove(market)

    asks_long = options.layout == "long" or bool(col) or options.value is not None or options.traits
    asks_wide = options.layout == "wide" or bool(options.columns)
    if asks_long and asks_wide:
        raise ValueError("--col and --value describe a long table, and --columns a wide one")
    if asks_long or (not asks_wide and _is_long(sheet, row, free, market)):
        layout = _long(sheet, Layout(row, col, values, market), free)
    else:
        layout = _wide(sheet, Layout(row, [], values, market), free)
        if len(layout.values) == 1 and not (asks_wide or row):
            raise ValueError(
                f"{sheet.path} has only one column of numbers, {sheet.title(layout.values[0])}; "
                "if it lists one cell a line, pass --row, --col and --value from "
                f"{sheet.listing(free)}; else --layout wide"
            )
    _refuse_false_repeats(sheet, layout, free)
    return layout


def row_descriptions(
    sheet: Sheet, layout: Layout, options: ReadOptions, everything: bool
) -> list[int]:
    """The `features` and, with `everything`, all other columns that have one entry for a row."""
    keys = [*layout.row, *([] if layout.market is None else [layout.market])]
    features = sheet.select(options.features)
    others = set(range(sheet.width)) - {*keys, *layout.col, *layout.values} if everything else ()
    columns = sorted({*features, *others})
    if layout.row and distinct_share(sheet, keys) < 1:
        varying = {column for column in columns if not is_determined(sheet, column, keys)}
        if unfit := [column for column in features if column in varying]:
            raise ValueError(
                f"{sheet.path}: {sheet.title(unfit[0])} differs between the lines of one "
                f"{sheet.listing(layout.row)}, so it is no feature of the rows"
            )
        return [column for column in columns if column not in varying]
    return columns


def _refuse_false_repeats(sheet: Sheet, layout: Layout, free: list[int]) -> None:
    """Lines with one key are averaged, which is wrong if a site or a year tells them apart."""
    keys = [*layout.row, *layout.col, *([] if layout.market is None else [layout.market])]
    unused = sorted(set(free) - {*keys, *layout.values})
    replicates = _named(sheet, unused, "replicate")
    harmless = [*replicates, *_named(sheet, unused, "aside", "plot")]
    if "request" in (sheet.names or ()):  # a sheet for answers, whose items number its lines
        harmless += _named(sheet, unused, "col")
    suspects = [c for c in unused if c not in harmless and not _is_frame_index(sheet, c)]
    if layout.row and (found := separating(sheet, keys, suspects, replicates)):
        column, first, second = found
        name = sheet.title(column)
        raise ValueError(
            f"{sheet.where(second)} has the same {sheet.listing(keys)} as line "
            f"{sheet.lines[first]}, but another {name}; pass --market {name}, or add it to --row "
            f"or --col, or pass --drop {name} if such lines are replicates"
        )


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
    if column or sheet.names is None:
        return False
    if sheet.names[0] not in {"", "Unnamed: 0"} and sheet.index_width != 1:
        return False
    return sheet.width > 3 and not sheet.is_text(0) and distinct_share(sheet, [0]) == 1


def _spoilt_values(sheet: Sheet, columns: list[int], market: int | None) -> int | None:
    """The first column of text that resembles values, and that no row needs for its label."""
    keys = [] if market is None else [market]
    identifiers = _named(sheet, columns, "row", "identifier")
    for column in columns:
        if column == columns[0] or column in identifiers:
            keys.append(column)
        elif sheet.is_text(column):
            if sheet.resembles_values(column) and distinct_share(sheet, keys) == 1:
                return column
            keys.append(column)
    return None


def _candidates(sheet: Sheet, free: list[int], needed: int) -> list[int]:
    """What may be a long table's keys or values: no notes, times, index or empty columns."""
    asides = _named(sheet, free, "aside") + [c for c in free[:1] if _is_frame_index(sheet, c)]
    kept = [column for column in free if column not in asides and sheet.kinds[:, column].any()]
    # A trial at one site has nothing but its blocks for a second key.
    replicates = _named(sheet, kept, "replicate")
    if len(kept) - len(replicates) >= needed:
        kept = [column for column in kept if column not in replicates]
    if sheet.names is None and len(kept) == 4:  # user, item, rating, time
        return kept[
            : 4 - bool(sheet.delimiter == "::" or np.all(sheet.plain(kept[3]) > _TIMESTAMP))
        ]
    return kept


def _is_long(sheet: Sheet, row: list[int], free: list[int], market: int | None) -> bool:
    if (row or _named(sheet, free, "row")) and _named(sheet, free, "col"):
        return True
    columns = row + _candidates(sheet, free, 3 - bool(row))
    text = [column for column in columns if column in row or sheet.is_text(column)]
    if len(text) >= max(len(columns) - 1, 2):
        return bool(row) or _spoilt_values(sheet, columns, market) is None
    first = row or columns[:1]
    rest = columns[len(first) :]
    if not 2 <= len(rest) <= 4:
        return False
    repeats = distinct_share(sheet, first) < 1
    if _named(sheet, columns, "value"):
        users = _named(sheet, columns, "row")
        return len(rest) == 2 or repeats or bool(users and distinct_share(sheet, users) < 1)

    # A long table opens with two keys that each repeat; so may a narrow table of whole numbers.
    if not (repeats and (row or is_key(sheet, first[0])) and is_key(sheet, rest[0])):
        return False
    if not row and distinct_share(sheet, rest[:1]) == 1:
        return False
    pairs_differ = len(sheet.lines) >= _MANY_LINES and distinct_share(sheet, first + rest[:1]) > 0.9
    if len(rest) > 2 and (row or not pairs_differ):
        return False
    # Behind an index, three columns of numbers are as likely to be a matrix with numbered rows.
    numbers_tell = (pairs_differ or not is_key(sheet, rest[1])) and not _is_frame_index(sheet, 0)
    if len(rest) == 2 and (text or numbers_tell or sheet.delimiter == "::"):
        return True
    raise ValueError(
        f"{sheet.path} may list one cell a line or hold a matrix of {len(columns)} columns; "
        f"pass --layout wide, or --row, --col and --value from {sheet.listing(columns)}"
    )


def _long(sheet: Sheet, given: Layout, free: list[int]) -> Layout:
    row = given.row or _named_key(sheet, free, "row")
    col = given.col or _named_key(sheet, free, "col")
    values = given.values or _named(sheet, free, "value")
    rest = [column for column in free if column not in row + col + values]
    rest = _candidates(sheet, rest, (not row) + (not col) + (not values))
    guessed = [not row, not col]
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
    found = {"--row": row, "--col": col, "--value": given.values or len(values) == 1}
    if missing := [option for option, columns in found.items() if not columns]:
        raise ValueError(
            f"{sheet.path} lists one cell a line, but its columns' roles are unclear; pass "
            f"{' and '.join(missing)} (and --market, if any) from {sheet.listing(free)}"
        )
    for key, other, is_guess in zip((row, col), (col, row), guessed, strict=True):
        if is_guess and not _may_be_key(sheet, key[0], other):
            raise ValueError(
                f"{sheet.path}: {sheet.title(key[0])} may be a key, or a plot's number or a second "
                f"measurement; pass --row, --col and --value from {sheet.listing(free)}, "
                "or --layout wide"
            )
    return Layout(row, col, values, given.market)


def _may_be_key(sheet: Sheet, column: int, other: list[int]) -> bool:
    """Whether a column that is all there is left for a key also behaves like one."""
    role = role_of(sheet.title(column))
    if role == "factor" and sheet.is_text(column):  # each line may have been grown just once
        return True
    is_serial = len(sheet.lines) >= _MANY_LINES and distinct_share(sheet, [column]) == 1
    if role in {"plot", "value"} or (is_serial and sheet.names):
        return False
    if names_key(sheet.title(column)) or not sheet.names or sheet.is_text(column):
        return True
    return are_crossed(record_keys(sheet, [column]), record_keys(sheet, other))


def _wide(sheet: Sheet, given: Layout, free: list[int]) -> Layout:
    text = [column for column in free if sheet.is_text(column)]
    notes = _named(sheet, text, "aside")
    if not (given.row or given.values):
        _refuse_spoilt_values(sheet, [c for c in free if c not in notes], given.market)
    row = given.row or _row_labels(sheet, given, free, text)
    if given.values:
        return Layout(row, [], given.values, given.market)
    unused = notes + _named(sheet, free, "replicate", "plot")
    values = [column for column in free if column not in row + unused]
    if not values:
        split = f" when split at {sheet.delimiter!r}; check --delimiter" if sheet.width < 2 else ""
        raise ValueError(f"{sheet.path} has no column of numbers{split if sheet.delimiter else ''}")
    if factors := [column for column in _named(sheet, values, "factor") if is_key(sheet, column)]:
        raise ValueError(
            f"{sheet.path}: {sheet.title(factors[0])} may be a label or a measurement; "
            "name it in --row, --market, --drop or --columns"
        )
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
    row = {*text, *_named(sheet, free, "row", "identifier")} - {*_named(sheet, free, "aside")}
    row |= {column for column in free if column < sheet.index_width}
    if free and (sheet.has_codes(free[0]) or _heads_labels(sheet, free[0])):
        row.add(free[0])
    design = [column for column in _named(sheet, free, *_DESIGN) if is_key(sheet, column)]
    row |= {*takewhile(lambda c: c in row or c in design or _counts_lines(sheet, c, row), free)}
    if not row:
        return []
    market = [] if given.market is None else [given.market]
    # Columns ahead of a label, such as the wave of a survey, may complete the key.
    ahead = {column for column in free if column < max(row) and is_key(sheet, column)}
    for columns in (sorted(row), sorted(row | ahead)):
        if distinct_share(sheet, market + columns) == 1 and (given.values or columns != free):
            refuse_totals(sheet, columns[0])
            return columns
    if row == set(free) and not given.values:
        return free
    if given.values and row == set(text):
        return []
    keys = record_keys(sheet, market + sorted(row))
    first, second = np.flatnonzero(keys == np.argmax(np.bincount(keys)))[:2].tolist()
    raise ValueError(
        f"{sheet.where(second)} has the same {sheet.listing(sorted(row))} as line "
        f"{sheet.lines[first]}; pass --row if both measure one row, else --market or --drop"
    )


def _counts_lines(sheet: Sheet, column: int, labels: set[int]) -> bool:
    """Whether the column numbers the lines, as plots are numbered, next to a label."""
    is_next = column + 1 in labels or column - 1 in labels
    return (
        is_next
        and len(sheet.lines) >= _MANY_LINES
        and bool(np.all(np.diff(sheet.plain(column)) == 1))
    )


def _heads_labels(sheet: Sheet, column: int) -> bool:
    """Whether the header marks this column as labels: with a gap, or a word before numbers."""
    if sheet.names is None or column:
        return False
    corner, *others = sheet.names
    return not corner or (not corner.isdecimal() and all(map(str.isdecimal, others)))
