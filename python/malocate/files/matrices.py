"""Writing completed matrices, a line per matrix row or a line per cell."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._types import Floats, Indices, Labels
from .columns import Column, Text, constant, stacked
from .labels import as_text
from .writing import MATRIX_FORMATS, write_columns, write_matrix

_DIGITS = 6
# Higher powers of ten are not exact in float64.
_MOST_DECIMALS = 22


@dataclass(frozen=True)
class Matrix:
    values: Floats
    row_labels: Labels | None
    col_labels: Labels | None
    #: Columns that describe the rows, under their headings. They go ahead of the values.
    beside: Mapping[str, Column] = field(default_factory=dict)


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
    """Without the digits below a millionth of the spread of a cell's row and of its column.

    A vector's entries may each have a unit of their own, so their sizes count as spreads too.
    """
    with np.errstate(all="ignore"):
        spreads = [np.std(estimates, axis, keepdims=True) for axis in range(estimates.ndim)[-2:]]
        spreads += [abs(estimates)] * (estimates.ndim == 1)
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
    columns = stacked(
        [
            {
                "market": constant(name, len(part.rows)),
                "row": Text(part.row_labels, part.rows),
                "col": Text(part.col_labels, part.cols),
                **part.numbers,
            }
            for name, part in parts
        ]
    )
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
    """Stacks the markets, matching columns by label. The names are as in a `Table`.

    Matrices with a third dimension in front are imputed tables, which a first column numbers.
    """
    parts = list(matrices.values())
    if path.suffix.lower() in MATRIX_FORMATS:
        stacks = parts[1:] or parts[0].values.ndim > 2
        if stacks and (path.suffix.lower() != ".npy" or _differ_in_shape(parts)):
            raise ValueError(f"{path} cannot hold all these tables; write .csv instead")
        write_matrix(path, np.stack([m.values for m in parts]) if parts[1:] else parts[0].values)
        return

    col_labels = [label_texts(m.col_labels, m.values.shape[-1]) for m in parts]
    positions = {label: k for k, label in enumerate(dict.fromkeys(chain(*col_labels)))}
    heights = [m.values.shape[-2] for m in parts]
    height, copies = sum(heights), math.prod(parts[0].values.shape[:-2])
    table = np.full(_checks.dense_size(str(path), (copies * height, len(positions))), np.nan)
    layers = table.reshape(copies, height, -1)
    for matrix, labels, end, size in zip(
        parts, col_labels, np.cumsum(heights), heights, strict=True
    ):
        layers[:, end - size : end, [positions[c] for c in labels]] = matrix.values

    keys: dict[str, Column] = {}
    is_imputed, beside = parts[0].values.ndim > 2, stacked([m.beside for m in parts], heights)
    if market_name:
        keys[market_name] = Text(list(matrices), np.repeat(np.arange(len(parts)), heights))
    if market_name or parts[0].row_labels or is_imputed:
        rows = [x for m in parts for x in label_texts(m.row_labels, m.values.shape[-2])]
        for k, name in enumerate(row_names or ["row"]):
            texts = [_part(label, row_parts, k) for label in rows] if row_parts else rows
            keys[name or f"row{k + 1 if k else ''}"] = Text(texts, np.arange(height))
    keys |= {name: column for name, column in beside.items() if name not in keys}
    if is_imputed:
        numbers = np.repeat(np.arange(copies) + 1, height)
        keys = {"imputation": numbers, **stacked([keys] * copies)}
    header = bool(market_name or parts[0].col_labels or beside or is_imputed)
    names, columns = [*keys, *positions], [*keys.values(), *table.T]
    write_columns(path, names, columns, header=header, plain_labels=plain_labels)


def _part(label: str, parts: Mapping[str, Sequence[str]], k: int) -> str:
    """A row that the table never had is known only by its whole label."""
    return parts[label][k] if label in parts else "" if k else label


def _differ_in_shape(matrices: Sequence[Matrix]) -> bool:
    return len({matrix.values.shape for matrix in matrices}) > 1
