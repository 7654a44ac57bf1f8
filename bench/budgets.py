"""The error on real families of matrices, on a share of the budget that release 0.1.0 was given."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import malocate as ma
import numpy as np
from harness import parse_options, print_header, print_row
from malocate.simulation import World, trial
from scipy.interpolate import griddata

type Tables = list[np.ndarray]


class Family(NamedTuple):
    load: Callable[[Path], Any]
    #: Whether the markets have their rows in common, and their columns.
    shared: tuple[bool, bool]
    #: What release 0.1.0 spent, and its mean squared error over all cells, median of ten seeds.
    budget: int
    released: float
    #: The share of that budget on which to match it.
    share: float


FAMILIES = {
    "images": Family(lambda _: datasets.specimens().values(), (False, False), 9830, 497, 0.15),
    "Hangzhou": Family(
        lambda data: np.nan_to_num(datasets.traffic(data, "hangzhou")[:10]),
        (True, True), 17_280, 3077, 0.25,
    ),
    "tourism": Family(lambda data: datasets.tourism(data).values(), (False, True), 4864, 672, 0.35),
    "Seattle": Family(
        lambda data: [x for name, x in datasets.latency(data).items() if "seattle" in name],
        (True, True), 5880, 0.201, 0.4,
    ),
    "spi": Family(
        lambda data: datasets.spi_by_education(data).values(), (False, True), 44_955, 1.725, 0.55
    ),
}  # fmt: skip
#: With five waves, the budget may be so much larger.
FIVE_WAVES = 1.2


def world_of(family: Family, tables: Tables) -> World:
    rows, cols = map(ma.Axis, tables[0].shape)
    shapes = [
        (rows if family.shared[0] else len(x), cols if family.shared[1] else x.shape[1])
        for x in tables
    ]
    return World([ma.Market(str(k), x, repeatable=False) for k, x in enumerate(shapes)], tables)


def error_of(world: World, budget: float, **options: Any) -> float:
    cells = sum(table.size for table in world.truths.values())
    return trial(world, round(budget), p=1, **options).loss / cells


def plain_error(family: Family, tables: Tables, budget: float, seed: int) -> float:
    """Uniform cells, filled by the best of three tricks, which is chosen knowing the truth."""
    truth = np.vstack(tables)
    seen = np.random.default_rng(seed).random(truth.shape) < budget / truth.size
    holed = np.where(seen, truth, np.nan)
    parts = np.split(holed, np.cumsum([len(x) for x in tables])[:-1])
    fills = np.vstack([*map(_interpolated, parts)]), _line_means(holed, 0), _line_means(holed, 1)
    return min(float(np.mean((np.where(seen, truth, x) - truth) ** 2)) for x in fills)


def _line_means(table: np.ndarray, axis: int) -> np.ndarray:
    holed = np.ma.masked_invalid(table)
    return holed.mean(axis, keepdims=True).filled(holed.mean())


def _interpolated(table: np.ndarray) -> np.ndarray:
    seen, everywhere = ~np.isnan(table), tuple(np.indices(table.shape))
    linear, nearest = (
        griddata(np.argwhere(seen), table[seen], everywhere, how) for how in ("linear", "nearest")
    )
    return np.where(np.isnan(linear), nearest, linear)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=10)
    options = parse_options(__doc__, parser)
    print_header(
        f"Mean squared error over all cells, median of {options.seeds} seeds",
        *("family", "0.1.0's budget", "its error", "our share", "our error"),
        *("five waves, a fifth more", "equal split, balanced cells", "best plain fill"),
    )
    for name, family in FAMILIES.items():
        if options.only not in name or (options.data is None and name != "images"):
            continue
        tables, budget = list(family.load(options.data)), family.share * family.budget
        world = world_of(family, tables)
        errors = [
            (
                error_of(world, budget, random_state=seed),
                error_of(world, FIVE_WAVES * budget, waves=5, random_state=seed),
                error_of(world, budget, strategy="equal", design="balanced", random_state=seed),
                plain_error(family, tables, budget, seed),
            )
            for seed in range(options.seeds)
        ]
        released = f"{family.budget:,}", family.released, f"{family.share:.0%}"
        print_row(name, *released, *(f"{x:.4g}" for x in np.median(errors, axis=0)))


if __name__ == "__main__":
    main()
