"""The whole allocation in one call, for samplers that answer at once."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from .. import _checks, _runtime
from .._types import Data, Indices, Progress, Seed
from ..data.market import Market
from ..data.observations import Observations
from .allocator import Allocator
from .execution import Executor
from .policy import Bound, Estimator
from .result import Result, observations_of
from .state import Request

type Sampler = Callable[[str, Indices, Indices], ArrayLike]


def allocate(
    markets: Iterable[Market],
    sample: Sampler,
    budget: float,
    p: float = math.inf,
    loss: str = "total",
    strategy: str = "adaptive",
    design: str = "auto",
    method: str | Estimator = "auto",
    bound: Bound | None = None,
    data: Mapping[str, Data] | None = None,
    target_error: float | None = None,
    executor: Executor | None = None,
    *,
    goal: str = "cells",
    top: int | None = None,
    share: bool = True,
    waves: int | None = None,
    random_state: Seed = None,
    n_threads: int | None = None,
    progress: Progress = False,
) -> Result:
    """Spends one budget on several matrices, completes each, and bounds each one's error.

    Parameters
    ----------
    markets
        The matrices to learn.
    sample
        `sample(name, rows, cols)` measures those cells of that market. NaN means no answer.
    budget
        The most to spend, in the unit of the markets' `cost`.
    p
        The loss is the p-norm of the markets' errors: 1 for their sum, infinity for the worst.
    loss
        "total" takes each market's weight × squared Frobenius error; "per_entry" divides by size,
        and "relative" by the variance of the market's values as well.
    strategy
        "adaptive" follows the learning curves; "equal" gives each market the same budget; "paper"
        is the published loop, which always draws uniformly and uses the square-root lasso.
    design
        "auto" chooses the cells that do most for the goal; "balanced" covers rows and columns
        evenly; "uniform" draws cells at random.
    method
        As in `complete`, or `method(observations)` returning a Completion or a full array.
    bound
        `bound(fit, held_out, training)` returning an ErrorBound or a number, to replace ours.
    data
        Observations in hand, by market. They are free, improve the fits, and enter no bound.
    target_error
        Stop early once every market's `error.upper` is below this.
    executor
        A `concurrent.futures.Executor` or a Dask client to refit on. Results do not depend on it.
    goal, top
        What is to be learnt: "cells", "row_means", "col_means", or "best_rows", which are the
        `top` rows with the highest means. `p` and `loss` apply to the goal's errors.
    share
        False fits every market alone, even if it has rows or columns in common with others.
    waves
        The most rounds of sampling, where each is slow. By default there are ten to twenty.
    random_state, n_threads, progress
        The seed; the threads to use; True for a bar, or a function of the share done.

    Raises
    ------
    BaseException
        Whatever stops the run, Ctrl-C included, is raised with the `Run` as its
        `interrupted` attribute, which holds all that was paid for and can resume.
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
    if waves is not None:
        waves = _checks.integer("waves", waves, 1)
        if strategy == "paper":
            raise ValueError('waves cannot be limited with strategy="paper", which is sequential')
    if not isinstance(data, Mapping | None):
        raise TypeError(f"data must map market names to observations, not {type(data).__name__}")
    for name, observations in (data or {}).items():
        allocator.add(name, observations)
    return Run(allocator, waves).resume(sample, progress=progress)


class Run:
    """An allocation under way. If it is interrupted, nothing that was paid for is lost."""

    def __init__(self, allocator: Allocator, waves_left: int | None) -> None:
        self._allocator = allocator
        self._waves_left = waves_left
        #: The request and the sampler's answer to it, if that answer was refused.
        self.refused: tuple[Request, Any] | None = None

    @property
    def observations(self) -> dict[str, Observations]:
        """Everything observed so far, in the form that `allocate` takes as `data`."""
        return {name: observations_of(x) for name, x in self._allocator.state.ledgers.items()}

    @property
    def spent(self) -> float:
        """The budget used by the requests that the sampler has answered."""
        ledgers = self._allocator.state.ledgers
        unsent = (len(r) * ledgers[r.market].market.cost for r in self._allocator.pending())
        return self._allocator.state.spent - math.fsum(unsent)

    def resume(self, sample: Sampler, *, progress: Progress = False) -> Result:
        """Goes on from the request that failed, exactly as the run would have."""
        if not callable(sample):
            raise TypeError(f"sample must be a callable, not {type(sample).__name__}")
        allocator, state = self._allocator, self._allocator.state
        try:
            with _runtime.reporter(progress, state.settings.strategy) as report:
                while requests := allocator.pending() or self._next_wave():
                    for request in requests:
                        self._measure(request, sample)
                    report(0.9 * state.spent / state.budget)
                return allocator.result()
        except BaseException as error:
            error.__dict__["interrupted"] = self
            error.add_note(
                "The observations so far are in this exception's `interrupted.observations`; "
                "`interrupted.resume(sample)` goes on."
            )
            raise

    def _next_wave(self) -> list[Request]:
        if self._waves_left == 0:
            return []
        requests = self._allocator.ask_wave(self._waves_left)
        if self._waves_left is not None:
            self._waves_left -= 1
        return requests

    def _measure(self, request: Request, sample: Sampler) -> None:
        values = sample(request.market, request.rows, request.cols)
        self.refused = request, values
        self._allocator.tell(request.id, values, source="sample's answer")
        self._allocator.close_request(request.id)
        self.refused = None
