"""double_samples beside NumPy, pandas and Polars.

Every contender starts from the same three arrays and returns the same pairs. The peers may list
them in any order, which saves them a sort.
"""

import argparse
from collections.abc import Callable

import malocate as ma
import numpy as np
from harness import CORES, Comparison, Contender, parse_options

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
WIDE = 10**6


def cell_keys(data: ma.Observations) -> np.ndarray:
    keys = data.rows * data.shape[1]
    keys += data.cols
    return keys


def gather(data: ma.Observations, first: np.ndarray, second: np.ndarray) -> Pairs:
    return data.rows[second], data.cols[second], data.values[first], data.values[second]


def pair_starts(sorted_keys: np.ndarray) -> np.ndarray:
    """The first, third, fifth... places of each run of equal keys, if they have a successor."""
    repeats = np.flatnonzero(sorted_keys[1:] == sorted_keys[:-1])
    run_starts = np.where(np.diff(repeats, prepend=-2) > 1, repeats, 0)
    return repeats[(repeats - np.maximum.accumulate(run_starts)) & 1 == 0]


def pair_keys(data: ma.Observations, keys: np.ndarray, key_count: int) -> Pairs:
    """Sorts positions along in the keys' spare bits: NumPy's `sort` is vectorised, and several
    times faster than a stable `argsort`."""
    position_bits = (len(keys) - 1).bit_length()
    if (key_count - 1).bit_length() + position_bits > 64:
        return pair_by_argsort(data, keys, key_count)
    packed = keys.view(np.uint64)
    packed <<= position_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    starts, mask = pair_starts(packed >> position_bits), 2**position_bits - 1
    return gather(data, keys[starts] & mask, keys[starts + 1] & mask)


def pair_by_argsort(data: ma.Observations, keys: np.ndarray, key_count: int) -> Pairs:
    keys = keys.astype(np.uint16) if key_count <= 2**16 else keys  # earns a radix sort
    order = np.argsort(keys, kind="stable")
    starts = pair_starts(keys[order])
    return gather(data, order[starts], order[starts + 1])


def with_pandas(data: ma.Observations) -> Pairs:
    import pandas as pd

    codes, distinct = pd.factorize(cell_keys(data))
    return pair_keys(data, codes, len(distinct))


def with_polars(data: ma.Observations) -> Pairs:
    import polars as pl

    cells = pl.DataFrame({"key": cell_keys(data)}).with_row_index()
    cells = cells.sort("key", maintain_order=True)
    order, starts = cells["index"].to_numpy(), pair_starts(cells["key"].to_numpy())
    return gather(data, order[starts], order[starts + 1])


def with_malocate(data: ma.Observations, threads: int) -> Pairs:
    pairs = ma.double_samples(data, n_threads=threads)
    return pairs.rows, pairs.cols, pairs.first, pairs.second


def digest(pairs: Pairs) -> int:
    """A checksum that ignores the order of the pairs."""
    mixed = np.zeros(len(pairs[0]), np.uint64)
    for column in pairs:
        mixed = (mixed ^ mixed >> 29 ^ column.view(np.uint64)) * 0x9E3779B97F4A7C15
    return int(mixed.sum())


def compare(table: Comparison, name: str, data: ma.Observations) -> None:
    expected, cells = digest(with_malocate(data, 1)), data.shape[0] * data.shape[1]

    def with_numpy(name: str, pair: Callable[..., Pairs]) -> Contender:
        return Contender(name, lambda _: pair(data, cell_keys(data), cells), threads=[1])

    table.case(
        name,
        ours=[
            Contender("malocate", lambda threads: with_malocate(data, threads)),
            Contender("malocate", lambda threads: with_malocate(data, threads), threads=[1]),
        ],
        peers=[
            with_numpy("NumPy sort", pair_keys),
            with_numpy("NumPy argsort", pair_by_argsort),
            Contender("pandas", lambda _: with_pandas(data), requires=["pandas"], threads=[1]),
            # Polars sizes its pool once, to every core.
            Contender("Polars", lambda _: with_polars(data), requires=["polars"], threads=[CORES]),
        ],
        error=lambda pairs: digest(pairs) != expected,
        target=0,
    )


def scattered(rng: np.random.Generator, size: int, cells: int) -> np.ndarray:
    """Draws from `cells` cells that are spread over the wide shape."""
    return rng.integers(cells, size=size) * 7_777_777_777 % WIDE**2


#: For each pattern, the side of the matrix and the keys, from a generator and a size.
PATTERNS = {
    "200×200": lambda rng, n: (200, rng.integers(200**2, size=n)),
    "few repeats": lambda rng, n: (side := int((10 * n) ** 0.5), rng.integers(side**2, size=n)),
    "10⁶×10⁶, no repeats": lambda rng, n: (WIDE, rng.integers(WIDE**2, size=n)),
    "10⁶×10⁶, many repeats": lambda rng, n: (WIDE, scattered(rng, n, n // 10)),
    "10⁶×10⁶, strided": lambda rng, n: (WIDE, rng.integers(n, size=n) * 2**13),
    "10⁶×10⁶, sorted": lambda rng, n: (WIDE, np.sort(scattered(rng, n, n))),
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--powers", type=int, nargs="+", default=[4, 5, 6, 7], help="of ten")
    options = parse_options(__doc__, parser)
    with Comparison("double_samples", options, error_name="differs") as table:
        for power in options.powers:
            for pattern, draw in PATTERNS.items():
                if table.wants(name := f"1e{power}, {pattern}"):
                    rng = np.random.default_rng(0)
                    side, keys = draw(rng, 10**power)
                    values = rng.random(len(keys))
                    data = ma.Observations(*np.divmod(keys, side), values, (side, side))
                    compare(table, name, data)


if __name__ == "__main__":
    main()
