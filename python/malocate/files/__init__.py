"""Reading and writing tables: CSV, TSV, xlsx, Parquet, .npy and Matrix Market.

Reading runs `formats` (a file's cells) → `sheet` (header and columns) → `layout` (what each
column is for) → `reading` (observations per market).
"""

from .lines import Lines, read_labels, read_lines
from .options import ReadOptions
from .reading import Table, read_table

__all__ = ["Lines", "ReadOptions", "Table", "read_labels", "read_lines", "read_table"]
