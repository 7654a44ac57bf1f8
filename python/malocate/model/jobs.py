"""Running independent groups of fits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .bayes import Fitter

type Report = Callable[[float], object]

#: Smaller fits keep the threads busier side by side than one at a time, and are soon over if
#: interrupted. Larger ones would multiply the memory.
_SIDE_BY_SIDE = 500_000


def run_all(
    jobs: Sequence[Callable[[Fitter, Report], Any]], fitter: Fitter, size: int, report: Report
) -> list[Any]:
    """The results of jobs that each fit about `size` observations."""
    results: list[Any] = []

    def advance(done: float) -> None:
        report((len(results) + done) / len(jobs))

    if fitter.n_threads == 1 or size > _SIDE_BY_SIDE:
        for job in jobs:
            results.append(job(fitter, advance))
        return results

    from concurrent.futures import ThreadPoolExecutor

    each = replace(fitter, n_threads=max(fitter.n_threads // len(jobs), 1))
    with ThreadPoolExecutor(fitter.n_threads) as pool:
        for result in pool.map(lambda job: job(each, lambda _: None), jobs):
            results.append(result)
            advance(0)
    return results
