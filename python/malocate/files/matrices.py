"""Writing completed matrices, a line per matrix row or a line per cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._types import Floats, Indices, Labels
from .labels import as_text
from .writing import MATRIX_FORMATS, Column, Text, write_columns, write_matrix

_DIGITS = 6
# Higher powers of ten are not exact in float64.
_MOST_DECIMALS = 22


@dataclass(frozen=True)
class Matrix:
    values: Floats
    row_labels: Labels | None
    col_labels: Labels | None


@dataclass(frozen=True)
class Cells:
    """Some cells of one market, and numbers about each under their headings."""

    rows: Indices
    cols: Indices
    row_labels: Sequence[str]
    col_labels: Sequence[str]
    numbers: dict[str, NDArray[Any]]


def label_texts(labels: Labels | None, size: int) -> list[str]:
    """Labels as files show them. Without any, rows and columns are numbered from 1."""
    return [as_text(label) for label in labels or range(1, size + 1)]


def rounded(estimates: Floats) -> Floats:
    """Without the digits below a millionth of the spread of a cell's row and of its column."""
    with np.errstate(all="ignore"):
        spreads = [np.std(estimates, axis, keepdims=True) for axis in range(estimates.ndim)]
        # A line without spread, such as a single cell, says nothing about digits.
        places = (np.where(s > 0, _DIGITS - np.floor(np.log10(s)), -np.inf) for s in spreads)
        digits = reduce(np.maximum, places)
        scale = 10.0 ** digits.clip(0, _MOST_DECIMALS)
        has_excess = (
            np.isfinite(digits) & (digits <= _MOST_DECIMALS) & (abs(estimates) * scale < 1e15)
        )
        return np.where(has_excess, np.round(estimates * scale) / scale + 0.0, estimates)


def write_long(
    path: Path,
    parts: Sequence[tuple[str, Cells]],
    *,
    leading: Sequence[str] = (),
    plain_labels: bool = False,
) -> None:
    """Columns: the numbers named in `leading`, market, row, col, and the other numbers."""
    cells = [part for _, part in parts]
    columns: dict[str, Column] = {
        "market": _joined([([name], np.zeros(len(part.rows), np.int64)) for name, part in parts]),
        "row": _joined([(part.row_labels, part.rows) for part in cells]),
        "col": _joined([(part.col_labels, part.cols) for part in cells]),
    }
    for name in cells[0].numbers:
        columns[name] = np.concatenate([part.numbers[name] for part in cells])
    names = [*leading, *(name for name in columns if name not in leading)]
    write_columns(path, names, [columns[name] for name in names], plain_labels=plain_labels)


def write_wide(
    path: Path,
    matrices: Mapping[str, Matrix],
    *,
    market_name: str | None = None,
    row_names: Sequence[str] = (),
    row_parts: Mapping[str, Sequence[str]] | None = None,
    plain_labels: bool = False,
) -> None:
    """Stacks the markets, matching columns by label. The names are as in a `Table`."""
    parts = list(matrices.values())
    if path.suffix.lower() in MATRIX_FORMATS:
        if len(parts) > 1 and (path.suffix.lower() != ".npy" or _differ_in_shape(parts)):
            raise ValueError(f"{path} cannot hold these {len(parts)} markets; write .csv instead")
        write_matrix(path, np.stack([m.values for m in parts]) if parts[1:] else parts[0].values)
        return

    col_labels = [label_texts(m.col_labels, m.values.shape[1]) for m in parts]
    positions = {label: k for k, label in enumerate(dict.fromkeys(chain(*col_labels)))}
    heights = [len(m.values) for m in parts]
    table = np.full(_checks.dense_size(str(path), (sum(heights), len(positions))), np.nan)
    for matrix, labels, end in zip(parts, col_labels, np.cumsum(heights), strict=True):
        table[end - len(matrix.values) : end, [positions[c] for c in labels]] = matrix.values

    keys: dict[str, Column] = {}
    if market_name:
        keys[market_name] = Text(list(matrices), np.repeat(np.arange(len(parts)), heights))
    if market_name or parts[0].row_labels:
        rows = [label for m in parts for label in label_texts(m.row_labels, len(m.values))]
        for k, name in enumerate(row_names or ["row"]):
            texts = [row_parts[label][k] for label in rows] if row_parts else rows
            keys[name or f"row{k + 1 if k else ''}"] = Text(texts, np.arange(len(rows)))
    header = bool(market_name or parts[0].col_labels)
    names, columns = [*keys, *positions], [*keys.values(), *table.T]
    write_columns(path, names, columns, header=header, plain_labels=plain_labels)


def _differ_in_shape(matrices: Sequence[Matrix]) -> bool:
    return len({matrix.values.shape for matrix in matrices}) > 1


def _joined(parts: Sequence[tuple[Sequence[str], Indices]]) -> Text:
    """One column from several, which may share their list of labels."""
    labels: list[str] = []
    starts: dict[int, int] = {}
    for texts, _ in parts:
        if id(texts) not in starts:
            starts[id(texts)] = len(labels)
            labels += texts
    return Text(labels, np.concatenate([codes + starts[id(texts)] for texts, codes in parts]))
