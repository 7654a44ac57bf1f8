"""Times malocate beside its peers, and prints the results as Markdown.

    options = parse_options(__doc__)
    with Comparison("Top 10 singular values", options, error_name="relative error") as table:
        table.case(
            "dense 4000×2000",
            ours=Contender("malocate", lambda threads: ma.randomized_svd(M, 10, n_threads=threads)),
            peers=[
                Contender(
                    "fbpca",
                    lambda threads, n_iter: fbpca.pca(M, 10, raw=True, n_iter=n_iter),
                    settings=[{"n_iter": n} for n in (2, 4, 8, 16)],
                    requires=["fbpca"],
                )
            ],
            error=lambda result: np.max(np.abs(result[1] / exact - 1)),
            target=1e-3,
        )

Each contender gets the first of its settings that reaches the target, and each peer its best thread
count. Then they take turns, so that a drift in the machine's speed falls on all alike.
"""

import argparse
import math
import os
import platform
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import malocate
from malocate import _native
from malocate._runtime import thread_count
from measure import Run, measure
from threadpoolctl import threadpool_limits

CORES = thread_count(None)
#: A contender's turns stop once they would take longer than this, so a slow one runs only once.
SECONDS_PER_CONTENDER = 2.0
#: Quick calls are repeated within a turn until it lasts this long.
SECONDS_PER_TURN = 0.02


@dataclass
class Contender:
    """One way of doing the job."""

    name: str
    #: Called as `run(threads, **setting)`, with BLAS and OpenMP already limited to `threads`.
    #: Returns the result or a `measure.SelfTimed`; raises ImportError if the peer is missing.
    run: Callable[..., Any]
    #: Keyword arguments to try, cheapest first.
    settings: Sequence[dict[str, Any]] = ({},)
    #: Modules to import before any timing.
    requires: Sequence[str] = ()
    #: Thread counts to try. By default: every core for ours; one and every core for a peer.
    threads: Sequence[int] = ()


@dataclass
class Entry:
    """What was measured of one contender in one case."""

    contender: Contender
    setting: dict[str, Any] = field(default_factory=dict)
    threads: int = 1
    seconds: list[float] = field(default_factory=list)
    peak_bytes: float = math.nan
    error: float = math.nan
    on_target: bool = False
    failure: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def parse_options(
    description: str | None, parser: argparse.ArgumentParser | None = None
) -> argparse.Namespace:
    """Reads the options that all benchmarks share, and prints the hardware and versions."""
    parser = parser or argparse.ArgumentParser()
    parser.description = description
    parser.add_argument("--data", type=Path, help="the folder of real data sets (see datasets.py)")
    parser.add_argument("--only", default="", help="run the cases whose names contain this text")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument(
        "--cpu-time", action="store_true", help="one thread and CPU time, for a busy machine"
    )
    options = parser.parse_args()
    clock = "CPU time on one thread" if options.cpu_time else "wall-clock time"
    print(f"{describe_machine()}; {clock}.", flush=True)
    return options


def describe_machine() -> str:
    processor = platform.processor() or platform.machine()
    if (cpu_info := Path("/proc/cpuinfo")).exists():
        names = [line for line in cpu_info.read_text().splitlines() if "model name" in line]
        processor = names[0].partition(": ")[2] if names else processor
    return (
        f"{processor}, {CORES} cores, {platform.system()}; "
        f"Python {platform.python_version()}, NumPy {import_module('numpy').__version__}, "
        f"malocate {malocate.__version__} ({_native.instruction_set})"
    )


def print_header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("|", " | ".join(str(cell).replace("|", r"\|") for cell in cells), "|", flush=True)


def format_seconds(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def format_bytes(size: float) -> str:
    return "" if math.isnan(size) else f"{size / 1e6:,.0f} MB"


class Comparison:
    """One table of cases. Leaving it sums up the speed-ups over the fastest peer of each case."""

    def __init__(self, title: str, options: argparse.Namespace, error_name: str = "error") -> None:
        self.options = options
        self.speedups: list[float] = []
        self.versions: dict[str, str] = {}
        columns = "time", "spread", "peak memory", error_name, "time ÷ ours"
        print_header(title, "case", "contender", "threads", *columns)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.speedups:
            print(
                f"\nSpeed-up over the fastest peer (in bold): geometric mean "
                f"{statistics.geometric_mean(self.speedups):.1f}×, least {min(self.speedups):.1f}×."
            )
        if self.versions:
            print("Peers:", ", ".join(map(" ".join, sorted(self.versions.items()))) + ".")

    def wants(self, name: str) -> bool:
        """Whether `--only` selects this case. Ask before building a costly input."""
        return self.options.only in name

    def case(
        self,
        name: str,
        ours: Contender | Sequence[Contender],
        peers: Iterable[Contender],
        error: Callable[[Any], float],
        target: float | None = None,
    ) -> list[Entry]:
        """Measures and prints one case; ratios refer to the first of `ours`.

        `error` scores a result. Peers must reach `target`, by default the error of ours. One that
        never does is marked, and counts as the fastest peer only if none does.
        """
        if not self.wants(name):
            return []
        variants = [ours] if isinstance(ours, Contender) else ours
        own = [self._tune(variant, [CORES], error, target) for variant in variants]
        target = own[0].error if target is None else target
        others = [self._tune_peer(peer, sorted({1, CORES}), error, target) for peer in peers]
        self._take_turns([entry for entry in own + others if not entry.failure])

        working = [entry for entry in others if not entry.failure]
        fastest = min(working, key=lambda entry: (not entry.on_target, entry.median), default=None)
        if fastest:
            self.speedups.append(fastest.median / own[0].median)
        for entry in own + others:
            _print_entry(name if entry is own[0] else "", entry, own[0], entry is fastest)
        return own + others

    def _tune_peer(
        self, peer: Contender, threads: list[int], error: Callable[[Any], float], target: float
    ) -> Entry:
        try:
            return self._tune(peer, threads, error, target)
        except ImportError as cause:
            return Entry(peer, failure=f"missing: {cause}")
        except Exception as cause:
            return Entry(peer, failure=f"failed: {cause!r:.100}")

    def _tune(
        self,
        contender: Contender,
        default_threads: list[int],
        error: Callable[[Any], float],
        target: float | None,
    ) -> Entry:
        for module in contender.requires:
            import_module(module)
            package = import_module(module.partition(".")[0])
            self.versions[package.__name__] = getattr(package, "__version__", "(no version)")
        counts = [1] if self.options.cpu_time else contender.threads or default_threads

        for setting in contender.settings:
            run = self._run(contender, setting, counts[0])
            achieved = float(error(run.result))
            if on_target := target is None or achieved <= target:
                break
        entry = Entry(
            contender, setting, counts[0], [run.seconds], run.peak_bytes, achieved, on_target
        )
        del run

        # A first call pays for cold caches, so quick contenders choose their threads on later ones.
        is_quick = entry.median < SECONDS_PER_CONTENDER / 8
        times = {} if is_quick else {entry.threads: entry.median}
        for count in counts:
            if count not in times:
                times[count] = self._turn(entry, count)
        entry.threads = min(times, key=times.__getitem__)
        entry.seconds = [times[entry.threads]]
        return entry

    def _take_turns(self, entries: list[Entry]) -> None:
        for _ in range(self.options.rounds - 1):
            for entry in entries:
                if sum(entry.seconds) + entry.median < SECONDS_PER_CONTENDER:
                    entry.seconds.append(self._turn(entry, entry.threads))

    def _turn(self, entry: Entry, threads: int) -> float:
        repeats = math.ceil(SECONDS_PER_TURN / max(entry.median, 1e-6))
        return self._run(entry.contender, entry.setting, threads, repeats).seconds

    def _run(
        self, contender: Contender, setting: dict[str, Any], threads: int, repeats: int = 1
    ) -> Run:
        os.environ["OMP_NUM_THREADS"] = str(threads)  # for peers in child processes
        with threadpool_limits(threads):
            return measure(
                lambda: contender.run(threads, **setting), repeats, cpu_time=self.options.cpu_time
            )


def _print_entry(case: str, entry: Entry, reference: Entry, is_fastest: bool) -> None:
    setting = ", ".join(f"{key}={value}" for key, value in entry.setting.items())
    name = f"{entry.contender.name} ({setting})" if setting else entry.contender.name
    if entry.failure:
        print_row(case, name, "", entry.failure, "", "", "", "")
        return
    half_range = (max(entry.seconds) - min(entry.seconds)) / 2 / entry.median
    ratio = f"{entry.median / reference.median:,.1f}×"
    print_row(
        case,
        name,
        entry.threads,
        format_seconds(entry.median),
        f"±{half_range:.0%}" if len(entry.seconds) > 1 else "one run",
        format_bytes(entry.peak_bytes),
        f"{entry.error:.4g}" + ("" if entry.on_target else " (short of target)"),
        f"**{ratio}**" if is_fastest else ratio,
    )
