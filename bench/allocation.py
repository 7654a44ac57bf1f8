"""How close the allocator comes to an oracle, and what it saves on real families of matrices."""

import argparse
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import datasets
import malocate as ma
import numpy as np
from harness import parse_options, print_header, print_row
from malocate.data.observations import as_observations
from malocate.simulation import World, budget_saved, low_rank_matrix, oracle, recorded_market, trial

#: The budget, and each market's shape, rank, noise, weight and cost.
SCENARIOS = {
    "alike": (16_000, [((80, 80), 5, 0.2, 1, 1)] * 5),
    "ranks": (18_000, [((100, 100), rank, 0.1, 1, 1) for rank in (2, 4, 8, 20)]),
    "sizes": (15_000, [(s, 4, 0.2, 1, 1) for s in ((20, 30), (60, 60), (150, 120), (300, 20))]),
    "noise": (24_000, [((80, 80), 4, noise, 1, 1) for noise in (0.1, 0.2, 0.4, 0.8)]),
    "weights and costs": (
        30_000,
        [((80, 80), 4, 0.3, weight, cost) for weight, cost in ((1, 1), (8, 1), (1, 5), (3, 0.5))],
    ),
}


def synthetic(specs: list, seed: int) -> World:
    rng = np.random.default_rng(seed)
    markets = [ma.Market(str(k), s[0], weight=s[3], cost=s[4]) for k, s in enumerate(specs)]
    truths = [low_rank_matrix(spec[0], spec[1], random_state=rng) for spec in specs]
    return World(markets, truths, {str(k): s[2] for k, s in enumerate(specs)}, random_state=rng)


def against_oracle(seeds: int) -> None:
    goals = list(itertools.product(("total", "per_entry"), (1, 2, math.inf)))
    titles = (f"{loss}, p = {p:g}" for loss, p in goals)
    title = f"Loss ÷ the oracle's (÷ the equal split's), median of {seeds} seeds"
    print_header(title, "markets differ in", *titles)
    for name, (budget, specs) in SCENARIOS.items():
        ratios = {goal: [] for goal in goals}
        for seed in range(seeds):
            world, options = synthetic(specs, seed), {"random_state": seed}
            curves = oracle(world, budget, **options)
            equal = trial(world, budget, strategy="equal", **options).true_errors
            for loss, p in goals:
                ours = trial(world, budget, p=p, loss=loss, **options).loss
                best = world.loss(curves.best_split(budget, p, loss)[1], p, loss)
                ratios[loss, p].append((ours / best, ours / world.loss(equal, p, loss)))
        cells = ("{:.2f} ({:.2f})".format(*np.median(pairs, axis=0)) for pairs in ratios.values())
        print_row(name.replace("alike", "nothing"), *cells)


def at_the_cliff(seeds: int) -> None:
    """The adaptive strategy's worst case: nothing to gain, and any imbalance is costly."""
    shape, rank, count = (200, 200), 10, 10
    title = f"{count} alike markets: worst error ÷ the equal split's, over {seeds} seeds"
    print_header(title, "cells per parameter", "median", "most")
    for density in (1.0, 1.15, 1.3, 1.5, 2.0):
        budget, ratios = density * count * rank * (sum(shape) - rank), []
        for seed in range(seeds):
            world = synthetic([(shape, rank, 0.1, 1, 1)] * count, seed)
            ours, equal = (
                trial(world, budget, strategy=name, random_state=seed).loss
                for name in ("adaptive", "equal")
            )
            ratios.append(ours / equal)
        print_row(density, f"{median(ratios):.2f}", f"{max(ratios):.2f}")


def real_families(folder: Path | None) -> Iterator[tuple[str, dict[str, np.ndarray], float]]:
    """Each family, with the share of its cells that the budget buys."""
    names = ("camera", "moon", "coins", "text", "brick", "page")
    yield "images", {name: datasets.image(name)[::2, ::2] for name in names}, 0.2
    if folder is None:
        print_row("latency, tourism and survey: missing, pass --data")
        return
    yield "latency", datasets.latency(folder), 0.15
    yield "tourism by state", datasets.tourism(folder), 0.3
    yield "survey by education", datasets.spi_by_education(folder), 0.2


def real_world(tables: dict[str, np.ndarray], seed: int) -> World:
    recorded = (recorded_market(name, as_observations(table), 0) for name, table in tables.items())
    return World(*zip(*recorded, strict=True), random_state=seed)


def on_real_data(folder: Path | None, seeds: int) -> None:
    baselines = {
        "equal split": {},
        "equal split, uniform cells, lasso": {"design": "uniform", "method": "sqrt_lasso"},
    }
    title = f"Budget saved at equal loss, default settings, median of {seeds} seeds"
    print_header(title, "family", "budget", *(f"against the {name}" for name in baselines))
    for name, tables, share in real_families(folder):
        savings = {baseline: [] for baseline in baselines}
        for seed in range(seeds):
            world = real_world(tables, seed)
            budget = round(share * sum(market.cells.count for market in world.markets), -2)
            ours = trial(world, budget, random_state=seed).loss
            for baseline, options in baselines.items():

                def loss_at(amount: float, world=world, seed=seed, options=options) -> float:
                    return trial(world, amount, strategy="equal", random_state=seed, **options).loss

                savings[baseline].append(budget_saved(ours, budget, loss_at, loss_at(budget))[0])
        print_row(name, f"{budget:,.0f}", *(f"{median(x):.0%}" for x in savings.values()))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=10)
    options = parse_options(__doc__, parser)
    if options.only in "oracle":
        against_oracle(options.seeds)
    if options.only in "cliff":
        at_the_cliff(options.seeds)
    if options.only in "real":
        on_real_data(options.data, options.seeds)


if __name__ == "__main__":
    main()
