"""How often the bounds cover the true error at the end of adaptive runs, and how tight they are."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import datasets
import malocate as ma
import numpy as np
from allocation import real_families, real_world
from harness import parse_options, print_header, print_row
from malocate.simulation import low_rank_matrix

SHAPES_AND_RANKS = (((60, 60), 2), ((80, 50), 4), ((100, 100), 3), ((30, 120), 6), ((40, 40), 1))


class Values(NamedTuple):
    """A kind of repeatable market."""

    #: The truth, from a low-rank matrix of unit variance.
    truth: Callable[[np.ndarray], np.ndarray]
    #: Answers, from their means and their rows.
    answer: Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
    limits: tuple[float, float] | None
    target: float | None = None


def _stars(latent: np.ndarray) -> np.ndarray:
    return np.clip(3 + 0.8 * latent, 1, 5)


def _coin(means: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 1.0 * (rng.random(len(means)) < means)


VALUES = {
    "Gaussian noise": Values(_stars, lambda x, rows, rng: rng.normal(x, 0.2), (-3, 9), 0.1),
    "ratings": Values(
        _stars, lambda x, rows, rng: 1.0 + rng.binomial(4, (x - 1) / 4), (1, 5), 0.45
    ),
    "uneven noise": Values(
        _stars, lambda x, rows, rng: rng.normal(x, np.where(rows % 5, 0.1, 0.6)), (-3, 9), 0.1
    ),
    "counts": Values(lambda x: np.exp(0.5 + 0.7 * x), lambda x, rows, rng: rng.poisson(x), None),
    "binary values": Values(lambda x: 1 / (1 + np.exp(-2 * x)), _coin, (0, 1)),
    "rare binary values": Values(lambda x: 1 / (1 + np.exp(4 - x)), _coin, (0, 1)),
}
type Run = tuple[dict[str, np.ndarray], ma.Result]


def simulated(values: Values, stop_early: bool, seed: int) -> Run:
    rng = np.random.default_rng(seed)
    truths = {
        str(k): values.truth(low_rank_matrix(*spec, random_state=rng))
        for k, spec in enumerate(SHAPES_AND_RANKS)
    }
    return truths, ma.allocate(
        [ma.Market(name, truth.shape, values.limits) for name, truth in truths.items()],
        lambda name, rows, cols: values.answer(truths[name][rows, cols], rows, rng),
        100_000 if stop_early else 12_000,
        target_error=values.target if stop_early else None,
        random_state=seed,
    )


def spiky(repeatable: bool, target: float, seed: int) -> Run:
    """One cell in a hundred lies five deviations out. That alone makes an error of 0.25."""
    rng = np.random.default_rng(seed)
    truth = low_rank_matrix((60, 60), 2, random_state=rng) + 5 * (rng.random((60, 60)) < 0.01)
    return {"a": truth}, ma.allocate(
        [ma.Market("a", truth.shape, repeatable=repeatable)],
        lambda name, rows, cols: rng.normal(truth[rows, cols], 0.1 * repeatable),
        2000,
        target_error=target,
        random_state=seed,
    )


def replayed(tables: dict[str, np.ndarray], share: float, seed: int) -> Run:
    rng = np.random.default_rng(seed)
    world = real_world({name: _part(table, rng) for name, table in tables.items()}, seed)
    budget = share * sum(market.cells.count for market in world.markets)
    return dict(world.truths), ma.allocate(world.markets, world, budget, random_state=seed)


def _part(table: np.ndarray, rng: np.random.Generator, side: int = 100) -> np.ndarray:
    """A random block on the diagonal, so that many runs are affordable and differ."""
    at = rng.random()
    return table[tuple(slice(a := int(at * max(n - side, 0)), a + side) for n in table.shape)]


def cases(data: Path | None) -> Iterator[tuple[str, Callable[[int], Run]]]:
    for name, values in VALUES.items():
        yield name, partial(simulated, values, False)
        if values.target:
            yield f"{name}, with a target", partial(simulated, values, True)
    yield "1% spikes, with a target", partial(spiky, True, 0.2)
    yield "1% spikes in a table, with a target", partial(spiky, False, 0.15)
    for name, tables, share in real_families(data):
        yield f"real: {name}", partial(replayed, tables, share)
    if data:
        heading = {"a": datasets.barley(data)["hddate"].dropna(axis=1).to_numpy()}
        yield "real: barley's heading date", partial(replayed, heading, 0.3)


def report(case: str, run: Callable[[int], Run], markets: int) -> None:
    rows, seed = [], 0
    while len(rows) < markets:
        (truths, result), seed = run(seed), seed + 1
        for name, x in result.items():
            # A fully measured market is covered trivially.
            if error := np.nanmean((x.completion.to_dense() - truths[name]) ** 2):
                rows.append((error, x.error.upper, x.error.guaranteed))
    true, upper, guaranteed = np.array(rows).T
    shares = (f"{np.mean(bound >= true):.1%}" for bound in (upper, guaranteed))
    print_row(case, len(true), *shares, f"{np.median(upper / true):.2f}")


def tightness_of_proofs(seeds: int = 10) -> None:
    """On markets like those of the published experiments."""
    title = "200×200 markets with noise of deviation 0.1, each holding 1/10 of the risk"
    columns = "`tolerance` holds 90%", "median ÷ true quantile", "median `guaranteed` ÷ true error"
    print_header(title, "markets", *columns)
    figures = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        ranks = enumerate([40] + [10] * 9)
        truths = {str(k): low_rank_matrix((200, 200), rank, random_state=rng) for k, rank in ranks}
        limits = {name: np.abs(truth).max() + 0.6 for name, truth in truths.items()}
        result = ma.allocate(
            [ma.Market(name, (200, 200), (-limit, limit)) for name, limit in limits.items()],
            lambda name, rows, cols, x=truths, rng=rng: rng.normal(x[name][rows, cols], 0.1),
            100_000,
            p=np.inf,
            random_state=seed,
        )
        for name, x in result.items():
            misses = x.completion.to_dense() - truths[name]
            quantile = np.quantile(np.abs(rng.normal(misses, 0.1)), 0.9)
            figures.append((x.error.tolerance / quantile, x.error.guaranteed / np.mean(misses**2)))
    tolerance, guaranteed = np.array(figures).T
    medians = f"{np.median(tolerance):.2f}", f"{np.median(guaranteed):.0f}"
    print_row(len(figures), f"{np.mean(tolerance >= 1):.1%}", *medians)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--markets", type=int, default=200, help="simulated in each case")
    options = parse_options(__doc__, parser)
    columns = "markets", "`upper` covers", "`guaranteed` covers", "median `upper` ÷ true error"
    print_header("Coverage at a nominal 95%", "case", *columns)
    for case, run in cases(options.data):
        if options.only in case:
            report(case, run, options.markets)
    if options.only in "tolerance":
        tightness_of_proofs(-(-options.markets // 50))


if __name__ == "__main__":
    main()
