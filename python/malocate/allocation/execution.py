"""Runs refits here or on an executor. Each is seeded, so the results are the same either way."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from .._runtime import thread_count
from .cluster import is_client, run_on_cluster
from .policy import Job
from .state import Assessment


class Executor(Protocol):
    """A `concurrent.futures.Executor` or a Dask client."""

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Any: ...


def run_jobs(
    jobs: Sequence[Job], executor: Executor | None, n_threads: int | None
) -> Iterator[list[Assessment]]:
    """The jobs' results, in order."""
    if executor is not None:
        # The executor's workers already fill their machines.
        gather = run_on_cluster if is_client(executor) else _gather
        yield from gather(jobs, executor, n_threads or 1)
        return
    threads = thread_count(n_threads)
    if min(len(jobs), threads) <= 1:
        yield from (job(threads) for job in jobs)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from _gather(jobs, pool, max(threads // len(jobs), 1))


def _gather(jobs: Sequence[Job], executor: Executor, n_threads: int) -> Iterator[list[Assessment]]:
    futures = [executor.submit(job, n_threads) for job in jobs]
    try:
        for future in futures:
            yield future.result()
    finally:
        for future in futures:
            if not future.done():
                future.cancel()
