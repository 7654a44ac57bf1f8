"""The files that a market's description names, each read once."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from .. import _checks
from ..files import Lines, ReadOptions, Table, read_lines, read_table
from .matching import suggestion
from .output import note

#: What may become of a line whose label no market has.
UNMATCHED = ("refuse", "skip", "add")
_KEYS = ("file", "unmatched", *(option.name for option in fields(ReadOptions)))


@dataclass(frozen=True, eq=False)
class LinesFile:
    """A table with a line for each row or column."""

    parts: dict[str, Lines]
    unmatched: str

    @property
    def path(self) -> Path:
        return next(iter(self.parts.values())).path

    @property
    def market_name(self) -> str | None:
        return next(iter(self.parts.values())).market_name


@dataclass
class Sources:
    """A file is given by its name, or as a table of `file` and the options for reading it."""

    folder: Path
    #: For the files that do not say.
    unmatched: str = "refuse"
    _tables: dict[object, Table] = field(default_factory=dict)
    _lines: dict[object, LinesFile] = field(default_factory=dict)

    def table(self, key: str, given: object, **defaults: object) -> Table:
        if isinstance(given, Table):
            return given
        wanted = self._parsed(key, given, defaults)[:2]
        if wanted not in self._tables:
            with _spelling_options(wanted[0]):
                self._tables[wanted] = read_table(*wanted)
            note(self._tables[wanted].summary)
        return self._tables[wanted]

    def lines(self, key: str, given: object) -> LinesFile:
        path, options, unmatched = self._parsed(key, given, {})
        if (wanted := (key, path, options, unmatched)) not in self._lines:
            with _spelling_options(path):
                parts = read_lines(path, options, labels_only=key.endswith("_labels"))
            if key.endswith("_positions"):
                parts = {name: lines.as_positions() for name, lines in parts.items()}
            self._lines[wanted] = LinesFile(parts, unmatched)
            note(next(iter(parts.values())).summary)
        return self._lines[wanted]

    def _parsed(
        self, key: str, given: Any, defaults: Mapping[str, object]
    ) -> tuple[Path, ReadOptions, str]:
        if isinstance(given, str) and (given.isdecimal() or not given):
            raise ValueError(f"{key} = {given!r} names no file; write a number without quotes")
        settings = {**defaults, "file": given} if isinstance(given, str) else given
        if not isinstance(settings, dict) or not isinstance(settings.get("file"), str):
            raise TypeError(f'{key} needs a file, as "name.csv" or {{ file = "name.csv", ... }}')
        refuse_unknown(settings, _KEYS)
        unmatched = _checks.choice(
            "unmatched", settings.get("unmatched", self.unmatched), UNMATCHED
        )
        return self.folder / settings["file"], ReadOptions.of(settings), unmatched


@contextmanager
def _spelling_options(path: Path) -> Iterator[None]:
    """The reader's remedies name command-line options, which go beside the file's name here."""
    try:
        yield
    except ValueError as error:
        if not (option := re.search(r" --(?:no-)?([a-z][a-z-]+)", str(error))):
            raise
        example = f'{{ file = "{path.name}", {option[1].replace("-", "_")} = ... }}'
        raise ValueError(f"{error}; this file takes its options as {example}") from None


def refuse_unknown(section: object, known: Collection[str]) -> None:
    if not isinstance(section, dict):
        raise TypeError(f"expected a section of keys, not {section!r}")
    for key in section:
        if key not in known:
            hint = suggestion(key, known) or f"; the keys here are {', '.join(known)}"
            raise ValueError(f"unknown key {key!r}{hint}")
