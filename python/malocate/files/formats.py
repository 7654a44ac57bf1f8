"""A file's grid of cells, read by the library that suits its format."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from .grid import Grid, collect
from .options import ReadOptions

# In order of preference: where commas split the lines as well as another mark, they are decimal.
_DELIMITERS = "\t;|,"
_SAMPLE_LINES = 50
# From this size on, Arrow's speed repays the time to import it.
_LARGE_FILE_BYTES = 4_000_000


def read_grid(path: Path, options: ReadOptions) -> Grid:
    suffix = path.suffix.lower()
    if suffix in {".xlsx", ".xlsm"}:
        from .workbook import read_workbook

        return read_workbook(path, options.sheet)
    if suffix in {".parquet", ".pq"}:
        from .columnar import read_parquet

        return read_parquet(path)
    if suffix in {".xls", ".ods", ".numbers"}:
        raise ValueError(f"{path}: {suffix} files are not supported; save it as .xlsx or .csv")
    return _read_text(path, options)


def _read_text(path: Path, options: ReadOptions) -> Grid:
    try:
        with path.open(encoding=options.encoding or "utf-8-sig", newline="") as file:
            sample = list(itertools.islice(file, _SAMPLE_LINES))
            delimiter = options.delimiter or _find_delimiter(sample)
            is_large = path.stat().st_size >= _LARGE_FILE_BYTES
            if is_large and not options.encoding and delimiter in _DELIMITERS:
                from .columnar import read_regular_text

                if grid := read_regular_text(path, delimiter):
                    return grid
            lines: Iterable[str] = itertools.chain(sample, file)
            if delimiter == " ":
                lines = (line.strip() + "\n" for line in lines)
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            rows = (
                (reader.line_num, row) for row in reader if len(row) > 1 or "".join(row).strip()
            )
            return collect(path, rows, delimiter)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {options.encoding or 'UTF-8'} text; save it as UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {options.encoding} is not a known encoding") from None
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: a quote is misplaced: {error}") from None


def _find_delimiter(sample: list[str]) -> str:
    """The mark that splits the most lines into equally many fields."""
    unquoted = ["".join(line.split('"')[::2]) for line in sample]

    def agreement(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in unquoted if delimiter in line)
        return max(counts.values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else " "
