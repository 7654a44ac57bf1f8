"""The present format: the allocator's state as JSON and little-endian arrays. Nothing is pickled.

Every stored name is spelt out here, so that renaming a field cannot change the format unnoticed.
"""

import io
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..allocation import Market
from ..allocation.state import (
    Assessment,
    Audit,
    Correction,
    CurvePoint,
    Ledger,
    Record,
    Settings,
    State,
    Step,
)
from ..confidence import ErrorBound
from ..data.axis import Axis
from ..model import Completion
from .database import Row

type Content = dict[str, Any]

CELL = np.dtype(
    [("row", "<i4"), ("col", "<i4"), ("purpose", "i1"), ("value", "<f8"), ("chance", "<f8")]
)
#: Stands in for the completions where a task needs none, as they are most of a file.
UNLOADED = Completion(np.empty((0, 0)), np.empty((0, 0)))

#: The attributes that are stored as JSON, under the same names.
STORED: dict[type, str] = {
    Settings: "seed p loss strategy design method target_error custom_bound goal top share",
    Market: "name value_range weight cost repeatable noise_variance symmetric kind one_visit "
    "askable",
    Ledger: "risk_share audit revision steering curve outdated report",
    Audit: "rows number since turns ended",
    Assessment: "error point revision moment records answers final",
    ErrorBound: "estimate upper guaranteed includes_noise scope standard_error confidence "
    "tolerance missed_share unlinked_share",
    CurvePoint: "size error standard_error pole mostly_noise variance noise concentration",
    Record: "returned corrections",
    Correction: "request_id item old new",
    Step: "market total_spent spent samples estimate upper",
}
_MASKS, _LIMITS = ("measurable", "required"), ("row_limit", "col_limit")


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"))


def from_json(text: str) -> Any:
    """The state holds tuples where JSON has lists."""
    return json.loads(
        text,
        object_hook=lambda d: {k: tuple(v) if isinstance(v, list) else v for k, v in d.items()},
    )


def counts(state: State) -> dict[str, int]:
    """Stored with the study, so that a lost row is noticed."""
    requests = sum(len(ledger.records) for ledger in state.ledgers.values())
    return {"markets": len(state.ledgers), "requests": requests, "history": len(state.history)}


def encode_study(state: State) -> str:
    content = {"settings": state.settings, "budget": state.budget, "next_id": state.next_id}
    return to_json(content | {"counts": counts(state)})


def decode_study(content: Content) -> State:
    return State(Settings(**content["settings"]), content["budget"], next_id=content["next_id"])


def encode_axis(axis: Axis) -> tuple[str, bytes]:
    content, arrays = axis.encode()
    return to_json(content), _pack(arrays)


def decode_axis(text: str, arrays: bytes) -> Axis:
    return Axis.decode(json.loads(text), _unpack(arrays))


def encode_market(market: Market, axes: list[str]) -> tuple[str, bytes]:
    """`axes` holds the ids of its rows and columns."""
    arrays = {name: np.packbits(x) for name in _MASKS if (x := getattr(market, name)) is not None}
    arrays |= {name: np.array(x) for name in _LIMITS if (x := getattr(market, name)) is not None}
    return to_json(_plain(market) | {"axes": axes}), _pack(arrays)


def decode_market(text: str, packed: bytes, axes: Mapping[str, Axis]) -> Market:
    content, arrays = json.loads(text), _unpack(packed)
    rows, cols = (axes[key] for key in content.pop("axes"))
    content |= {x: unpack_mask(arrays[x], (rows.size, cols.size)) for x in _MASKS if x in arrays}
    content |= {name: arrays[name][()] for name in _LIMITS if name in arrays}
    return Market(shape=(rows, cols), **content)


def unpack_mask(bits: NDArray[np.uint8], shape: tuple[int, int]) -> NDArray[np.bool_]:
    return np.unpackbits(bits)[: math.prod(shape)].reshape(shape).view(bool)


def encode_record(market: int, record: Record) -> Row:
    columns: list[Any] = [record.rows, record.cols, record.purposes, record.values, record.chances]
    cells = np.rec.fromarrays(columns, CELL)
    return record.id, market, record.status, to_json(record), cells.tobytes()


def decode_records(stored: list[Row]) -> Iterator[tuple[int, Record]]:
    """Each record with its market's number. They share arrays, which are converted at one go."""
    cells = np.frombuffer(b"".join(row[-1] for row in stored), CELL)
    kinds = {"row": np.int64, "col": np.int64, "purpose": np.int8, "chance": float, "value": float}
    columns: list[Any] = [cells[name].astype(kind) for name, kind in kinds.items()]
    for array in columns:
        array.flags.writeable = False
    at = slice(0, 0)
    for number, market, status, text, packed in stored:
        at, content = slice(at.stop, at.stop + len(packed) // CELL.itemsize), json.loads(text)
        corrections = tuple(Correction(**entry) for entry in content["corrections"])
        parts: Any = (column[at] for column in columns)
        record = Record(
            number, *parts, status=status, returned=content["returned"], corrections=corrections
        )  # type: ignore[misc]
        yield market, record


def decode_ledger(content: Content, market: Market, fits: dict[str, Completion]) -> Ledger:
    """`fits` holds the completions of the ledger's assessments, by the name of their field."""
    parts: Content = {
        "audit": Audit(**content["audit"]),
        "curve": tuple(CurvePoint(**point) for point in content["curve"]),
    }
    for role in ("steering", "report"):
        if stored := content[role]:
            figures = {
                "error": ErrorBound(**stored["error"]),
                "point": CurvePoint(**stored["point"]),
            }
            parts[role] = Assessment(completion=fits.get(role, UNLOADED), **stored | figures)
    return Ledger(market, **content | parts)


def encode_completion(completion: Completion) -> bytes:
    file = io.BytesIO()
    replace(completion, row_labels=None, col_labels=None).save(file)
    return file.getvalue()


def decode_completion(content: bytes, market: Market) -> Completion:
    completion = Completion.load(io.BytesIO(content))
    rows = market.row_labels and market.row_labels[: completion.shape[0]]  # it may have grown
    return replace(completion, row_labels=rows, col_labels=market.col_labels)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return {name: getattr(value, name) for name in STORED[type(value)].split()}


def _pack(arrays: Mapping[str, Any]) -> bytes:
    """Each array's name on a line, and then the array in NumPy's format."""
    file = io.BytesIO()
    for name, array in arrays.items():
        file.write(f"{name}\n".encode())
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _unpack(content: bytes) -> dict[str, Any]:
    file = io.BytesIO(content)
    return {name.decode().strip(): np.load(file) for name in iter(file.readline, b"")}
