"""Times one allocation with its refits on several executors, and counts the bytes moved."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any
from unittest.mock import patch

import malocate as ma
import numpy as np
from distributed import Client, LocalCluster
from harness import CORES, format_seconds, parse_options, print_header, print_row

#: Markets, their side and rank, and the budget.
CASES = {"small refits": (10, 100, 4, 30_000), "large refits": (8, 1000, 40, 1_600_000)}
WAVES = 4


class Meter:
    """Weighs the pickles that a Dask client sends in its tasks, and that its refits return."""

    def __init__(self, client: Client) -> None:
        self.sent, self.futures, self._submit = 0, [], client.submit

    def __call__(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self.sent += sum(len(x) for x in arguments if isinstance(x, bytes))
        future = self._submit(function, *arguments, **options)
        self.futures += [] if function is bytes else [future]
        return future

    @property
    def returned(self) -> int:
        return sum(len(future.result()) for future in self.futures)


def run(case: tuple[int, int, int, int], **options: Any) -> tuple[float, ma.Result]:
    n_markets, side, rank, budget = case
    rng = np.random.default_rng(0)
    truths = {
        str(k): rng.normal(size=(side, rank)) @ rng.normal(size=(rank, side)) / np.sqrt(rank)
        for k in range(n_markets)
    }

    def sample(name: str, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return truths[name][rows, cols] + rng.normal(0, 0.1, len(rows))

    markets = [ma.Market(name, (side, side)) for name in truths]
    start = time.perf_counter()
    result = ma.allocate(
        markets, sample, budget, waves=WAVES, method="fast", random_state=0, **options
    )
    return time.perf_counter() - start, result


def compare(name: str, contenders: dict[str, dict[str, Any]], client: Client) -> None:
    print_header(name.capitalize(), "refits run on", "time", "speed-up", "same result")
    runs = {label: run(CASES[name], **options) for label, options in contenders.items()}
    alone, reference = next(iter(runs.values()))
    for label, (seconds, result) in runs.items():
        same = "yes" if result.history == reference.history else "NO"
        print_row(label, format_seconds(seconds), f"{alone / seconds:.2f}×", same)
    with patch.object(client, "submit", meter := Meter(client)):
        run(CASES[name], executor=client)
    n_markets, side, rank, budget = CASES[name]
    print(
        f"\n{n_markets} markets of {side}×{side}, rank {rank}, {budget:,} cells in {WAVES} waves."
        f"\nOn Dask a round sends {meter.sent / WAVES / 1e6:.2f} MB and returns "
        f"{meter.returned / WAVES / 1e6:.2f} MB on average, as pickles."
    )


if __name__ == "__main__":
    only = parse_options(__doc__).only
    local = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        ThreadPoolExecutor(CORES) as threads,
        ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as processes,
        LocalCluster(
            n_workers=CORES, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=local
        ) as cluster,
        Client(cluster) as client,
    ):
        contenders: dict[str, dict[str, Any]] = {
            "no executor, 1 thread": {"n_threads": 1},
            f"no executor, {CORES} threads": {},
            f"ThreadPoolExecutor({CORES})": {"executor": threads},
            f"ProcessPoolExecutor({CORES})": {"executor": processes},
            f"Dask, {CORES} local processes": {"executor": client},
        }
        for options in contenders.values():
            run((8, 30, 2, 2400), **options)  # starts the workers, which import malocate
        for name in CASES:
            if only in name:
                compare(name, contenders, client)
