"""What is known of each row or column beside its measurements: numbers, categories and gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Indices, Labels
from .labels import decode_label, distinct, encode_label, listed, places

type Table = NDArray[np.floating[Any]]

_DAY = np.timedelta64(1, "D")
_DATES = {"date", "datetime", "datetime64", "Timestamp", "Period"}
_DURATIONS = {"timedelta", "timedelta64", "Timedelta"}


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """A table with a line for each row or column of a matrix."""

    #: In the narrowest float type that is exact. NaN is a gap, and a date is days since 1970.
    values: Table
    #: The columns' names, or their numbers.
    names: Labels
    #: By column number, the categories of a column whose values are positions among them.
    levels: dict[int, Labels]

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Features({len(self):,} lines, {len(self.names):,} columns)"

    def column(self, number: int) -> list[Any]:
        """One column's numbers or categories, with None in the gaps."""
        cells = [None if cell != cell else cell for cell in self.values[:, number].tolist()]
        if (levels := self.levels.get(number)) is None:
            return cells
        return [None if cell is None else levels[int(cell)] for cell in cells]

    def take(self, lines: Indices) -> Features:
        """The given lines, in which -1 stands for a line of gaps."""
        values = np.full((len(lines), len(self.names)), np.nan, self.values.dtype)
        values[lines >= 0] = self.values[lines[lines >= 0]]
        return replace(self, values=values)

    def without(self, number: int) -> Features:
        levels = {at - (at > number): found for at, found in self.levels.items() if at != number}
        names = self.names[:number] + self.names[number + 1 :]
        return Features(np.delete(self.values, number, axis=1), names, levels)

    def encode(self) -> tuple[dict[str, Any], Table]:
        levels = [[number, encode_label(found)] for number, found in self.levels.items()]
        return {"names": encode_label(self.names), "levels": levels}, self.values

    @classmethod
    def decode(cls, content: dict[str, Any], values: Table) -> Features:
        levels = {number: decode_label(found) for number, found in content["levels"]}
        return cls(values, decode_label(content["names"]), levels)


def read_features(name: str, given: Any) -> Features:
    """From an array, a series, or a pandas or Polars frame. `name` is what errors blame."""
    if isinstance(given, Features):
        return given
    if hasattr(given, "to_series") and not hasattr(given, "columns"):  # a pandas index
        given = given.to_series()
    if hasattr(given, "to_frame"):
        given = given.to_frame()
    if hasattr(given, "columns"):
        names = distinct(f"the header of {name}", tuple(given.columns))
        return _read_frame(given, names)
    return _read_array(name, given)


def stacked(parts: Sequence[Features]) -> Features:
    """The lines of all `parts`. Columns match by name, and are gaps where a part lacks them."""
    names = tuple(dict.fromkeys(name for part in parts for name in part.names))
    categorical = {part.names[number] for part in parts for number in part.levels}
    wide = np.result_type(*{part.values.dtype for part in parts}, np.float32)
    values = np.full((sum(map(len, parts)), len(names)), np.nan, wide)
    cells: dict[int, list[Any]] = {at: [] for at, name in enumerate(names) if name in categorical}
    first = 0
    for part in parts:
        values[first : first + len(part), places(part.names, names)] = part.values
        first += len(part)
        own = places(names, part.names)
        for at, column in cells.items():
            column += part.column(int(own[at])) if own[at] >= 0 else [None] * len(part)
    levels = {}
    for at, column in cells.items():
        values[:, at], levels[at] = _categories(column)
    return Features(_narrowed(values), names, levels)


def require_alike(known: Features, added: Features) -> None:
    """Refuses later lines whose columns are not those of the lines before."""
    own = places(added.names, known.names)
    if unknown := [name for name, at in zip(added.names, own, strict=True) if at < 0]:
        raise ValueError(
            f"features has the columns {listed(unknown)}, but the axis has {listed(known.names)}"
        )
    for number, levels in added.levels.items():
        if own[number] not in known.levels and not np.isnan(known.values[:, own[number]]).all():
            raise ValueError(
                f"the feature {added.names[number]!r} holds numbers, not {listed(levels)}"
            )


def _read_array(name: str, given: Any) -> Features:
    if hasattr(given, "toarray"):
        given = given.toarray()
    array = np.asanyarray(given)
    if array.dtype.kind in "US" and not isinstance(given, np.ndarray):
        array = np.array(given, object)  # or else numbers beside text would become text
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be a table or one column, but has shape {array.shape}")
    if array.dtype.kind == "c":
        raise ValueError(f"{name} holds complex values; only real numbers are supported")
    if array.ndim == 1:
        array = array[:, None]
    if isinstance(array, np.ma.MaskedArray):
        gap: Any = np.nan if array.dtype.kind in "biuf" else None
        array = np.where(np.ma.getmaskarray(array), gap, array.data)
    names = tuple(range(array.shape[1]))
    if array.dtype.kind in "biuf":
        return Features(_narrowed(array), names, {})
    return _from_columns([_read_column(column) for column in array.T], names, len(array))


def _read_frame(frame: Any, names: Labels) -> Features:
    is_pandas = hasattr(frame, "iloc")
    types = set(frame.dtypes)
    if all(
        (isinstance(t, np.dtype) and t.kind in "biuf")
        if is_pandas
        else (t.is_integer() or t.is_float())
        for t in types
    ):  # thousands of markers are read in one step
        table = frame.to_numpy(np.result_type(*types, np.int8)) if is_pandas else frame.to_numpy()
        return Features(_narrowed(table), names, {})
    columns = []
    for series in (column for _, column in frame.items()) if is_pandas else frame:
        declared = str(series.dtype) == "category"
        cells = series.to_numpy()
        if is_pandas and (declared or cells.dtype == object):
            cells = series.astype(object).to_numpy(na_value=None)
        columns.append(_categories(cells.tolist()) if declared else _read_column(cells))
    return _from_columns(columns, names, len(frame))


def _from_columns(columns: Sequence[tuple[Floats, Labels]], names: Labels, size: int) -> Features:
    values = np.array([cells for cells, _ in columns]).reshape(len(names), size).T
    levels = {number: found for number, (_, found) in enumerate(columns) if found}
    return Features(_narrowed(values), names, levels)


def _read_column(cells: NDArray[Any]) -> tuple[Floats, Labels]:
    """A column as numbers, and its categories if it has any."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64), ()
    if cells.dtype.kind in "Mm":
        since = cells - np.datetime64("1970-01-01") if cells.dtype.kind == "M" else cells
        return since / _DAY, ()
    codes, levels = _categories(cells.tolist())
    kinds = {type(level).__name__ for level in levels}
    if kinds == {"bool"}:
        return codes, levels
    if all(isinstance(level, Number | np.bool_) for level in levels) and not kinds & _DURATIONS:
        numbers = np.array(levels, np.float64)
    elif kinds <= _DATES or kinds <= _DURATIONS:
        numbers = np.array([_read_column(np.array([_moment(level)]))[0][0] for level in levels])
    else:
        return codes, levels
    return np.append(numbers, np.nan)[np.nan_to_num(codes, nan=-1).astype(np.int64)], ()


def _moment(time: Any) -> Any:
    """A date or a duration of any library as NumPy's, in universal time."""
    time = getattr(time, "start_time", time)
    if type(time).__name__ in _DURATIONS:
        return np.timedelta64(time)
    if getattr(time, "tzinfo", None) is not None:
        time = time.replace(tzinfo=None) - time.utcoffset()
    return np.datetime64(time)


def _categories(cells: Sequence[Any]) -> tuple[Floats, Labels]:
    levels = tuple(cell for cell in dict.fromkeys(cells) if not _is_gap(cell))
    codes = places(cells, levels)
    return np.where(codes < 0, np.nan, codes), levels


def _is_gap(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell or cell == ""


def _narrowed(values: NDArray[Any]) -> Table:
    """A copy in the narrowest exact type, in which a marker takes two bytes."""
    if values.dtype.itemsize == 1:
        return values.astype(np.float16, order="C")
    with np.errstate(over="ignore"):
        for dtype in (np.float16, np.float32):
            narrow: Any = values.astype(dtype, order="C")
            if ((narrow == values) | (values != values)).all():
                return narrow
    return values.astype(np.float64, order="C")
