"""Keeps an allocator's state in a database, writing only what has changed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from ..allocation.state import Ledger, Settings, State, Step
from . import database, encoding
from .database import Database, StudyFileError

_ROLES = ("steering", "report")


@dataclass(frozen=True)
class _Version:
    """What the file held when it bore this stamp. Callers get copies of `state`."""

    stamp: str
    state: State
    has_fits: bool


class Store:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._known: _Version | None = None

    def create(self, state: State) -> None:
        with database.creation(self.path) as file:
            _save(file, State(state.settings, 0.0), state)

    def read(self, *, fits: bool = False) -> State:
        """The present state. Without `fits`, its completions may be placeholders."""
        with database.transaction(self.path) as file:
            return working_copy(self._current(file, fits).state)

    @contextmanager
    def change(self) -> Iterator[State]:
        """Lends the present state, with other writers kept out, and stores what is done to it."""
        with database.transaction(self.path, write=True) as file:
            before = self._current(file, fits=False)
            state = working_copy(before.state)
            yield state
            stamp = _save(file, before.state, state) or before.stamp
        self._known = _Version(stamp, state, before.has_fits)

    def forget(self) -> None:
        self._known = None

    def _current(self, file: Database, fits: bool) -> _Version:
        known = self._known
        try:
            ((_, stamp, content),) = file.rows("study")
            if known is None or known.stamp != stamp or (fits and not known.has_fits):
                known = self._known = _Version(stamp, _load(file, content, fits), fits)
        except StudyFileError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise database.damaged(self.path, f"{type(error).__name__}: {error}") from None
        return known


def working_copy(state: State) -> State:
    """Records and assessments are never changed in place, so copies can share them."""
    ledgers = {name: copy(ledger) for name, ledger in state.ledgers.items()}
    for ledger in ledgers.values():
        ledger.records = dict(ledger.records)
    return replace(state, ledgers=ledgers, history=list(state.history))


def _counts(state: State) -> dict[str, int]:
    """Stored with the study, so that a lost row is noticed."""
    requests = sum(len(ledger.records) for ledger in state.ledgers.values())
    return {"markets": len(state.ledgers), "requests": requests, "history": len(state.history)}


def _summary(state: State) -> str:
    kept = {k: v for k, v in vars(state).items() if k not in ("ledgers", "history")}
    return encoding.to_json(kept | {"counts": _counts(state)})


def _load(file: Database, summary: str, with_fits: bool) -> State:
    content = encoding.from_json(summary)
    counts = content.pop("counts")
    state = State(**content | {"settings": Settings(**content["settings"])})
    texts = dict(file.rows("ledgers"))
    stored_fits = {role: dict(file.rows(f"{role}_fits")) for role in _ROLES if with_fits}

    ledgers: dict[int, Ledger] = {}
    for number, text, mask in file.rows("markets"):
        market = encoding.decode_market(text, mask)
        fits = {
            role: encoding.decode_completion(stored[number], market)
            for role, stored in stored_fits.items()
            if number in stored
        }
        ledger = encoding.decode_ledger(texts[number], market, fits)
        if any(getattr(ledger, role) and role not in fits for role in stored_fits):
            raise ValueError(f"a fit of market {market.name!r} is missing")
        ledgers[number] = state.ledgers[market.name] = ledger
    for number, record in encoding.decode_records(file.rows("requests")):
        ledgers[number].records[record.id] = record
    state.history = [Step(**encoding.from_json(text)) for _, text in file.rows("history")]
    if _counts(state) != counts:
        raise ValueError("rows are missing")
    return state


def _save(file: Database, old: State, new: State) -> str | None:
    """Writes the difference and returns a new stamp, or None if there is no difference."""
    changed = _summary(new) != _summary(old)
    for number, (name, ledger) in enumerate(new.ledgers.items(), 1):
        before = old.ledgers.get(name)
        if before is None:
            file.put("markets", [(number, *encoding.encode_market(ledger.market))])
        if before is None or vars(before) != vars(ledger):
            _save_ledger(file, number, before, ledger)
            changed = True
    steps = enumerate(new.history[len(old.history) :], len(old.history) + 1)
    file.put("history", ((number, encoding.to_json(step)) for number, step in steps))
    if not changed:
        return None
    stamp = os.urandom(16).hex()
    file.put("study", [(1, stamp, _summary(new))])
    return stamp


def _save_ledger(file: Database, number: int, before: Ledger | None, ledger: Ledger) -> None:
    file.put("ledgers", [(number, encoding.to_json(ledger))])
    stored = before.records if before else {}
    records = (record for record in ledger.records.values() if stored.get(record.id) is not record)
    file.put("requests", (encoding.encode_record(number, record) for record in records))
    for role in _ROLES:
        new, old = getattr(ledger, role), getattr(before, role, None)
        if new and not (old and old.completion is new.completion):
            file.put(f"{role}_fits", [(number, encoding.encode_completion(new.completion))])
