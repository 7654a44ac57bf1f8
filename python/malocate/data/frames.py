"""pandas and Polars frames, in and out. Neither library is imported until a frame is made."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._types import Floats, Indices, Labels
from .roles import are_crossed, names_key, never_coincide, role_of

#: The names of a frame's index and of its columns; a tuple for an index of several levels.
type AxisNames = tuple[Hashable, Hashable]


class FrameCells(NamedTuple):
    rows: Indices
    cols: Indices
    values: Floats
    row_labels: Any
    col_labels: Any
    shape: tuple[int, int]
    axis_names: AxisNames


def library_of(frame: Any) -> str:
    return "pandas" if hasattr(frame, "iloc") else "polars"


def frame_cells(frame: Any, name: str) -> FrameCells:
    """The cells of a frame that is a matrix, or that lists one cell a line."""
    is_pandas = library_of(frame) == "pandas"
    if not (is_pandas or hasattr(frame, "get_columns")):
        raise TypeError(f"{name} is a {type(frame).__name__}; make it a pandas or a Polars frame")
    columns = [column for _, column in frame.items()] if is_pandas else frame.get_columns()
    if listing := _listing(columns, name):
        (row_labels, rows), (col_labels, cols) = (_numbered(key, name) for key in listing[:2])
        shape, names = (len(row_labels), len(col_labels)), (listing[0].name, listing[1].name)
        values = _numbers(listing[2], name)
        return FrameCells(rows, cols, values, row_labels, col_labels, shape, names)

    index, headings, names = None, frame.columns, (None, None)
    if is_pandas:
        index, names = frame.index, (_index_name(frame.index), _index_name(headings))
    elif len(columns) > 1 and _is_text(columns[0]) and columns[0].is_unique().all():
        # Polars has no index, so its users keep their labels in the first column.
        index, names, headings = columns.pop(0).to_list(), (headings[0], None), headings[1:]
    table = np.empty((len(frame), len(columns)))
    if not table.size:
        raise ValueError(f"{name} has no observations: its shape is {table.shape}")
    for position, column in enumerate(columns):
        table[:, position] = _numbers(column, name)
    seen = ~np.isnan(table)
    rows, cols = np.divmod(np.flatnonzero(seen), len(columns))
    return FrameCells(rows, cols, table[seen], index, headings, (len(frame), len(columns)), names)


def as_frame(
    table: Floats,
    row_labels: Labels | None,
    col_labels: Labels | None,
    axis_names: AxisNames,
    library: str,
) -> Any:
    """A matrix as a frame. In Polars, row labels that have a name make the first column."""
    if _checks.choice("library", library, ("pandas", "polars")) == "polars":
        import polars

        headings = col_labels and [str(label) for label in col_labels]
        frame = polars.DataFrame(table, schema=headings, orient="row")
        if row_labels is not None and isinstance(axis_names[0], str):
            frame.insert_column(0, polars.Series(axis_names[0], row_labels))
        return frame
    import pandas

    frame = pandas.DataFrame(table, copy=False)
    for axis, (labels, name) in enumerate(zip((row_labels, col_labels), axis_names, strict=True)):
        index = frame.axes[axis] if labels is None else pandas.Index(labels)
        frame = frame.set_axis(index if name is None else index.set_names(name), axis=axis)
    return frame


def _index_name(index: Any) -> Hashable:
    return tuple(index.names) if index.nlevels > 1 else index.name


def _listing(columns: list[Any], name: str) -> list[Any] | None:
    """The columns of row keys, column keys and values, if the frame lists one cell a line."""
    roles = [role_of(str(column.name)) for column in columns]
    if "row" in roles and "col" in roles:
        keys = [roles.index("row"), roles.index("col")]
        rest = [k for k in range(len(roles)) if k not in keys]
        rest = [k for k in rest if roles[k] not in {"aside", "replicate"}]
        if len(rest) != 1:
            raise ValueError(
                f"{name} lists one cell a line, so besides {columns[keys[0]].name!r} and "
                f"{columns[keys[1]].name!r} it needs just one column, of values; "
                f"it has {[columns[k].name for k in rest]}"
            )
        return [columns[k] for k in (*keys, *rest)]
    if len(columns) > 3 and "value" in roles:
        is_named = [role in {"row", "col", "factor"} for role in roles]
        keys = [k for k, named in enumerate(is_named) if named and _is_key(columns[k])]
        if len(keys) > 1 and len(columns) - roles.count("replicate") - roles.count("aside") > 3:
            raise _unclear(name, [columns[k] for k in keys])
        if len(keys) == 2:
            return [columns[k] for k in (*keys, roles.index("value"))]
    if len(columns) != 3 or _is_text(columns[2]) or not all(map(_is_key, columns[:2])):
        return None
    keys_of = columns[:2]
    codes = [_numbered(key, name)[1] for key in keys_of]
    # Text that recurs is neither a value nor the label of a matrix's row.
    if roles[2] == "value" or any(map(_is_text, keys_of)):
        if all(_is_label(key) for key in keys_of) or are_crossed(*codes):
            return columns
    elif not never_coincide(*codes):
        return None
    raise _unclear(name, keys_of)


def _unclear(name: str, keys: list[Any]) -> ValueError:
    return ValueError(
        f"{name} seems to list one cell a line, keyed by "
        f"{' and '.join(repr(key.name) for key in keys)}: keep three columns, named row, col and "
        "value; if it is a matrix, pass it as an array"
    )


def _is_label(column: Any) -> bool:
    """Whether a column is a key by its name or its type, whatever the other columns hold."""
    is_numbers = _cells(column).dtype.kind in "iuf"
    return not is_numbers or not isinstance(column.name, str) or names_key(column.name)


def _cells(column: Any) -> NDArray[Any]:
    cells = column.to_numpy()
    if cells.dtype == object and library_of(column) == "pandas":
        return column.to_numpy(na_value=np.nan)
    return cells


def _is_text(column: Any) -> bool:
    cells = _cells(column)
    return cells.dtype.kind in "OU" and any(isinstance(cell, str) for cell in cells)


def _is_key(column: Any) -> bool:
    """Whether a column holds labels that recur: text, dates, or whole numbers without a gap."""
    cells = _cells(column)
    if cells.dtype.kind == "f" and not np.all(cells == cells.round()):
        return False
    return not _has_gaps(column) and len(set(column.to_list())) < len(cells)


def _has_gaps(column: Any) -> bool:
    return bool(column.isna().any() if library_of(column) == "pandas" else column.null_count())


def _numbered(key: Any, name: str) -> tuple[list[Any], Indices]:
    """A key's distinct labels, text as it appears and others in order, and each line's."""
    if _has_gaps(key):
        raise ValueError(f"column {key.name!r} of {name} has a line without a label")
    lines = key.to_list()
    labels = list(dict.fromkeys(lines)) if _is_text(key) else sorted(set(lines))
    places = {label: place for place, label in enumerate(labels)}
    return labels, np.fromiter(map(places.__getitem__, lines), np.int64, len(lines))


def _numbers(column: Any, name: str) -> Floats:
    """With NaN for every kind of missing value."""
    where = f"column {column.name!r} of {name}"
    if _is_text(column):
        raise ValueError(f"{where} holds text, not numbers")
    return _checks.measurements(where, _cells(column))
