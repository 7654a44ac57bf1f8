"""A file's grid of cells, read by the library that suits its format."""

from pathlib import Path

from .grid import Grid
from .options import ReadOptions


def suffix_of(path: Path) -> str:
    """The ending that tells a file's format, behind any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def read_grid(path: Path, options: ReadOptions) -> Grid:
    suffix = suffix_of(path)
    if suffix in {".xlsx", ".xlsm"}:
        from .workbook import read_workbook

        return read_workbook(path, options.sheet)
    if suffix in {".parquet", ".pq"}:
        from .parquet import read_parquet

        return read_parquet(path)
    if suffix in {".xls", ".ods", ".numbers"}:
        raise ValueError(f"{path}: {suffix} files are not supported; save it as .xlsx or .csv")
    if suffix in {".zip", ".bz2", ".xz", ".zst", ".7z", ".npz"}:
        raise ValueError(f"{path}: of packed files only .gz is read; unpack it first")
    from .text import read_delimited

    return read_delimited(path, options)
