"""Accuracy and speed of `complete` and `LowRankImputer`, beside their peers.

The peers are first tuned on a validation split of each real data set. That is slow, so the chosen
settings are kept in the file `--tuning`; `--section tune` does it alone.
"""

import argparse
import json
import math
import statistics
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import malocate as ma
import numpy as np
import peers
import released
from completion_peers import PEERS, Peer, cmfrec, tune
from harness import Comparison, Contender, format_seconds, parse_options, print_header, print_row
from malocate.data.observations import as_observations
from measure import Run, SelfTimed
from threadpoolctl import threadpool_limits

METHODS = ("auto", "fast")


def synthetic(
    shape: tuple[int, int],
    rank: int,
    count: int,
    seed: int = 0,
    *,
    noise: float = 0.1,
    condition: float = 1,
    heavy_tails: bool = False,
) -> tuple[ma.Completion, ma.Observations]:
    """A matrix with entries of variance 1, and noisy uniform draws from it."""
    random = np.random.default_rng(seed)
    strengths = np.geomspace(1, 1 / condition, rank)
    left, right = (random.normal(size=(side, rank)) for side in shape)
    truth = ma.Completion(left * strengths / np.linalg.norm(strengths), right)
    rows, cols = (random.integers(side, size=count) for side in shape)
    errors = (
        random.standard_t(3, count) / math.sqrt(3) if heavy_tails else random.normal(size=count)
    )
    return truth, ma.Observations(rows, cols, truth.predict(rows, cols) + noise * errors, shape)


def mean_square(differences: np.ndarray) -> float:
    return float(np.mean(np.square(differences)))


def synthetic_cases() -> list[tuple[tuple[int, int], int, int, dict[str, Any]]]:
    """Shapes, ranks, counts and variations."""
    square = 200, 200
    return [
        *((square, 10, count, {}) for count in (4000, 6000, 8000)),
        *((square, 40, count, {}) for count in (12_000, 20_000, 30_000)),
        ((2000, 50), 5, 30_000, {}),
        ((30, 1000), 3, 12_000, {}),
        ((4, 80), 1, 400, {}),
        *((square, 10, 8000, {"condition": condition}) for condition in (30, 1000)),
        *((square, 10, 8000, {"noise": noise}) for noise in (0, 1)),
        (square, 10, 8000, {"heavy_tails": True}),
    ]


def synthetic_section(options: argparse.Namespace) -> None:
    columns = "shape", "rank", "samples", "variation", "auto", "fast", "rank found"
    print_header("Error per entry on synthetic data, median of 10 seeds", *columns)
    for shape, rank, count, variation in synthetic_cases():
        errors, ranks = {method: [] for method in METHODS}, []
        for seed in range(10):
            truth, data = synthetic(shape, rank, count, seed, **variation)
            for method in METHODS:
                fit = ma.complete(data, method)
                errors[method].append(mean_square(fit.to_dense() - truth.to_dense()))
            ranks.append(fit.rank)
        described = ", ".join(f"{name}={value}" for name, value in variation.items())
        medians = (f"{statistics.median(errors[method]):.3g}" for method in METHODS)
        size = "{}×{}".format(*shape)
        print_row(size, rank, f"{count:,}", described, *medians, statistics.median_low(ranks))


@dataclass
class RealCase:
    name: str
    train: ma.Observations
    test: ma.Observations
    value_range: tuple[float, float] | None

    def rmse(self, predictions: np.ndarray) -> float:
        clipped = np.clip(predictions, *self.value_range or (None, None))
        return math.sqrt(mean_square(clipped - self.test.values))

    def ours(self, method: str) -> Contender:
        def run(threads: int) -> np.ndarray:
            fit = ma.complete(self.train, method, self.value_range, n_threads=threads)
            return fit.predict(self.test.rows, self.test.cols)

        return Contender(f"malocate {method}", run)

    def scored(
        self, predict: Callable[..., Run], method: str, options: argparse.Namespace
    ) -> tuple[float, float]:
        """The RMSE and the seconds of one build's `predict`."""
        settings = {"method": method, "value_range": self.value_range}
        cells, threads = (self.test.rows, self.test.cols), 1 if options.cpu_time else None
        run = predict(self.train, cells, options.cpu_time, n_threads=threads, **settings)
        return self.rmse(run.result), run.seconds

    def theirs(self, peer: Peer) -> Callable[..., Any]:
        """The peer on standardised values, which its defaults and its grid assume."""
        train = self.train
        mean, deviation = train.values.mean(), train.values.std()
        scores = ma.Observations(
            train.rows, train.cols, (train.values - mean) / deviation, train.shape
        )

        def restore(predictions: np.ndarray) -> np.ndarray:
            return mean + deviation * np.nan_to_num(predictions)

        def run(threads: int, **setting: Any) -> Any:
            result = peer.predict(scores, self.test, threads, **setting)
            if isinstance(result, SelfTimed):
                return SelfTimed(restore(result.result[0]), result.seconds, result.peak_bytes)
            return restore(result)

        return run


def real_cases(options: argparse.Namespace) -> Iterator[RealCase]:
    sources = {name: (datasets.image(name), 0.3, (0, 1)) for name in ("camera", "coins")}
    if folder := options.data:
        latency, tourism = datasets.latency(folder), datasets.tourism(folder)
        sources |= {
            "MovieLens": (datasets.movielens(folder), 0.9, (0.5, 5)),
            "spi": (datasets.survey(folder, "spi"), 0.2, (1, 6)),
            "bfi": (datasets.survey(folder, "bfi"), 0.8, (1, 6)),
            "epiR": (datasets.survey(folder, "epiR"), 0.8, (1, 2)),
            "planetlab-1": (latency["planetlab-1"], 0.2, None),
            "planetlab-2": (latency["planetlab-2"], 0.1, None),
            "seattle-1": (latency["seattle-1"], 0.5, None),
            "seattle-200": (latency["seattle-200"], 0.5, None),
            "Victoria": (tourism["Victoria"], 0.5, None),
            "New South Wales": (tourism["New South Wales"], 0.3, None),
            "maize": (datasets.maize(folder), 0.7, None),
        }
    for name, (source, share, value_range) in sources.items():
        data = as_observations(source)
        order, count = np.random.default_rng(0).permutation(len(data)), int(share * len(data))
        train, test = data[order[:count]], data[order[count:][:100_000]]
        if options.only in (name := f"{name}, {share:.0%} seen"):
            yield RealCase(name, train, test, value_range)


def tuned_setting(case: RealCase, peer: Peer, path: Path) -> dict[str, Any]:
    known = json.loads(path.read_text()) if path.exists() else {}
    key = f"{peer.name} on {case.name}"
    if key not in known:
        held = len(case.train) // 8
        trial = RealCase(case.name, case.train[held:], case.train[:held], case.value_range)

        def error(**setting: Any) -> float:
            result = trial.theirs(peer)(1, **setting)
            return trial.rmse(result.result if isinstance(result, SelfTimed) else result)

        try:
            with threadpool_limits(1):
                known[key] = tune(peer.grid, error)
        except ImportError:
            return {}  # the comparison reports the peer as missing
        path.write_text(json.dumps(known, indent=1))
    return known[key]


def tune_section(options: argparse.Namespace) -> None:
    print_header("Tuned settings", "case", *(peer.name for peer in PEERS))
    for case in real_cases(options):
        print_row(case.name, *(tuned_setting(case, peer, options.tuning) for peer in PEERS))


def real_section(options: argparse.Namespace) -> None:
    summary = []
    with Comparison("Real data, peers tuned", options, error_name="held-out RMSE") as table:
        for case in real_cases(options):
            rivals = [
                Contender(
                    peer.name,
                    case.theirs(peer),
                    [tuned_setting(case, peer, options.tuning)],
                    peer.requires,
                    peer.threads,
                )
                for peer in PEERS
            ]
            ours = [case.ours(method) for method in reversed(METHODS)]
            summary.append((case, table.case(case.name, ours, rivals, case.rmse)))

    columns = "best peer", "RMSE: auto", "fast", "90% coverage: auto", "fast"
    times = "myFM ÷ auto", "cmfrec ÷ fast", "LIBMF ÷ fast"
    print_header(
        "RMSE relative to the best peer, coverage, and ratios of time", "case", *columns, *times
    )
    for case, (fast, auto, *others) in summary:
        if any(entry.failure for entry in others):
            continue
        best = min(others, key=lambda entry: entry.error)
        pairs = zip(others, (auto, fast, fast), strict=False)
        print_row(
            case.name,
            best.contender.name,
            *(f"{entry.error / best.error - 1:+.1%}" for entry in (auto, fast)),
            *(f"{coverage(case, method):.1%}" for method in METHODS),
            *(f"{theirs.median / own.median:.1f}×" for theirs, own in pairs),
        )


def coverage(case: RealCase, method: str) -> float:
    fit = ma.complete(case.train, method, case.value_range)
    low, high = fit.interval(case.test.rows, case.test.cols)
    return float(np.mean((low <= case.test.values) & (case.test.values <= high)))


def released_section(options: argparse.Namespace) -> None:
    if options.released is None:
        return
    columns = (f"{m}: {x}" for m in METHODS for x in ("error", "change", "time", "÷ its time"))
    print_header("Beside the released build: RMSE, or synthetic error per entry", "case", *columns)

    def compare(name: str, trials: list[RealCase], power: int) -> None:
        cells = []
        for method in METHODS:
            runs = [[case.scored(build, method, options) for build in builds] for case in trials]
            (error, seconds), (its_error, its_seconds) = np.median(runs, axis=0)
            change = f"{(error / its_error) ** power - 1:+.1%}"
            ratio = f"{seconds / its_seconds:.2f}"
            cells += [f"{error**power:.4g}", change, format_seconds(seconds), ratio]
        print_row(name, *cells)

    with released.Released(options.released) as other:
        builds = released.predict, other.predict
        for shape, rank, count, variation in synthetic_cases():
            described = "".join(f", {name}={value}" for name, value in variation.items())
            name = f"synthetic {shape[0]}×{shape[1]}, rank {rank}, {count:,} samples{described}"
            if options.only in name:
                seeds = range(2 if options.quick else 10)
                pairs = [synthetic(shape, rank, count, seed, **variation) for seed in seeds]
                trials = [
                    RealCase(name, data, as_observations(t.to_dense()), None) for t, data in pairs
                ]
                compare(name, trials, power=2)
        for case in real_cases(options):
            compare(case.name, [case] * (1 if options.quick else 3), power=1)


def fancyimpute_section(options: argparse.Namespace) -> None:
    def soft_impute(table: np.ndarray) -> np.ndarray:
        return peers.fancyimpute().SoftImpute(verbose=False).fit_transform(table)

    def compare(table: Comparison, side: int, count: int) -> None:
        truth, data = synthetic((side, side), 10, count)
        holed = np.full(data.shape, np.nan)
        holed[data.rows, data.cols] = data.values
        table.case(
            f"{side}×{side}, rank 10, {count:,} samples",
            [
                Contender(
                    f"malocate {m}", lambda t, m=m: ma.complete(holed, m, n_threads=t).to_dense()
                )
                for m in METHODS
            ],
            [Contender("SoftImpute", lambda _: soft_impute(holed), requires=["fancyimpute"])],
            lambda filled: mean_square(filled - truth.to_dense()),
        )

    with Comparison("Against fancyimpute", options, error_name="error per entry") as table:
        compare(table, 200, 12_000)
        compare(table, 1000, 100_000)


def scale_section(options: argparse.Namespace) -> None:
    def compare(table: Comparison, name: str, count: int) -> None:
        truth, data = synthetic((count // 50, count // 500), 10, count)
        random = np.random.default_rng(1)
        cells = [random.integers(side, size=100_000) for side in data.shape]
        test = ma.Observations(*cells, truth.predict(*cells), data.shape)
        table.case(
            name,
            Contender("malocate auto", lambda t: ma.complete(data, n_threads=t).predict(*cells)),
            [
                Contender(
                    "cmfrec",
                    lambda threads, **setting: cmfrec(
                        data, test, threads, implicit=False, **setting
                    ),
                    [{"rank": 10, "ridge": ridge} for ridge in (1, 0.1)],
                    ["cmfrec"],
                )
            ],
            lambda predictions: mean_square(predictions - test.values),
            0.005,
        )

    with Comparison("Scale, rank 10", options, error_name="error per entry") as table:
        for count in (10**6, 10**7):
            if table.wants(name := f"{count // 50:,}×{count // 500:,}, {count:,} samples"):
                compare(table, name, count)


def imputer_section(options: argparse.Namespace) -> None:
    from malocate.sklearn import LowRankImputer
    from sklearn import datasets as bundled
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.impute import IterativeImputer, KNNImputer

    def compare(table: Comparison, name: str) -> None:
        truth = getattr(bundled, f"load_{name}")().data
        hidden = np.random.default_rng(0).random(truth.shape) < 0.2
        holed, deviations = np.where(hidden, np.nan, truth), np.maximum(truth.std(axis=0), 1e-9)
        table.case(
            name,
            Contender("LowRankImputer", lambda t: LowRankImputer(n_threads=t).fit_transform(holed)),
            [
                Contender(kind.__name__, lambda _, kind=kind: kind().fit_transform(holed))
                for kind in (IterativeImputer, KNNImputer)
            ],
            lambda filled: math.sqrt(mean_square(((filled - truth) / deviations)[hidden])),
        )

    warnings.simplefilter("ignore", ConvergenceWarning)
    title = "scikit-learn's tables, 20% hidden"
    with Comparison(title, options, error_name="RMSE in column deviations") as table:
        for name in ("iris", "wine", "diabetes", "breast_cancer", "digits"):
            compare(table, name)


SECTIONS = {
    "tune": tune_section,
    "synthetic": synthetic_section,
    "real": real_section,
    "released": released_section,
    "fancyimpute": fancyimpute_section,
    "scale": scale_section,
    "imputer": imputer_section,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--section", choices=SECTIONS, help="run this one alone")
    default_tuning = Path.home() / ".malocate-tuning.json"
    parser.add_argument("--tuning", type=Path, default=default_tuning, help="the peers' settings")
    parser.add_argument("--released", type=Path, help="a folder that holds another malocate build")
    parser.add_argument("--quick", action="store_true", help="fewer seeds beside that build")
    options = parse_options(__doc__, parser)
    for name, section in SECTIONS.items():
        if options.section in (None, name):
            section(options)
