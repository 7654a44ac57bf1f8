"""The allocator's state as JSON and little-endian arrays. Nothing is pickled."""

import io
import json
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from ..allocation import Market
from ..allocation.state import Assessment, CurvePoint, Ledger, Record
from ..confidence import ErrorBound
from ..data.labels import decode_label, encode_label
from ..model import Completion
from .database import Row

_CELL = np.dtype([("row", "<i4"), ("col", "<i4"), ("purpose", "i1"), ("value", "<f8")])
_LABELS = ("row_labels", "col_labels")
#: Fields that have a column or a table of their own.
_STORED_APART = {
    Market: ("measurable", "axes"),
    Ledger: ("market", "records"),
    Assessment: ("completion",),
}
#: Stands in for the completions where a task needs none, as they are most of a file.
UNLOADED = Completion(np.empty((0, 0)), np.empty((0, 0)))


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"))


def from_json(text: str) -> Any:
    """The state holds tuples where JSON has lists."""
    return json.loads(
        text,
        object_hook=lambda d: {k: tuple(v) if isinstance(v, list) else v for k, v in d.items()},
    )


def encode_market(market: Market) -> tuple[str, bytes]:
    content = _plain(market)
    content |= {name: [*map(encode_label, content[name])] for name in _LABELS if content[name]}
    mask = b"" if market.measurable is None else np.packbits(market.measurable).tobytes()
    return to_json(content), mask


def decode_market(text: str, mask: bytes) -> Market:
    content = json.loads(text)
    content |= {name: [*map(decode_label, content[name])] for name in _LABELS if content[name]}
    if mask:
        bits = np.unpackbits(np.frombuffer(mask, np.uint8))[: np.prod(content["shape"])]
        content["measurable"] = bits.reshape(content["shape"]).view(bool)
    return Market(**content)


def encode_record(market: int, record: Record) -> Row:
    cells = np.rec.fromarrays([record.rows, record.cols, record.purposes, record.values], _CELL)
    return record.id, market, record.status, cells.tobytes()


def decode_records(stored: list[Row]) -> Iterator[tuple[int, Record]]:
    """Each record with its market's number. They share arrays, which are converted at one go."""
    cells = np.frombuffer(b"".join(row[-1] for row in stored), _CELL)
    rows, cols = cells["row"].astype(np.int64), cells["col"].astype(np.int64)
    purposes, values = cells["purpose"].copy(), cells["value"].astype(np.float64)
    for array in (rows, cols, purposes, values):
        array.flags.writeable = False
    at = slice(0, 0)
    for number, market, status, content in stored:
        at = slice(at.stop, at.stop + len(content) // _CELL.itemsize)
        yield market, Record(number, rows[at], cols[at], purposes[at], values[at], status)


def decode_ledger(text: str, market: Market, fits: dict[str, Completion]) -> Ledger:
    """`fits` holds the completions of the ledger's assessments, by the name of their field."""
    content = from_json(text)
    content["curve"] = tuple(CurvePoint(**point) for point in content["curve"])
    for role in ("steering", "report"):
        if stored := content[role]:
            stored |= {
                "error": ErrorBound(**stored["error"]),
                "point": CurvePoint(**stored["point"]),
            }
            content[role] = Assessment(completion=fits.get(role, UNLOADED), **stored)
    return Ledger(market, **content)


def encode_completion(completion: Completion) -> bytes:
    file = io.BytesIO()
    replace(completion, row_labels=None, col_labels=None).save(file)
    return file.getvalue()


def decode_completion(content: bytes, market: Market) -> Completion:
    completion = Completion.load(io.BytesIO(content))
    return replace(completion, row_labels=market.row_labels, col_labels=market.col_labels)


def _plain(value: Any) -> Any:
    if not is_dataclass(value):
        return value.item()  # a NumPy scalar
    apart = _STORED_APART.get(type(value), ())
    return {f.name: getattr(value, f.name) for f in fields(value) if f.name not in apart}
