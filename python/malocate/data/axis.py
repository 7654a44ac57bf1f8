"""The rows or the columns of a matrix, and what is known of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _checks
from .._types import Floats, Labels, Mask
from .features import Features, read_features, require_alike, stacked
from .labels import decode_label, distinct, encode_label, is_default, listed, places
from .spectrum import Spectrum, kernel_spectrum


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Axis:
    """What is known about the lines, which are the rows or the columns, of one or more matrices.

    Matrices share an axis if they hold the same `Axis` object, or have labels in common. How much
    features, order and sharing matter is learnt from the data.

    Parameters
    ----------
    labels
        A distinct label for each line, or the number of lines.
    features
        An array or a frame with a line for each: numbers, dates, categories, text and gaps.
        A frame is matched by its index or, without one, by a column that holds the labels, or
        else by position. A label that it lacks has gaps; a line that matches no label is an error.
        With a number for `labels`, the frame's index becomes the labels.
    positions
        Times, doses or coordinates, if the lines are not evenly spaced: finite numbers or dates,
        one for each line or a row of them. Dates become days since 1970.
    """

    size: int
    labels: Labels | None
    features: Features | None
    #: Of shape (size,), or (size, d) for coordinates.
    positions: Floats | None

    def __init__(
        self, labels: int | Iterable[Any], features: Any = None, positions: Any = None
    ) -> None:
        size, names = _read_labels(labels)
        if names is None and (index := _index(features) or _index(positions)):
            names = _checks.labels("the index of features or positions", index, size)
        self.__dict__.update(
            size=size,
            labels=names,
            features=None if features is None else _read_features(features, names, size),
            positions=None if positions is None else _read_positions(positions, names, size),
        )

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        parts = [f"{self.size:,} lines" + (f": {listed(self.labels, 3)}" if self.labels else "")]
        if self.features is not None:
            parts.append(f"{len(self.features.names):,} features")
        if self.positions is not None:
            parts.append("positions")
        return f"Axis({'; '.join(parts)})"

    @cached_property
    def spectrum(self) -> Spectrum | None:
        """How alike the lines are by features and coordinates, or None if nothing tells."""
        return kernel_spectrum(self.features, self.positions)

    def grown(
        self, labels: int | Iterable[Any], features: Any = None, positions: Any = None
    ) -> Axis:
        """This axis with more lines at its end. Their features may hold new categories."""
        added = Axis(labels, features, positions)
        size = self.size + added.size
        if added.labels is None and not is_default(self.labels):
            raise ValueError("the axis has labels, so its new lines need labels too")
        names = None
        if added.labels is not None or self.labels is not None:
            names = (*(self.labels or range(self.size)), *(added.labels or range(self.size, size)))
        return Axis(names or size, _grown_features(self, added), _grown_positions(self, added))

    def reordered(self, labels: Iterable[Any]) -> Axis:
        """The lines with these labels, in this order: the axis itself if that changes nothing."""
        _, wanted = _read_labels(labels)
        if wanted is None or wanted == self.labels:
            return self
        lines = places(wanted, self.labels or range(self.size))
        if unknown := [wanted[at] for at in np.flatnonzero(lines < 0)]:
            raise ValueError(f"the axis lacks the labels {listed(unknown)}")
        return Axis(
            wanted,
            None if self.features is None else self.features.take(lines),
            None if self.positions is None else self.positions[lines],
        )

    def encode(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The axis as JSON content and plain arrays, from which `decode` rebuilds it."""
        content = {"size": self.size, "labels": encode_label(self.labels), "features": None}
        arrays: dict[str, NDArray[Any]] = {}
        if self.features is not None:
            content["features"], arrays["features"] = self.features.encode()
        if self.positions is not None:
            arrays["positions"] = self.positions
        return content, arrays

    @classmethod
    def decode(cls, content: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Axis:
        header = content["features"]
        return cls(
            decode_label(content["labels"]) or content["size"],
            None if header is None else Features.decode(header, arrays["features"]),
            arrays.get("positions"),
        )


def _read_labels(given: Any) -> tuple[int, Labels | None]:
    labels = None
    if isinstance(given, Integral):
        size = _checks.integer("an axis's size", given, 1)
    elif isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(f"an axis takes a sequence of labels or a size, not {given!r}")
    elif getattr(given, "ndim", 1) != 1 or hasattr(given, "columns"):
        raise TypeError("an axis takes labels or a size first; give a table as features=")
    else:
        size = len(given) if isinstance(given, range) else 0
        if size <= _checks.MAX_SIDE:
            # As Python objects, NumPy's finest dates would be bare integers.
            plain = isinstance(given, np.ndarray) and given.dtype != "datetime64[ns]"
            labels = distinct("labels", tuple(given.tolist() if plain else given))  # type: ignore[attr-defined]
            size = len(labels)
    if not 0 < size <= _checks.MAX_SIDE:
        raise ValueError(f"an axis has from 1 to {_checks.MAX_SIDE:,} lines, not {size:,}")
    return size, labels


def _index(table: Any) -> Labels | None:
    """The labels of a pandas frame or series, if it has any."""
    index = tuple(table.index) if hasattr(table, "iloc") else None
    return None if index is None or is_default(index) else distinct("the frame's index", index)


def _matched(name: str, given: Any, labels: Labels | None, size: int) -> Features:
    """The table with one line for each label, in their order."""
    table, index = read_features(name, given), _index(given)
    if index is None and labels is not None and not is_default(labels):
        if hasattr(given, "columns") and (key := _key_column(table, labels)) is not None:
            index = distinct(f"column {table.names[key]!r} of {name}", tuple(table.column(key)))
            table = table.without(key)
        elif hasattr(given, "iloc") and set(labels) == set(range(len(table))):
            index = tuple(range(len(table)))
    if index is None or labels is None:
        if len(table) != size:
            raise ValueError(f"{name} has {len(table):,} lines, but the axis has {size:,}")
        return table
    if unknown := [index[at] for at in np.flatnonzero(places(index, labels) < 0)]:
        raise ValueError(
            f"{name} has lines that match no label: {listed(unknown)}. "
            f"The axis has {listed(labels)}; correct or drop those lines"
        )
    return table if index == labels else table.take(places(labels, index))


def _key_column(table: Features, labels: Labels) -> int | None:
    """The column that holds labels, in a frame that has no index."""
    known = set(labels)
    for number, levels in table.levels.items():
        # A column of parents also holds labels, but it repeats them and seldom comes first.
        may_be_key = number == 0 or len(levels) == len(table)
        if may_be_key and 2 * len(known.intersection(levels)) > len(table):
            return number
    if not table.names:
        return None
    # Text that never repeats is useless as a feature, so it was meant as labels.
    are_names = 1 < len(table) == len(table.levels.get(0, ())) and len(table.names) > 1
    return 0 if are_names or known <= set(table.column(0)) else None


def _read_features(given: Any, labels: Labels | None, size: int) -> Features | None:
    table = _matched("features", given, labels, size)
    _refuse("features are infinite", np.isinf(table.values), labels)
    return table if table.names else None


def _refuse(fault: str, cells: Mask, labels: Labels | None) -> None:
    if lines := np.flatnonzero(cells.any(axis=1)).tolist():
        raise ValueError(f"{fault} for {listed([labels[at] for at in lines] if labels else lines)}")


def _read_positions(given: Any, labels: Labels | None, size: int) -> Floats:
    table = _matched("positions", given, labels, size)
    for levels in table.levels.values():
        raise TypeError(f"positions must be numbers or dates, not {listed(levels)}")
    positions = table.values.astype(np.float64)
    _refuse("positions are not finite", ~np.isfinite(positions), labels)
    positions.flags.writeable = False
    return positions[:, 0] if positions.shape[1] == 1 else positions


def _grown_features(axis: Axis, added: Axis) -> Features | None:
    if axis.features is None and added.features is None:
        return None
    if axis.features is not None and added.features is not None:
        require_alike(axis.features, added.features)
    return stacked(
        [
            Features(np.empty((part.size, 0)), (), {}) if part.features is None else part.features
            for part in (axis, added)
        ]
    )


def _grown_positions(axis: Axis, added: Axis) -> Floats | None:
    if axis.positions is None and added.positions is None:
        return None
    if axis.positions is None or added.positions is None:
        raise ValueError("new lines must have positions if the axis has them, and only then")
    if axis.positions.shape[1:] != added.positions.shape[1:]:
        raise ValueError("new lines must have as many coordinates as the axis's positions")
    return np.concatenate([axis.positions, added.positions])
