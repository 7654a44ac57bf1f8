"""What a user may say about a file that does not speak for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from .. import _checks

_CHOICES: dict[str, tuple[object, ...]] = {
    "layout": ("long", "wide"),
    "header": (True, False),
    "empty_rows": ("keep", "skip"),
    "decimal": (".", ","),
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Whatever is left unset is worked out from the file.

    A column is given by its name in any letter case, or by its position from 1. Lists of columns
    also take inclusive ranges such as ``first:last``.
    """

    layout: Literal["long", "wide"] | None = None
    #: The columns that together identify a matrix row.
    row: tuple[str, ...] = ()
    #: Long tables: the columns that together identify a matrix column.
    col: tuple[str, ...] = ()
    #: Long tables: the column of measurements.
    value: str | None = None
    #: Long tables: several columns of measurements, each of which makes a market.
    traits: tuple[str, ...] = ()
    #: Columns that describe the rows, such as a respondent's age.
    features: tuple[str, ...] = ()
    #: The column that splits the table into markets.
    market: str | None = None
    #: Wide tables: the only columns that hold measurements.
    columns: tuple[str, ...] = ()
    #: Columns to leave out.
    drop: tuple[str, ...] = ()
    #: What stands for a missing value, besides an empty cell and the usual names such as NA.
    missing: tuple[str, ...] = ()
    header: bool | None = None
    #: What an empty row means in a table without row labels.
    empty_rows: Literal["keep", "skip"] | None = None
    sheet: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """The options among `settings`, in which a list of one column may be just that column."""
        options: dict[str, Any] = {}
        for option in fields(cls):
            if (given := settings.get(option.name)) is None:
                continue
            if option.default == ():
                given = tuple(map(str, given if isinstance(given, list) else [given]))
            elif option.name in _CHOICES:
                given = _checks.choice(option.name, given, _CHOICES[option.name])
            elif isinstance(given, list | dict):
                raise TypeError(f"{option.name} takes one name, not {given!r}")
            else:
                given = str(given)
            options[option.name] = given
        return cls(**options)
