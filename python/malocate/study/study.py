"""Each call is the allocator's own, inside one transaction."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from .. import _checks
from .._types import Data, Progress, Seed
from ..allocation import Market, Request, Result
from ..allocation.allocator import Allocator
from ..allocation.availability import unspendable
from ..allocation.execution import Executor
from ..allocation.policy import Bound, Estimator, Refit
from ..allocation.result import observations_of, result_of
from ..allocation.sample import Sample
from ..allocation.state import CUSTOM, Assessment, Settings, State
from ..allocation.suspects import Suspect, suspects_in
from ..data.observations import Observations
from .status import MarketStatus, RequestStatus, requests_of, status_of
from .store import Store

type _Fits = tuple[list[Refit], list[list[Assessment]]]


class Study:
    """An allocation that lives in one file, so that answers may take days.

    Make one with `create` or `open`. When a call returns, its effect is on the disk; when it
    raises, no answer or request has changed. Any number of threads and processes may use one file.
    """

    def __init__(self, store: Store, tools: dict[str, Any]) -> None:
        self._store = store
        self._tools = tools

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        markets: Iterable[Market],
        budget: float,
        *,
        p: float = math.inf,
        loss: str = "total",
        strategy: str = "adaptive",
        design: str = "auto",
        method: str | Estimator = "auto",
        bound: Bound | None = None,
        data: Mapping[str, Data] | None = None,
        target_error: float | None = None,
        executor: Executor | None = None,
        goal: str = "cells",
        top: int | None = None,
        share: bool = True,
        random_state: Seed = None,
        n_threads: int | None = None,
    ) -> Self:
        """Starts a study in a new file. The options are those of `allocate`.

        Raises
        ------
        FileExistsError
            If `path` exists, whatever it holds.
        """
        allocator = Allocator.start(
            markets,
            budget,
            p=p,
            loss=loss,
            strategy=strategy,
            design=design,
            method=method,
            bound=bound,
            target_error=target_error,
            executor=executor,
            goal=goal,
            top=top,
            share=share,
            random_state=random_state,
            n_threads=n_threads,
        )
        for market, observations in _items("data", {} if data is None else data):
            allocator.add(market, observations)
        (store := Store(path)).create(allocator.state)
        estimator = method if callable(method) else None
        tools = {"estimator": estimator, "bound": bound, "executor": executor}
        return cls(store, tools | {"n_threads": n_threads})

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        method: Estimator | None = None,
        bound: Bound | None = None,
        executor: Executor | None = None,
        n_threads: int | None = None,
    ) -> Self:
        """Opens a study. Callables and executors are not stored, so they are passed again here.

        Raises
        ------
        StudyFileError
            If the file is damaged, is not a study, or comes from a newer release.
        """
        tools = {"estimator": method, "bound": bound, "executor": executor, "n_threads": n_threads}
        study = cls(Store(path), tools)
        stored = study._reader().state.settings.method
        if method is not None and not (callable(method) and stored == CUSTOM):
            raise ValueError(f"method is only for a study created with a callable, not {stored!r}")
        return study

    @property
    def path(self) -> Path:
        return self._store.path

    @property
    def markets(self) -> dict[str, Market]:
        return {name: ledger.market for name, ledger in self.snapshot().ledgers.items()}

    @property
    def budget(self) -> float:
        return self.snapshot().budget

    @property
    def spent(self) -> float:
        """The budget handed out, outstanding requests included."""
        return self.snapshot().spent

    @property
    def unspendable(self) -> float:
        """The part of the budget for which the markets' cells and limits leave no room."""
        state = self.snapshot()
        return unspendable(state.ledgers.values(), state.budget - state.spent)

    @property
    def options(self) -> Settings:
        """The options that it was created with, by their names."""
        return self.snapshot().settings

    @property
    def observations(self) -> dict[str, Observations]:
        """Every answer and all supplied data, by market."""
        return {name: observations_of(x) for name, x in self.snapshot().ledgers.items()}

    def requests(self) -> list[RequestStatus]:
        """Every request that was ever issued, with its answers so far, oldest first."""
        return requests_of(self.snapshot())

    def supplied(self) -> dict[str, list[Observations]]:
        """By market, what each `add` stored."""
        return {
            name: [
                Sample.of(ledger.market, [record]).observations()
                for record in ledger.records.values()
                if record.status == "supplied"
            ]
            for name, ledger in self.snapshot().ledgers.items()
        }

    def suspects(self) -> list[Suspect]:
        """Answers that look mistyped, worst first. It uses the fits in hand, and makes none."""
        ledgers = self._store.read(fits=True).ledgers.values()
        found = (suspect for ledger in ledgers for suspect in suspects_in(ledger))
        return sorted(found, key=lambda suspect: -suspect.score)

    def ask(self, n: int, *, progress: Progress = False) -> list[Request]:
        """Plans one wave of at most `n` cells across the markets, and charges it to the budget.

        Returns no request once the budget is handed out, or the target is reached.
        """
        _checks.integer("n", n, 1)
        fits = self._refit(Allocator.refits_for_plan, progress)
        if self.options.target_error is not None:
            self._accept(fits)
            fits = self._refit(Allocator.refits_for_target, progress)
        with self._writer(fits=True) as allocator:
            allocator.accept(*fits)
            return allocator.plan(n)

    def tell(self, request_id: int, values: ArrayLike) -> None:
        """Records answers in the request's order. NaN leaves a cell as it is.

        Answers may be partial, late or told again. One that contradicts an earlier one is an error.
        """
        with self._writer() as allocator:
            allocator.tell(request_id, values)

    def tell_all(self, answers: Mapping[int, ArrayLike], *, close: bool = False) -> None:
        """`tell` for several requests, all or none; with `close`, then `close_request` for each."""
        with self._writer() as allocator:
            for request_id, values in _items("answers", answers):
                allocator.tell(request_id, values)
                if close:
                    allocator.close_request(request_id)

    def correct(self, request_id: int, item: int, value: float) -> None:
        """Replaces the answer at position `item` of a request, or withdraws it if `value` is NaN.

        The old value stays on record, among the request's `corrections`.
        """
        with self._writer() as allocator:
            allocator.correct(request_id, item, value)

    def pending(self) -> list[Request]:
        """The requests that still await answers, whole, oldest first."""
        return self._reader().pending()

    def close_request(self, *request_ids: int) -> None:
        """Stops waiting for the rest. It stays paid for, and late answers are still taken."""
        with self._writer() as allocator:
            for request_id in request_ids:
                allocator.close_request(request_id)

    def cancel(self, *request_ids: int) -> None:
        """Refunds requests that were never sent out."""
        with self._writer() as allocator:
            for request_id in request_ids:
                allocator.cancel(request_id)

    def add(self, market: str, data: Data) -> None:
        """Takes observations that nobody asked for. They cost nothing, and enter no bound."""
        self.add_all({market: data})

    def add_all(self, data: Mapping[str, Data]) -> None:
        """`add` for several markets, all or none."""
        with self._writer() as allocator:
            for market, observations in _items("data", data):
                allocator.add(market, observations)

    def add_rows(
        self, market: str, labels: Any, features: Any = None, positions: Any = None
    ) -> None:
        """Appends rows to a market, on the terms that its present rows have in common.

        The last three arguments are those of `Axis`.
        """
        with self._writer() as allocator:
            allocator.add_rows(market, labels, features, positions)

    def add_market(self, *markets: Market) -> None:
        """Lets more markets share what is left of the budget."""
        with self._writer() as allocator:
            for market in markets:
                allocator.add_market(market)

    def raise_budget(self, total: float) -> None:
        """Sets a new total, which counts what has been spent."""
        with self._writer() as allocator:
            allocator.raise_budget(total)

    def status(
        self, target_error: float | None = None, *, refit: bool = True, progress: Progress = False
    ) -> list[MarketStatus]:
        """Each market's spending and error, and the budget forecast to reach `target_error`.

        The target defaults to the study's own. Without `refit`, errors are those of the last fit.
        """
        if target_error is not None:
            _checks.positive("target_error", target_error)
        reader = self._reader()
        state = self._reported(progress) if refit and reader.refits_for_result() else reader.state
        return status_of(state, target_error or state.settings.target_error)

    def result(self, *, progress: Progress = False) -> Result:
        """Every market's best fit on the answers so far, and its error."""
        return result_of(self._reported(progress))

    def snapshot(self) -> State:
        """The allocator's state, to look at. Its completions may be placeholders."""
        return self._store.read()

    def close(self) -> None:
        """Frees the memory held. No file stays open between calls, so this is never required."""
        self._store.forget()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def _reader(self, *, fits: bool = False) -> Allocator:
        return Allocator(self._store.read(fits=fits), **self._tools)

    @contextmanager
    def _writer(self, *, fits: bool = False) -> Iterator[Allocator]:
        with self._store.change(fits=fits) as state:
            yield Allocator(state, **self._tools)

    def _refit(self, due: Callable[[Allocator], list[Refit]], progress: Progress) -> _Fits:
        """Fits without holding any lock, so that others can tell meanwhile."""
        reader = self._reader(fits=True)
        refits = due(reader)
        return refits, reader.run(refits, progress)

    def _accept(self, fits: _Fits) -> None:
        if fits[0]:
            with self._writer() as allocator:
                allocator.accept(*fits)

    def _reported(self, progress: Progress) -> State:
        self._accept(self._refit(Allocator.refits_for_result, progress))
        return self._store.read(fits=True)


def _items(name: str, mapping: object) -> Iterable[tuple[Any, Any]]:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{name} must be a mapping, not {type(mapping).__name__}")
    return mapping.items()
