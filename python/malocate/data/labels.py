"""Row and column labels: matching them, and writing them as JSON.

A type that JSON lacks becomes `{type name: content}`.
"""

import datetime
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from .._types import Indices, Labels

_Codec = tuple[Callable[[Any], Any], Callable[[Any], Any]]


def _by_name(module: str, name: str, arguments: Callable[[Any], tuple[Any, ...]]) -> _Codec:
    """For a type that is rebuilt from `arguments`, and imported only when it is needed."""
    return (
        lambda label: encode_label(arguments(label)),
        lambda content: getattr(import_module(module), name)(*decode_label(content)),
    )


def _iso(kind: Any) -> _Codec:
    return kind.isoformat, kind.fromisoformat


_CODECS: dict[str, _Codec] = {
    "bytes": (bytes.hex, bytes.fromhex),
    "date": _iso(datetime.date),
    "time": _iso(datetime.time),
    "datetime": _iso(datetime.datetime),
    "timedelta": _by_name("datetime", "timedelta", lambda t: (t.days, t.seconds, t.microseconds)),
    "datetime64": (str, np.datetime64),
    "Decimal": _by_name("decimal", "Decimal", lambda label: (str(label),)),
    "UUID": _by_name("uuid", "UUID", lambda label: (str(label),)),
    "Timestamp": _by_name("pandas", "Timestamp", lambda label: (label.isoformat(),)),
    "NaTType": _by_name("pandas", "Timestamp", lambda label: ("NaT",)),
    "Timedelta": _by_name("pandas", "Timedelta", lambda label: (label.value,)),
    "Period": _by_name("pandas", "Period", lambda label: (label.start_time, label.freqstr)),
    "Interval": _by_name("pandas", "Interval", lambda i: (i.left, i.right, i.closed)),
}


def encode_label(label: Any) -> Any:
    kind = type(label).__name__
    if kind in _CODECS:
        return {kind: _CODECS[kind][0](label)}
    if isinstance(label, tuple):
        return [encode_label(part) for part in label]
    if label is None or isinstance(label, str | int | float):
        return label
    if isinstance(label, np.integer | np.floating | np.bool_):
        return label.item()
    raise TypeError(f"cannot save the label {label!r}: convert labels of type {kind} to text")


def decode_label(content: Any) -> Any:
    if isinstance(content, dict):
        ((kind, content),) = content.items()
        return _CODECS[kind][1](content)
    return tuple(map(decode_label, content)) if isinstance(content, list) else content


def is_default(labels: Labels | None) -> bool:
    """Whether lines go by position alone: a frame's default index, 0 to n - 1, is no label."""
    return labels is None or all(
        isinstance(label, int | np.integer) and label == place for place, label in enumerate(labels)
    )


def listed(labels: Sequence[Any], most: int = 5) -> str:
    """The first few labels, for a message."""
    shown = ", ".join(map(repr, labels[:most]))
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def distinct(name: str, labels: Labels) -> Labels:
    if len(set(labels)) < len(labels):
        repeated = [label for label, count in Counter(labels).items() if count > 1]
        raise ValueError(f"{name} holds {listed(repeated)} more than once")
    return labels


def places(wanted: Iterable[Any], labels: Iterable[Any]) -> Indices:
    """Where each of `wanted` stands among `labels`, or -1."""
    place = {label: at for at, label in enumerate(labels)}
    return np.array([place.get(label, -1) for label in wanted], np.int64)
