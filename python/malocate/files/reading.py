"""Files as labelled observations, one set per market."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import _checks
from .._types import Floats, Indices, ValueRange
from ..data.observations import Observations, as_observations
from .columns import Column
from .formats import stem_of, suffix_of
from .grid import parsing
from .keys import JOINER, Labelling, split_markets
from .labels import near_twins
from .layout import Layout, find_layout, row_descriptions
from .lines import Lines, copied, features_of
from .matrices import label_texts
from .numerals import MissingCodes
from .options import ReadOptions
from .sheet import Sheet

# A column is pointed out if its values lie this many times as far from the centre as is typical.
_ODD_SCALE = 5


@dataclass(frozen=True, eq=False)
class Table:
    """What a file holds."""

    path: Path
    #: Without a market column there is one market, named after the file.
    markets: dict[str, Observations]
    #: How the file was understood, for the user to check.
    summary: str
    #: Names the place in the file of a market's k-th value.
    where: Callable[[str, int], str]
    #: The heading of the market column, if the file is split into markets.
    market_name: str | None = None
    #: The headings of the columns that label rows, and each row label's part in each of them.
    row_names: tuple[str, ...] = ()
    row_parts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    #: Whether the file declares that (i, j) and (j, i) are one cell. It then gives both.
    symmetric: bool = False
    #: By market, the columns that were named as `features` of its rows.
    features: dict[str, Lines] = field(default_factory=dict)
    #: Copies a market's columns that have one entry for a row: the features or, if True, all.
    beside: Callable[[str, bool], dict[str, Column]] = lambda *_: {}

    def check_range(self, market: str, limits: ValueRange | None) -> None:
        check_range(self.markets[market].values, limits, lambda k: self.where(market, k))


def check_range(values: Floats, limits: ValueRange | None, where: Callable[[int], str]) -> None:
    """Reports the first value outside `limits` with its place in the file."""
    if limits and len(outside := np.flatnonzero((values < limits[0]) | (values > limits[1]))):
        raise ValueError(
            f"{where(int(outside[0]))}: {values[outside[0]]:.15g} is outside "
            f"the value range {limits[0]:g} to {limits[1]:g}"
        )


def read_table(path: str | os.PathLike[str], options: ReadOptions | None = None) -> Table:
    """Reads a long or a wide table.

    Parameters
    ----------
    path
        An .xlsx, .parquet, .npy or .mtx file; any other is read as delimited text.
        Text and .mtx may be packed as .gz.
    options
        What the file leaves open.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous. The message names the place and the remedy.
    """
    path, options = Path(path), options or ReadOptions()
    if suffix_of(path) in {".npy", ".mtx"}:
        if options != ReadOptions(missing=options.missing):
            raise ValueError(f"{path} is a bare matrix: the options for tables do not apply")
        table = _read_array(path, MissingCodes(options.missing))
    else:
        table = _read_sheet(Sheet(path, options), options)
    if not any(map(len, table.markets.values())):
        raise ValueError(f"{path} holds no values")
    return table


def _read_array(path: Path, missing: MissingCodes) -> Table:
    path.open("rb").close()  # a missing file is not a malformed one
    content: Any
    if suffix_of(path) == ".npy":
        with parsing(path, ".npy"):
            content, symmetric = np.lib.format.open_memmap(path, mode="r"), False
    else:
        from .matrix_market import read_matrix_market

        content, symmetric = read_matrix_market(path)
    stacked = len(content.shape) == 3
    layers = {str(k): m for k, m in enumerate(content, 1)} if stacked else {stem_of(path): content}
    markets = {}
    for name, layer in layers.items():
        data = as_observations(layer, str(path), allow_empty=True)
        _checks.factorable(str(path), data.shape)
        markets[name] = data[~np.isnan(missing.blanked(data.values))]

    def where(market: str, k: int) -> str:
        return f"{path}, row {markets[market].rows[k] + 1}, column {markets[market].cols[k] + 1}"

    summary = f"{path}: {'a stack of matrices' if stacked else 'a matrix'}"
    return Table(path, markets, summary, where, "market" if stacked else None, symmetric=symmetric)


def _read_sheet(sheet: Sheet, options: ReadOptions) -> Table:
    layout = find_layout(sheet, options)
    values = sheet.values(layout.values)
    row_axis = Labelling(sheet, layout.row) if layout.row else None
    col_axis = Labelling(sheet, layout.col) if layout.col else None
    positions = None if row_axis else _row_positions(sheet, options)

    markets, lines, firsts = {}, {}, {}
    for group, records in split_markets(sheet, layout.market, stem_of(sheet.path)).items():
        row_labels: list[str] | None = None
        if row_axis:
            rows, row_labels = row_axis.number(records, ordered=bool(col_axis))
        elif positions is not None and layout.market is None:
            rows = positions
        elif positions is not None:
            rows, row_labels = np.arange(len(records)), [str(k + 1) for k in positions[records]]
        height = len(row_labels) if row_labels else len(rows) + len(_kept_gaps(sheet, options))
        for name, part in _traits(sheet, layout, options, group, values[records]).items():
            cols, col_labels, at, found = _cells(sheet, layout, col_axis, records, part)
            shape = height, len(col_labels or layout.values)
            markets[name] = Observations(
                rows[at], cols, found, shape, row_labels=row_labels, col_labels=col_labels
            )
            lines[name] = sheet.lines[records[at]]
            firsts[name] = np.full(height, -1)
            firsts[name][rows[::-1]] = records[::-1]

    descriptions = cache(partial(row_descriptions, sheet, layout, options))
    features = {}
    if options.features:
        described = features_of(sheet, descriptions(False))
        for name, data in markets.items():
            labels = label_texts(data.row_labels, data.shape[0])
            features[name] = Lines(sheet.path, labels, described.take(firsts[name]))

    axes = [axis for axis in (row_axis, col_axis) if axis]
    summary = _describe(sheet, layout, axes, sheet.select(options.features))
    if (
        sheet.names
        and not (options.columns or options.traits)
        and (odd := _on_another_scale(values))
    ):
        summary += (
            f"; on another scale than the rest: {sheet.listing([layout.values[k] for k in odd])} "
            "(--drop or --columns leaves out what is no measurement)"
        )
    market_name = None if layout.market is None else sheet.title(layout.market)
    return Table(
        sheet.path,
        markets,
        summary,
        lambda market, k: sheet.place(lines[market][k]),
        "trait" if options.traits else market_name,
        tuple(sheet.names[column] if sheet.names else "" for column in layout.row),
        dict(zip(row_axis.labels, row_axis.parts, strict=True)) if row_axis else {},
        features=features,
        beside=lambda market, everything: copied(sheet, descriptions(everything), firsts[market]),
    )


def _traits(
    sheet: Sheet, layout: Layout, options: ReadOptions, group: str, values: Floats
) -> dict[str, Floats]:
    """The markets that one group of records makes, and their values."""
    if not options.traits:
        return {group: values}
    prefix = "" if layout.market is None else group + JOINER
    return {prefix + name: values[:, [k]] for k, name in enumerate(sheet.titles(layout.values))}


def _cells(
    sheet: Sheet, layout: Layout, axis: Labelling | None, records: Indices, values: Floats
) -> tuple[Indices, list[str] | None, Indices, Floats]:
    """The column of each value in these records, the columns' labels, its record, and itself."""
    at, cols = np.nonzero(~np.isnan(values))
    found = values[at, cols]
    if axis:
        numbered, labels = axis.number(records, ordered=True)
        return numbered[at], labels, at, found
    if sheet.names is None:
        return cols, None, at, found
    return cols, list(sheet.titles(layout.values)), at, found


def _row_positions(sheet: Sheet, options: ReadOptions) -> Indices:
    """Each record's row, where only its position tells."""
    if len(sheet.gaps) and options.empty_rows is None:
        raise ValueError(
            f"{sheet.place(sheet.gaps[0])} is empty, and rows have no labels: it may be a row "
            "without values or just a gap; pass --empty-rows keep or --empty-rows skip"
        )
    return np.arange(len(sheet.lines)) + np.searchsorted(_kept_gaps(sheet, options), sheet.lines)


def _kept_gaps(sheet: Sheet, options: ReadOptions) -> Indices:
    return sheet.gaps if options.empty_rows == "keep" else sheet.gaps[:0]


def _on_another_scale(values: Floats) -> list[int]:
    """The columns whose values lie far from the others', as ages do beside ratings."""
    seen = ~np.isnan(values)
    counts = seen.sum(axis=0)
    if len(used := np.flatnonzero(counts)) < 3:
        return []
    with np.errstate(over="ignore", invalid="ignore"):
        centre = np.median(values.sum(axis=0, where=seen)[used] / counts[used])
        distances = abs(values - centre).sum(axis=0, where=seen)[used] / counts[used]
        typical = np.median(distances)
        return used[distances > _ODD_SCALE * typical].tolist() if typical else []


def _describe(sheet: Sheet, layout: Layout, axes: list[Labelling], features: list[int]) -> str:
    market = [] if layout.market is None else [layout.market]
    roles = {
        "markets": market,
        "rows": layout.row,
        "columns": layout.col,
        "values": layout.values,
        "features": features,
    }
    roles["unused"] = sorted(set(range(sheet.width)).difference(*roles.values()))
    form = ("long" if layout.col else "wide") + " table" + ("" if sheet.names else ", no header")
    parts = [f"{role}: {sheet.listing(columns)}" for role, columns in roles.items() if columns]
    for labels in [*(axis.labels for axis in axes), *(sheet.labels(k)[0] for k in market)]:
        if twins := near_twins(labels):
            parts.append("{!r} and {!r} count as different labels".format(*twins))
    return "; ".join([f"{sheet.path}: {form}", *parts])
