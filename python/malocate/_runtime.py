"""What computing calls share: threads, seeds, progress, and the warning for stopping short."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from . import _checks
from ._cores import usable_cores
from ._types import Progress, Seed

_MAX_THREADS = 256


class DataWarning(UserWarning):
    """The data hold wild values, or fall into blocks that nothing links."""


class ConvergenceWarning(UserWarning):
    """A solver reached its iteration limit before its tolerance."""


def thread_count(n_threads: int | None) -> int:
    """`n_threads`, or by default every core that this process may use."""
    if n_threads is not None:
        return min(_checks.integer("n_threads", n_threads, 1), _MAX_THREADS)
    return min(usable_cores(), _MAX_THREADS)


def seed(random_state: Seed) -> int:
    """A 64-bit seed. A generator is advanced by one draw; None takes fresh entropy."""
    if random_state is None:
        return int.from_bytes(os.urandom(8))
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8))
    return _checks.integer("random_state", random_state) % 2**64


@contextmanager
def reporter(progress: Progress, title: str) -> Iterator[Callable[[float], object]]:
    """Yields a function that takes the share of the work done, and reports 1 at the end."""
    if callable(progress):
        most = 0.0

        def report(done: float) -> object:
            nonlocal most
            return progress(most := max(most, done))  # a step that is run again starts anew

        yield report
        progress(1.0)
    elif progress:
        from tqdm import tqdm

        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        with tqdm(total=1.0, desc=title, bar_format=layout, leave=False) as bar:
            yield lambda done: bar.update(max(min(done, 1.0) - bar.n, 0.0))
    else:
        yield lambda done: None
