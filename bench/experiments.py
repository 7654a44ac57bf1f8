"""Reproduces both published experiments, and times the allocator."""

import argparse
import time
from statistics import median

import malocate as ma
import numpy as np
from harness import Comparison, Contender, format_seconds, parse_options, print_header, print_row
from malocate.allocation.allocator import Allocator
from malocate.simulation import World, experiment, low_rank_matrix, trace_regression_sample, trial
from peers import fancyimpute

CASES = ((1, 100_000), (1, 200_000), (2, 300_000))
PROCEDURES = {
    "as published": {"strategy": "paper"},
    "equal split, uniform cells, square-root lasso": {
        "strategy": "equal",
        "design": "uniform",
        "method": "sqrt_lasso",
    },
    "equal split, our estimator and design": {"strategy": "equal"},
    "adaptive, 5 waves": {"waves": 5},
    "**adaptive (the default)**": {},
}


def losses_and_bounds(seeds: int) -> None:
    titles = [f"exp. {number}, n = {budget:,}" for number, budget in CASES]
    print_header(f"Worst market's error per entry: median of {seeds} seeds (worst)", "", *titles)
    runs = {}
    for name, options in PROCEDURES.items():
        runs[name] = [
            [
                trial(
                    experiment(number, random_state=s),
                    budget,
                    loss="per_entry",
                    random_state=s,
                    **options,
                )
                for s in range(seeds)
            ]
            for number, budget in CASES
        ]
        losses = [[run.loss for run in case] for case in runs[name]]
        print_row(name, *(f"{median(x):.3g} ({max(x):.3g})" for x in losses))

    def over_markets(procedure: str, measure) -> list[str]:
        figures = (
            [measure(x.error, run.true_errors[k]) for run in case for k, x in run.result.items()]
            for case in runs[procedure]
        )
        return [f"{median(values):.3g}" for values in figures]

    published, *_, default = PROCEDURES
    print_header("Bounds at the end: median over markets and seeds", "", *titles)
    print_row(
        "`upper` ÷ true error", *over_markets(default, lambda bound, true: bound.upper / true)
    )
    print_row("`guaranteed`", *over_markets(default, lambda bound, _: bound.guaranteed))
    print_row("the published bound", *over_markets(published, lambda bound, _: bound.upper))


def against_fancyimpute(options: argparse.Namespace) -> None:
    world = experiment(1, random_state=0)
    tables = []
    for truth in world.truths.values():
        data = trace_regression_sample(truth, 10_000, 0.1, random_state=0)
        tables.append(np.full(truth.shape, np.nan))
        tables[-1][data.rows, data.cols] = data.values

    def ours(threads: int) -> list[ma.Completion]:
        fresh = World(world.markets, list(world.truths.values()), 0.1, random_state=0)
        result = ma.allocate(world.markets, fresh, 100_000, random_state=0, n_threads=threads)
        return [market.completion for market in result.values()]

    def theirs(threads: int) -> list[np.ndarray]:
        return [fancyimpute().SoftImpute(verbose=False).fit_transform(table) for table in tables]

    def worst(fits: list) -> float:
        pairs = zip(fits, world.truths.values(), strict=True)
        return max(np.mean((np.asarray(fit) - truth) ** 2) for fit, truth in pairs)

    with Comparison("A whole allocation against ten completions", options, "worst error") as table:
        peer = Contender("fancyimpute SoftImpute", theirs)
        table.case("speed: exp. 1, n = 100,000", Contender("allocate", ours), [peer], worst)


def many_markets() -> None:
    print_header("Many 30×20 markets, 400 cells each", "markets", "time", "time per market")
    for count in (3, 10, 100, 1000):
        markets = [ma.Market(str(k), (30, 20)) for k in range(count)]
        truths = [low_rank_matrix((30, 20), 1 + k % 4, random_state=k) for k in range(count)]
        start = time.perf_counter()
        ma.allocate(
            markets, World(markets, truths, 0.1, random_state=0), 400 * count, random_state=0
        )
        seconds = time.perf_counter() - start
        print_row(f"{count:,}", format_seconds(seconds), format_seconds(seconds / count))


def large_market() -> None:
    shape, rank, wave = (100_000, 10_000), 3, 1_000_000
    rng = np.random.default_rng(0)
    left, right = (rng.normal(size=(side, rank)) for side in shape)
    noise = rng.lognormal(-2, 0.5, shape[0])  # uneven, so that the cells differ in value
    print_header("A wave of 1,000,000 cells in a 100,000×10,000 market", "", "refit", "plan")
    for repeatable in (True, False):
        market = ma.Market("a", shape, repeatable=repeatable)
        allocator = Allocator.start([market], 3 * wave, random_state=0, n_threads=1)
        for _ in range(3):
            start, refits = time.process_time(), allocator.refits_for_plan()
            allocator.accept(refits, allocator.run(refits))
            fitted, (asked,) = time.process_time(), allocator.plan(wave)
            seconds = fitted - start, time.process_time() - fitted
            exact = np.sum(left[asked.rows] * right[asked.cols], axis=1)
            allocator.tell(asked.id, rng.normal(exact, noise[asked.rows]))
        print_row("repeatable" if repeatable else "not repeatable", *map(format_seconds, seconds))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=10)
    options = parse_options(__doc__, parser)
    if options.only in "losses":
        losses_and_bounds(options.seeds)
    if options.only in "speed":
        against_fancyimpute(options)
    if options.only in "markets":
        many_markets()
    if options.only in "large":
        large_market()


if __name__ == "__main__":
    main()
