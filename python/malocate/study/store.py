"""Keeps an allocator's state in a database, writing only what has changed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from ..allocation.state import Ledger, State, Step
from ..data.axis import Axis
from . import database, encoding, migration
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
        #: A stored axis never changes and is read once, since markets share one by identity.
        self._axes: dict[str, Axis] = {}

    def create(self, state: State) -> None:
        with database.creation(self.path) as file:
            stamp = self._save(file, State(state.settings, 0.0), state)
        self._known = _Version(stamp or "", state, True)

    def read(self, *, fits: bool = False) -> State:
        """The present state. Without `fits`, its completions may be placeholders."""
        with database.transaction(self.path) as file:
            return working_copy(self._current(file, fits).state)

    @contextmanager
    def change(self, *, fits: bool = False) -> Iterator[State]:
        """Lends the present state, with other writers kept out, and stores what is done to it."""
        with database.transaction(self.path, write=True) as file:
            before = self._current(file, fits)
            state = working_copy(before.state)
            yield state
            stamp = self._save(file, before.state, state) or before.stamp
        self._known = _Version(stamp, state, before.has_fits)

    def forget(self) -> None:
        self._known = None

    def _current(self, file: Database, fits: bool) -> _Version:
        known = self._known
        try:
            ((_, stamp, content),) = file.rows("study")
            if known is None or known.stamp != stamp or (fits and not known.has_fits):
                known = self._known = _Version(stamp, self._load(file, content, fits), fits)
        except StudyFileError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise database.damaged(self.path, f"{type(error).__name__}: {error}") from None
        return known

    def _load(self, file: Database, summary: str, with_fits: bool) -> State:
        is_old, content = file.version == 1, encoding.from_json(summary)
        state = encoding.decode_study(migration.study(content) if is_old else content)
        texts = dict(file.rows("ledgers"))
        stored_fits = {role: dict(file.rows(f"{role}_fits")) for role in _ROLES if with_fits}
        axes = {
            key: self._axes.get(key) or encoding.decode_axis(*parts)
            for key, *parts in ([] if is_old else file.rows("axes"))
        }

        ledgers: dict[int, Ledger] = {}
        for number, text, arrays in file.rows("markets"):
            account = encoding.from_json(texts[number])
            if is_old:
                market = migration.market(text, arrays)
                account = migration.ledger(account, market)
            else:
                market = encoding.decode_market(text, arrays, axes)
            fits = {
                role: encoding.decode_completion(stored[number], market)
                for role, stored in stored_fits.items()
                if account[role]
            }
            ledger = encoding.decode_ledger(account, market, fits)
            ledgers[number] = state.ledgers[market.name] = ledger
        requests = [migration.request(row) if is_old else row for row in file.rows("requests")]
        for number, record in encoding.decode_records(requests):
            ledgers[number].records[record.id] = record
        state.history = [Step(**encoding.from_json(text)) for _, text in file.rows("history")]
        if encoding.counts(state) != content["counts"]:
            raise ValueError("rows are missing")
        for ledger in ledgers.values() if is_old else ():
            migration.settle(ledger, state.settings)
        self._axes |= axes
        return state

    def _save(self, file: Database, old: State, new: State) -> str | None:
        """Writes the difference and returns a new stamp, or None if there is no difference."""
        summary = encoding.encode_study(new)
        before = {name: vars(ledger) for name, ledger in old.ledgers.items()}
        changed = {name for name, ledger in new.ledgers.items() if before.get(name) != vars(ledger)}
        if not changed and summary == encoding.encode_study(old):
            return None
        if is_old := file.version < database.FORMAT_VERSION:
            file.lay_out()
        stored = {} if is_old else old.ledgers
        keys = self._save_axes(file, _axes_of(stored), _axes_of(new.ledgers))
        for number, (name, ledger) in enumerate(new.ledgers.items(), 1):
            if name not in stored or stored[name].market is not ledger.market:
                axes = [keys[axis] for axis in ledger.market.axes]
                file.put("markets", [(number, *encoding.encode_market(ledger.market, axes))])
            if is_old or name in changed:
                _save_ledger(file, number, stored.get(name), ledger)
                _save_fits(file, number, old.ledgers.get(name), ledger)
        steps = enumerate(new.history[len(old.history) :], len(old.history) + 1)
        file.put("history", ((number, encoding.to_json(step)) for number, step in steps))
        stamp = os.urandom(16).hex()
        file.put("study", [(1, stamp, summary)])
        return stamp

    def _save_axes(self, file: Database, old: set[Axis], new: set[Axis]) -> dict[Axis, str]:
        """Returns each axis's id."""
        keys = {axis: key for key, axis in list(self._axes.items())}
        keys |= {axis: os.urandom(16).hex() for axis in new - keys.keys()}
        file.delete("axes", (keys[axis] for axis in old - new))
        file.put("axes", ((keys[axis], *encoding.encode_axis(axis)) for axis in new - old))
        # The old ones are kept for one more change, as this one may yet be rolled back.
        self._axes = {keys[axis]: axis for axis in old | new}
        return keys


def working_copy(state: State) -> State:
    """Records and assessments are never changed in place, so copies can share them."""
    ledgers = {name: copy(ledger) for name, ledger in state.ledgers.items()}
    for ledger in ledgers.values():
        ledger.records = dict(ledger.records)
    return replace(state, ledgers=ledgers, history=list(state.history))


def _axes_of(ledgers: dict[str, Ledger]) -> set[Axis]:
    return {axis for ledger in ledgers.values() for axis in ledger.market.axes}


def _save_ledger(file: Database, number: int, before: Ledger | None, ledger: Ledger) -> None:
    file.put("ledgers", [(number, encoding.to_json(ledger))])
    stored = before.records if before else {}
    records = (record for record in ledger.records.values() if stored.get(record.id) is not record)
    file.put("requests", (encoding.encode_record(number, record) for record in records))


def _save_fits(file: Database, number: int, before: Ledger | None, ledger: Ledger) -> None:
    for role in _ROLES:
        new, old = getattr(ledger, role), getattr(before, role, None)
        if new and not (old and old.completion is new.completion):
            file.put(f"{role}_fits", [(number, encoding.encode_completion(new.completion))])
