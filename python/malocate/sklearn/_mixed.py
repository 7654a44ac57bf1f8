"""Tables with text or categorical columns, to and from codes."""

from typing import Any

import numpy as np

from .._types import Floats, Labels
from ..data.features import read_features
from ..data.labels import listed, places
from ._imputer import Table

#: By column number, the categories that its codes stand for.
type Categories = dict[int, Labels]


def may_hold_categories(X: Any) -> bool:
    if hasattr(X, "columns"):
        return not all(map(_is_number_type, set(X.dtypes)))
    cells = np.asarray(X) if isinstance(X, list | tuple) else X
    if not isinstance(cells, np.ndarray) or cells.ndim != 2:
        return False
    is_mixed = cells.dtype == object and any(isinstance(cell, str) for cell in cells.flat)
    return is_mixed or cells.dtype.kind in "UT"


def _is_number_type(dtype: Any) -> bool:
    if hasattr(dtype, "is_numeric"):  # Polars
        return bool(dtype.is_numeric())
    return dtype.kind in "iuf" or dtype == np.dtype(bool)


def to_codes(X: Any, known: Categories | None) -> tuple[Floats, Categories]:
    """The table as numbers. A category that is not among the `known` ones has the code −1."""
    features = read_features("X", X)
    for name, dtype in zip(features.names, getattr(X, "dtypes", ()), strict=False):
        if dtype.is_temporal() if hasattr(dtype, "is_temporal") else dtype.kind in "Mm":
            raise ValueError(f"column {name!r} of X holds times; convert it to numbers or text")
    table = features.values.astype(np.float64)
    if known is None:
        return table, {at: levels for at, levels in features.levels.items() if levels}
    for at, name in enumerate(features.names):
        if at in known:
            codes = places(features.column(at), known[at])
            table[:, at] = np.where(np.isnan(table[:, at]), np.nan, codes)
        elif levels := features.levels.get(at):
            if any(isinstance(level, str) for level in levels):
                raise ValueError(
                    f"column {name!r} of X holds {listed(levels)}, but it held no categories in fit"
                )
            table[:, at] = np.array(features.column(at), float)
    return table, known


def from_codes(X: Any, filled: Table, holed: Table, categories: Categories) -> Any:
    """An array of objects: `X` with the cells that are NaN in `holed` taken from `filled`."""
    cells = filled.astype(object)
    for at, levels in categories.items():
        codes = filled[:, at].astype(np.int64)
        cells[:, at] = np.fromiter(levels, object)[codes]
        if (is_new := holed[:, at] < 0).any():
            cells[is_new, at] = np.array(X, object)[is_new, at]
    return cells


def as_frame(cells: Any, names: list[str], library: str, X: Any, categories: Categories) -> Any:
    """Numbers are floats, and categories keep the type that they have in `X` if they can."""
    columns = {
        name: cells[:, at].tolist() if at in categories else cells[:, at].astype(float)
        for at, name in enumerate(names)
    }
    if library == "polars":
        import polars as pl

        types = X.dtypes if isinstance(X, pl.DataFrame) else []
        kept = {names[at]: types[at] for at in categories if types and types[at] != pl.Null}
        return pl.DataFrame(columns, schema_overrides=kept)

    import pandas as pd

    if not isinstance(X, pd.DataFrame):
        return pd.DataFrame(columns)
    frame = pd.DataFrame(columns, X.index)
    for at, levels in categories.items():
        if isinstance(dtype := X.dtypes.iloc[at], pd.CategoricalDtype):
            added = [level for level in levels if level not in dtype.categories]
            dtype = pd.Categorical([], dtype=dtype).add_categories(added).dtype if added else dtype
        if not _is_number_type(dtype):  # as a column of nothing but gaps may be
            frame[names[at]] = frame[names[at]].astype(dtype)
    return frame
