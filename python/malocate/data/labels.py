"""Row and column labels as JSON. A type that JSON lacks becomes `{type name: content}`."""

import datetime
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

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
