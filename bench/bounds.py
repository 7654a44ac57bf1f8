"""How often the bounds cover the true error, at the end of adaptive runs."""

import argparse
from collections.abc import Callable, Iterable

import malocate as ma
import numpy as np
from allocation import real_families, real_world
from harness import parse_options, print_header, print_row
from malocate.simulation import World, low_rank_matrix

SHAPES_AND_RANKS = (((60, 60), 2), ((80, 50), 4), ((100, 100), 3), ((30, 120), 6), ((40, 40), 1))
#: Each draws answers around ratings from 1 to 5, with the ratings as their means.
NOISES: dict[str, Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]] = {
    "Gaussian": lambda means, rows, rng: rng.normal(means, 0.2),
    "bounded": lambda means, rows, rng: rng.uniform(means - 0.5, means + 0.5),
    "heteroscedastic": lambda means, rows, rng: rng.normal(means, np.where(rows % 5, 0.1, 0.6)),
    "ratings": lambda means, rows, rng: 1.0 + rng.binomial(4, (means - 1) / 4),
}


def synthetic_run(noise: str, stop_early: bool, seed: int) -> tuple[World, ma.Result]:
    rng = np.random.default_rng(seed)
    limits = (1, 5) if noise == "ratings" else (-3, 9)
    markets = [ma.Market(str(k), spec[0], limits) for k, spec in enumerate(SHAPES_AND_RANKS)]
    truths = [
        np.clip(3 + 0.8 * low_rank_matrix(*s, random_state=rng), 1, 5) for s in SHAPES_AND_RANKS
    ]
    world = World(markets, truths)

    def sample(name: str, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        return NOISES[noise](world.truths[name][rows, cols], rows, rng)

    target = (0.45 if noise == "ratings" else 0.1) if stop_early else None
    budget = 100_000 if stop_early else 12_000
    return world, ma.allocate(markets, sample, budget, target_error=target, random_state=seed)


def real_run(tables: dict[str, np.ndarray], share: float, seed: int) -> tuple[World, ma.Result]:
    rng = np.random.default_rng(seed)
    world = real_world({name: _part(table, rng) for name, table in tables.items()}, seed)
    budget = share * sum(market.cells.count for market in world.markets)
    return world, ma.allocate(world.markets, world, budget, random_state=seed)


def _part(table: np.ndarray, rng: np.random.Generator, side: int = 100) -> np.ndarray:
    """A random block on the diagonal, so that many runs are affordable and differ."""
    at = rng.random()
    return table[tuple(slice(a := int(at * max(n - side, 0)), a + side) for n in table.shape)]


def report(case: str, runs: Iterable[tuple[World, ma.Result]]) -> None:
    rows = [
        (error, result[name].error.upper, result[name].error.guaranteed)
        for world, result in runs
        for name, error in world.true_errors(result).items()
        if error > 0  # a fully measured market is covered trivially
    ]
    true, upper, guaranteed = np.array(rows).T
    shares = (f"{np.mean(bound >= true):.1%}" for bound in (upper, guaranteed))
    print_row(case, len(true), *shares, f"{np.median(upper / true):.2f}")


def guarantee_on_ratings(seeds: int = 50) -> None:
    excesses = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        truth = np.clip(3 + 0.8 * low_rank_matrix((200, 200), 10, random_state=rng), 1, 5)
        rows, cols = rng.integers(200, size=(2, 16_000))
        data = ma.Observations(
            rows, cols, NOISES["ratings"](truth[rows, cols], rows, rng), truth.shape
        )
        fit = ma.complete(data[:12_000], "sqrt_lasso", (1, 5))
        bound = ma.estimate_error(fit, data[12_000:], data[:12_000], (1, 5), uniform=True)
        error = np.mean((fit.to_dense() - truth) ** 2)
        excesses.append((error, bound.upper - error, bound.guaranteed - error))
    title = f"200×200 ratings, 12,000 to train and 4,000 held out, {seeds} seeds"
    print_header(title, "", "true error", "`upper` exceeds it by", "`guaranteed` exceeds it by")
    for name, share in (("median", 0.5), ("least", 0), ("most", 1)):
        print_row(name, *(f"{x:.3f}" for x in np.quantile(excesses, share, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--markets", type=int, default=500, help="simulated in each case")
    options = parse_options(__doc__, parser)
    columns = "markets", "`upper` covers", "`guaranteed` covers", "median `upper` ÷ true error"
    print_header("Coverage at a nominal 95%", "case", *columns)
    for noise in NOISES:
        for stop_early in (False, True):
            if options.only in (case := f"{noise} noise{', stopping early' * stop_early}"):
                seeds = range(-(-options.markets // len(SHAPES_AND_RANKS)))
                report(case, (synthetic_run(noise, stop_early, seed) for seed in seeds))
    for name, tables, share in real_families(options.data):
        if options.only in (case := f"real: {name}"):
            seeds = range(-(-options.markets // len(tables)))
            report(case, (real_run(tables, share, seed) for seed in seeds))
    if options.only in "guarantee":
        guarantee_on_ratings()


if __name__ == "__main__":
    main()
