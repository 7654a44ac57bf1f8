"""The grid of a delimited text file. Arrow reads it, and makes no Python object for a cell."""

import gzip
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.csv

from .. import _checks
from .._types import Indices
from .arrays import number_array, numbers_of, plain_numbers, text_array
from .grid import Grid
from .options import ReadOptions

# In order of preference: where commas split the lines as well as another mark, they are decimal.
_DELIMITERS = ("\t", "::", ";", "|", ",")
_SAMPLE_LINES = 50
# Stands for a delimiter that Arrow cannot take, as it is not one ASCII character.
_UNIT_SEPARATOR = "\x1f"
_QUOTED = '"[^"]*(?:""[^"]*)*"'
_BLOCK_BYTES = 1 << 24


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, unpacked if its name ends in .gz, with a line feed at each line's end."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig") as file:
            return file.read()
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text; save it as UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known encoding") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a readable gzip file: {error}") from None


def is_one_column(path: Path, encoding: str | None = None) -> bool:
    """Whether nothing but spaces could split a text file's lines."""
    sample = _sample(read_text(path, encoding))
    delimiter = _find_delimiter(sample)
    return delimiter == " " or 2 * sum(delimiter in line for line in sample) <= len(sample)


def read_delimited(path: Path, options: ReadOptions) -> Grid:
    text = read_text(path, options.encoding)
    if not text or text.isspace():
        raise ValueError(f"{path} is empty")
    delimiter = options.delimiter or _find_delimiter(_sample(text))
    text, mark = _regular(text if text.endswith("\n") else text + "\n", delimiter)
    _check_quotes(path, text, mark)
    width = Counter(line.count(mark) + 1 for line in _sample(text)).most_common(1)[0][0]
    content = text.encode()
    del text
    table, spaces = _records(path, content, mark, width)

    fields = [chunk for column in table.columns for chunk in column.chunks]
    # The empty cell comes first, so that its code is 0.
    encoded = pyarrow.concat_arrays([text_array([""]), *fields]).dictionary_encode()
    cells, codes = encoded.dictionary, numbers_of(encoded.indices)[1:].reshape(table.shape[::-1]).T
    ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    lines = np.arange(len(codes))
    if len(ends) > len(codes):  # some quoted cells span lines
        breaks = numbers_of(pyarrow.compute.count_substring(cells, "\n"))[codes].sum(axis=1)
        lines += np.cumsum(breaks) - breaks
    kept = np.diff(ends, prepend=-1)[lines] > 1
    kept[spaces] = False
    if not kept.all():
        codes, lines = codes[kept], lines[kept]
    numbers = plain_numbers(cells)
    return Grid(_Cells(cells), numbers, codes, lines + 1, delimiter)


class _Cells:
    def __init__(self, texts: Any) -> None:
        self._texts = texts

    def __getitem__(self, code: int) -> str:
        return self._texts[code].as_py()


def _sample(text: str) -> list[str]:
    """The first lines that are not blank, without what they quote."""
    lines = zip(range(_SAMPLE_LINES), re.finditer(r"[^\n]+", text), strict=False)
    return ["".join(line[0].split('"')[::2]) for _, line in lines]


def _find_delimiter(sample: list[str]) -> str:
    """The mark that splits the most lines into equally many fields."""

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in sample if delimiter in line)
        return max(counts.values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else " "


def _regular(text: str, delimiter: str) -> tuple[str, str]:
    """The text with one ASCII mark between fields, and no space before a quote; and that mark."""
    mark = delimiter if len(delimiter) == 1 and delimiter.isascii() else _UNIT_SEPARATOR
    if delimiter == " ":
        text = "\n".join(map(str.strip, text.split("\n")))
        text = re.sub(rf"({_QUOTED})|( ) +", r"\1\2", text) if "  " in text else text
    elif mark != delimiter:
        pieces = re.split(f"({_QUOTED})", text)
        pieces[::2] = [piece.replace(delimiter, mark) for piece in pieces[::2]]
        text = "".join(pieces)
    if delimiter != " " and ' "' in text:
        opening = rf"(?<![^\n{re.escape(mark)}])"
        text = re.sub(rf"{opening} *({_QUOTED})", r"\1", text)
    return text, mark


def _check_quotes(path: Path, text: str, mark: str) -> None:
    """Arrow would take a quote that is never closed, and the lines that it swallows."""
    if '"' not in text:
        return
    ends = rf"\n\x{ord(mark):02x}"
    fields = rf'(?:(?:{_QUOTED}|[^"{ends}][^{ends}]*|)[{ends}])*'
    if not pyarrow.compute.match_substring_regex(text_array([text]), f"^{fields}$")[0].as_py():
        sound = re.match(fields + "+", text)
        line = text.count("\n", 0, sound.end() if sound else 0) + 1
        raise ValueError(f"{path}, line {line}: a quote is misplaced, or never closed")


def _records(path: Path, content: bytes, mark: str, width: int) -> tuple[Any, Indices]:
    """Every record, the shorter ones padded with empty cells, and which hold nothing but spaces."""
    table, others = _parse(content, mark, width)
    if not others:
        return table, np.empty(0, np.int64)
    total, widest = len(table) + len(others), max(width, *(row.actual_columns for row in others))
    _checks.dense_size(str(path), (total, widest))
    padded = "".join(row.text + mark * (widest - row.actual_columns) + "\n" for row in others)
    rest, _ = _parse(padded.encode(), mark, widest)
    blanks = [text_array([""] * len(table))] * (widest - width)
    table = pyarrow.Table.from_arrays([*table.columns, *blanks], names=rest.column_names)
    is_other = np.zeros(total, bool)
    is_other[[row.number - 1 for row in others]] = True
    order = np.argsort(np.argsort(is_other, kind="stable"))
    spaces = [row.number - 1 for row in others if row.actual_columns == 1 and row.text.isspace()]
    return pyarrow.concat_tables([table, rest]).take(number_array(order)), np.array(spaces, int)


def _parse(content: bytes, mark: str, width: int) -> tuple[Any, list[Any]]:
    """The records of `width` fields, and the others."""
    others: list[Any] = []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    names = [str(column) for column in range(width)]
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(content),
        # Arrow numbers the records that it sets aside only when it works on one thread.
        pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=mark,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(default_column_type=pyarrow.large_string(), check_utf8=False),
    )
    return table, others
