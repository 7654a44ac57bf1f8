"""Reads format 1. The file itself is upgraded by the first call that changes it."""

import json
import math
from dataclasses import replace

import numpy as np

from ..allocation import Market, holdout
from ..allocation.state import Ledger, Purpose, Record, Settings
from ..data.labels import decode_label
from .database import Row
from .encoding import CELL, Content, to_json, unpack_mask

_CELL = np.dtype([("row", "<i4"), ("col", "<i4"), ("purpose", "i1"), ("value", "<f8")])


def study(content: Content) -> Content:
    """Its markets were fitted alone, and stay so."""
    return content | {"settings": content["settings"] | {"share": False}}


def market(text: str, mask: bytes) -> Market:
    content = json.loads(text)
    for name in ("row_labels", "col_labels"):
        content[name] = content[name] and [*map(decode_label, content[name])]
    if mask:
        content["measurable"] = unpack_mask(np.frombuffer(mask, np.uint8), content["shape"])
    return Market(**content)


def request(row: Row) -> Row:
    *columns, status, packed = row
    old = np.frombuffer(packed, _CELL)
    chances = np.full(len(old), np.nan)
    cells = np.rec.fromarrays([old["row"], old["col"], old["purpose"], old["value"], chances], CELL)
    returned = status == "closed" or not np.isnan(old["value"]).all()
    return *columns, status, to_json({"returned": returned, "corrections": []}), cells.tobytes()


def ledger(content: Content, market: Market) -> Content:
    """Its audit is numbered 2, since the looks of format 1 have used the risk of one."""
    new = {name: content[name] for name in ("risk_share", "revision", "curve")}
    for role in ("steering", "report"):
        kept = ("error", "point", "revision", "records", "answers")
        new[role] = content[role] and {name: content[role][name] for name in kept} | {"moment": 0}
    return new | {"audit": {"rows": market.shape[0], "number": 2, "ended": content["audited"]}}


def settle(ledger: Ledger, settings: Settings) -> None:
    """Makes an audit of the validation draws that have steered nothing."""
    if settings.strategy == "paper":
        return
    market, records = ledger.market, list(ledger.records.values())
    steered = ledger.steering.records if ledger.steering else ()
    fresh = [x.id for x in records if x.paid and x.id not in steered]
    # Without replacement, only the last request's draws are uniform over what is left.
    fresh = fresh if market.repeatable else fresh[-1:]
    ledger.records = {x.id: _with_roles(x, market, x.id in fresh) for x in records}
    for record in (x for x in records if x.status == "supplied"):
        ledger.records[record.id] = holdout.admitted(record, ledger, [ledger])
        if not market.repeatable:
            holdout.release(ledger, market.cells.number(record.rows, record.cols))

    if ledger.report and not fresh:
        ledger.audit = replace(ledger.audit, ended=True)  # nothing is left to judge a new fit by

    is_plain = market.noise_variance is None and all(x.status == "closed" for x in records)
    if ledger.report and not (is_plain and settings.target_error is None):
        # Here the proof of format 1 had gaps. The next fit is proved anew.
        ledger.report = replace(
            ledger.report, error=replace(ledger.report.error, guaranteed=math.inf)
        )


def _with_roles(record: Record, market: Market, is_fresh: bool) -> Record:
    """A repeat was a second measurement of a validation cell. Both are now trained on."""
    cells, purposes = market.cells.number(record.rows, record.cols), record.purposes.copy()
    held = purposes == Purpose.AUDIT
    if not is_fresh:
        purposes[held] = Purpose.TRAINING
    purposes[held & np.isin(cells, cells[record.purposes == Purpose.REPEAT])] = Purpose.REPEAT
    return replace(record, purposes=purposes)
