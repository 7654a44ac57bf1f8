"""Tables that describe the rows or the columns of a matrix: features, positions and limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .._types import Indices
from ..data.features import Features
from .formats import stem_of
from .keys import Labelling, split_markets
from .numerals import Kind
from .options import ReadOptions
from .sheet import Sheet
from .writing import Column, Text


@dataclass(frozen=True)
class Lines:
    """What a file says about each of some labels."""

    path: Path
    #: The heading of the labels.
    heading: str
    labels: list[str]
    features: Features


def read_lines(path: Path, options: ReadOptions) -> dict[str, Lines]:
    """By market, a table with a header and a line for each label.

    The labels are in `options.row`, or else the first column. Without `options.market` there is
    one entry, named after the file.
    """
    sheet = Sheet(path, replace(options, header=True))
    market = None if options.market is None else sheet.find(options.market)
    free = sorted(set(range(sheet.width)) - {market, *sheet.select(options.drop)})
    if not (key := sheet.select(options.row) or free[: sheet.index_width or 1]):
        raise ValueError(f"{path} has no column left for the labels")
    wanted = sheet.select(options.columns if options.value is None else [options.value])
    features = features_of(sheet, wanted or [column for column in free if column not in key])
    labelling, lines = Labelling(sheet, key), {}
    for name, records in split_markets(sheet, market, stem_of(path)).items():
        numbers, labels = labelling.number(records, ordered=False)
        if len(labels) < len(records):
            first, second = records[numbers == np.argmax(np.bincount(numbers))][:2].tolist()
            raise ValueError(
                f"{sheet.where(second)} has the same {sheet.listing(key)} as line "
                f"{sheet.lines[first]}; each label takes one line, and stands in the first column "
                "unless the option row names another"
            )
        lines[name] = Lines(path, sheet.listing(key), labels, features.take(records))
    return lines


def features_of(sheet: Sheet, columns: Sequence[int]) -> Features:
    """These columns as numbers or, where words outnumber numbers, as categories."""
    kinds = sheet.kinds[:, columns]
    is_text = np.sum(kinds == Kind.WORD, axis=0) > np.sum(kinds == Kind.NUMBER, axis=0)
    values, levels = np.empty(kinds.shape), {}
    values[:, ~is_text] = sheet.values(np.array(columns, int)[~is_text].tolist())
    for position in np.flatnonzero(is_text).tolist():
        labels, codes = sheet.labels(columns[position])
        given = kinds[:, position] >= Kind.NUMBER
        values[:, position] = np.nan
        present, values[given, position] = np.unique(codes[given], return_inverse=True)
        levels[position] = tuple(labels[code] for code in present)
    narrow = values.astype(np.float32) if np.all(~(abs(values) > 1e38)) else values
    is_exact = np.array_equal(narrow, values, equal_nan=True)
    return Features(narrow if is_exact else values, sheet.titles(columns), levels)


def feature_columns(features: Features, lines: Indices) -> dict[str, Column]:
    """The given lines of each feature, ready to be written."""
    columns: dict[str, Column] = {}
    for number, name in enumerate(features.names):
        cells = features.values[lines, number].astype(np.float64)
        if (levels := features.levels.get(number)) is None:
            columns[str(name)] = cells
        else:
            codes = np.nan_to_num(cells, nan=len(levels)).astype(np.int64)
            columns[str(name)] = Text([*map(str, levels), ""], codes)
    return columns
