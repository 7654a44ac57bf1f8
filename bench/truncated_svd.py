"""TruncatedSVD.fit_transform beside scikit-learn's.

The first table compares at equal accuracy. The second changes only the import, which leaves
scikit-learn less accurate wherever the spectrum decays slowly.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import scipy.sparse
from harness import Comparison, Contender, parse_options
from malocate.sklearn import TruncatedSVD
from sklearn import decomposition
from sklearn.datasets import load_digits

TOLERANCE = 1e-3


def slow_spectrum(n_rows: int, n_cols: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n_rows, n_cols)) / np.arange(1, n_cols + 1) ** 0.5


def word_counts(documents: int, words: int, length: int) -> scipy.sparse.csr_array:
    """Documents on 50 topics, whose words follow Zipf's law."""
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(documents, dtype=np.int32), length)
    ranks = words ** rng.random(len(rows))
    cols = (ranks + (rng.random(len(rows)) < 0.3) * (rows % 50) * 97).astype(np.int32) % words
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, cols)), (documents, words)).log1p()


def ratings(folder: Path) -> scipy.sparse.csr_array:
    data = datasets.movielens(folder)
    return scipy.sparse.csr_array((data.values, (data.rows, data.cols)), data.shape)


def cases(folder: Path | None) -> Iterator[tuple[str, Callable[[], Any], int]]:
    yield "digits 1797×64", lambda: load_digits().data, 10
    yield "retina image 1411×1411", lambda: datasets.image("retina"), 30
    yield "dense 4000×2000", lambda: slow_spectrum(4000, 2000), 2
    yield "dense 4000×2000", lambda: slow_spectrum(4000, 2000), 50
    yield "float32 50,000×300", lambda: slow_spectrum(50_000, 300).astype(np.float32), 20
    yield "word counts 10,000×20,000", lambda: word_counts(10_000, 20_000, 100), 100
    if folder:
        yield "MovieLens 610×9,724", lambda: ratings(folder), 50


@functools.cache
def with_exact_values(build: Callable[[], Any], rank: int) -> tuple[Any, np.ndarray]:
    table = build()
    arpack = decomposition.TruncatedSVD(rank, algorithm="arpack", random_state=0)
    return table, arpack.fit(table.astype(float)).singular_values_


def compare(comparison: Comparison, name: str, table: Any, exact: np.ndarray, tuned: bool) -> None:
    def fit(kind: type, **options: Any) -> np.ndarray:
        model = kind(len(exact), random_state=0, **options)
        model.fit_transform(table)
        return model.singular_values_

    def peer(settings: list[dict[str, Any]]) -> Contender:
        return Contender(
            "scikit-learn",
            lambda _, **options: fit(decomposition.TruncatedSVD, **options),
            settings,
            requires=["sklearn"],
        )

    power_steps = [{"n_iter": count} for count in (1, 2, 3, 5, 7, 10, 15, 25)]
    # Against a peer that is tuned down to the tolerance, ours need not beat five power steps.
    own_setting = {"n_iter": 0} if tuned else {}
    comparison.case(
        name,
        Contender(
            "malocate",
            lambda threads, **options: fit(TruncatedSVD, n_threads=threads, **options),
            [own_setting],
        ),
        [peer(power_steps), peer([{"algorithm": "arpack", "tol": 0.1}, {"algorithm": "arpack"}])]
        if tuned
        else [peer([{}])],
        error=lambda values: np.abs(values / exact - 1).max(),
        target=TOLERANCE,
    )


def main() -> None:
    options = parse_options(__doc__)
    inputs = list(cases(options.data))
    for title, tuned in [("at equal accuracy", True), ("with default settings", False)]:
        with Comparison(f"TruncatedSVD {title}", options, "singular value error") as comparison:
            for name, build, rank in inputs:
                if comparison.wants(name := f"{name}, k = {rank}"):
                    compare(comparison, name, *with_exact_values(build, rank), tuned)


if __name__ == "__main__":
    main()
