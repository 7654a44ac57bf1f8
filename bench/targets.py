"""Runs cases that each hold malocate to a target, beside a simple trick or a peer."""

import argparse
import json
import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import malocate as ma
import numpy as np
from harness import parse_options, print_header, print_row
from measure import Run, measure
from peers import run_r
from threadpoolctl import threadpool_limits


class Bench:
    """What a case is given: the options, a clock, a store of slow baselines, and the table."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.threads = 1 if options.cpu_time else None
        self.verdicts: list[bool] = []

    @property
    def data(self) -> Path:
        if self.options.data is None:
            raise FileNotFoundError("needs --data")
        return self.options.data

    def sized[T](self, quick: T, full: T) -> T:
        return quick if self.options.quick else full

    def randoms(self, quick: int, full: int) -> list[np.random.Generator]:
        return [np.random.default_rng(seed) for seed in range(self.sized(quick, full))]

    def complete(self, data: Any, *arguments: Any, **options: Any) -> ma.Completion:
        return ma.complete(data, *arguments, n_threads=self.threads, **options)

    def timed(self, call: Callable[[], Any]) -> Run:
        return measure(call, cpu_time=self.options.cpu_time)

    def remembered(self, key: str, compute: Callable[[], Any]) -> Any:
        """A baseline that does not depend on this build, as JSON."""
        path = self.options.cache / f"{key}.json"
        if self.options.fresh or not path.exists():
            content = json.dumps(compute())
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        return json.loads(path.read_text())

    def report(
        self,
        case: str,
        figure: str,
        ours: float,
        others: Mapping[str, float] | None = None,
        *,
        at_least: float = -math.inf,
        at_most: float = math.inf,
    ) -> None:
        limits = [("≥", at_least), ("≤", at_most)]
        target = ", ".join(f"{sign} {_figure(end)}" for sign, end in limits if math.isfinite(end))
        verdict = ""
        if target:
            self.verdicts.append(bool(at_least <= ours <= at_most))
            verdict = "met" if self.verdicts[-1] else "**missed**"
        beside = "; ".join(f"{name} {_figure(value)}" for name, value in (others or {}).items())
        print_row(case, figure, _figure(ours), beside, target, verdict)


def run(title: str, description: str | None, cases: Mapping[str, Callable[[Bench], None]]) -> None:
    parser = argparse.ArgumentParser(epilog=f"Cases: {', '.join(cases)}. --only takes a,b,c too.")
    parser.add_argument("--quick", action="store_true", help="fewer seeds and smaller tables")
    default = Path.home() / ".cache/malocate-bench"
    parser.add_argument("--cache", type=Path, default=default, help="where slow baselines are kept")
    parser.add_argument("--fresh", action="store_true", help="measure those baselines again")
    parser.add_argument("--released", type=Path, help="a folder that holds another malocate build")
    bench = Bench(parse_options(description, parser))
    print_header(title, "case", "figure", "ours", "beside", "target", "")
    warnings.simplefilter("ignore", UserWarning)  # the tables are hard on purpose
    with threadpool_limits(bench.threads):
        for name, case in cases.items():
            if any(part in name for part in bench.options.only.split(",")):
                try:
                    case(bench)
                except (FileNotFoundError, ImportError) as lack:
                    print_row(name, f"skipped: {lack}", "", "", "", "")
    print(f"\n{sum(bench.verdicts)} of {len(bench.verdicts)} targets met.")


def timed_in_r(package: str, call: str, output: str, **inputs: Any) -> tuple[np.ndarray, float]:
    """`output` after `fit <- call`, and the lesser of its CPU and wall time, which can be kept."""
    timed = f"set.seed(1); cost <- system.time(fit <- {call})"
    result, seconds = run_r(
        package, timed, [output, "min(sum(cost[1:2]), cost[3])"], **inputs
    ).result
    return result, seconds.item()


def holed(table: np.ndarray, seen: np.ndarray) -> np.ndarray:
    return np.where(seen, table, np.nan)


def low_rank(random: np.random.Generator, n_rows: int, n_cols: int, rank: int) -> np.ndarray:
    """A matrix whose entries have variance 1."""
    return random.normal(size=(n_rows, rank)) @ random.normal(size=(rank, n_cols)) / rank**0.5


def mse(estimate: np.ndarray, truth: np.ndarray, cells: np.ndarray) -> float:
    """Over the `cells` at which the truth is known."""
    return float(np.nanmean((estimate - truth)[cells] ** 2))


def covered(fit: ma.Completion, values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Whether the 90% interval of each of the `cells` holds its value."""
    cells = cells & ~np.isnan(values)
    low, high = fit.interval(*np.nonzero(cells), 0.9)
    return (low <= values[cells]) & (values[cells] <= high)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
