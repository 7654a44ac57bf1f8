"""The columns of a table that is to be written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types import Indices
from .labels import as_text


@dataclass(frozen=True)
class Text:
    """A column of labels: entry k is `labels[codes[k]]`."""

    labels: Sequence[str]
    codes: NDArray[np.integer[Any]]

    def __len__(self) -> int:
        return len(self.codes)


#: Labels, or numbers with NaN for an empty cell.
type Column = Text | NDArray[Any]


def constant(label: str, height: int) -> Text:
    return Text([label], np.zeros(height, np.int64))


def taken(column: Column, lines: Indices) -> Column:
    """The given lines, in which -1 stands for an empty cell."""
    if isinstance(column, Text):
        return Text([*column.labels, ""], np.append(column.codes, len(column.labels))[lines])
    return np.append(column, np.nan)[lines]


def stacked(
    tables: Sequence[Mapping[str, Column]], heights: Sequence[int] | None = None
) -> dict[str, Column]:
    """One table below the other. With their `heights`, they may lack some of the columns."""
    names = dict.fromkeys(name for table in tables for name in table)
    gaps = [np.full(height, np.nan) for height in heights or [0] * len(tables)]
    return {
        name: _joined([table.get(name, gap) for table, gap in zip(tables, gaps, strict=True)])
        for name in names
    }


def _joined(parts: Sequence[Column]) -> Column:
    numbers = [part for part in parts if not isinstance(part, Text)]
    if len(numbers) == len(parts):
        return np.concatenate(numbers)
    texts = [part if isinstance(part, Text) else _spelt(part) for part in parts]
    labels: list[str] = []
    starts: dict[int, int] = {}  # many parts may share one list of labels
    for text in texts:
        if id(text.labels) not in starts:
            starts[id(text.labels)] = len(labels)
            labels += text.labels
    return Text(labels, np.concatenate([text.codes + starts[id(text.labels)] for text in texts]))


def _spelt(numbers: NDArray[Any]) -> Text:
    distinct, codes = np.unique(numbers, return_inverse=True)
    return Text(["" if np.isnan(x) else as_text(x) for x in distinct.tolist()], codes)
