"""SoftImpute and IterativeSVD beside fancyimpute's, both with their default settings.

The error is the root mean square over the hidden cells. Within 1% of ours counts as equal.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import datasets
import malocate as ma
import malocate.sklearn
import numpy as np
from harness import Comparison, Contender, parse_options
from peers import fancyimpute
from sklearn.datasets import load_breast_cancer, load_digits, load_wine


def low_rank(n_rows: int, n_cols: int) -> np.ndarray:
    rng = np.random.default_rng(1)
    signal = rng.normal(size=(n_rows, 10)) @ rng.normal(size=(10, n_cols)) / 10**0.5
    return signal + 0.1 * rng.normal(size=signal.shape)


def tables(folder: Path | None) -> Iterator[tuple[str, np.ndarray, float]]:
    """Names, complete tables, and the share of each to hide."""
    yield "wine", load_wine().data, 0.2
    yield "breast cancer", load_breast_cancer().data, 0.2
    yield "digits", load_digits().data, 0.2
    yield "camera", datasets.image("camera"), 0.3
    if folder is not None:
        yield "spi survey", datasets.survey(folder, "spi"), 0.2
    yield "rank 10", low_rank(200, 200), 0.7
    yield "rank 10", low_rank(2000, 500), 0.5
    yield "rank 10", low_rank(1000, 1000), 0.9


def compare(table: Comparison, kind: str, name: str, truth: np.ndarray, share: float) -> None:
    name = f"{name}, {truth.shape[0]}×{truth.shape[1]}, {share:.0%} hidden"
    if not table.wants(name):
        return
    hidden = np.random.default_rng(0).random(truth.shape) < share
    holed = np.where(hidden, np.nan, truth)

    def ours(threads: int | None) -> np.ndarray:
        return getattr(malocate.sklearn, kind)(n_threads=threads).fit_transform(holed)

    def theirs(threads: int) -> np.ndarray:
        return getattr(fancyimpute(), kind)(verbose=False).fit_transform(holed)

    def error(filled: np.ndarray) -> float:
        return np.sqrt(np.mean((filled - truth)[hidden] ** 2))

    peer = Contender("fancyimpute", theirs, requires=["fancyimpute"])
    table.case(name, Contender("malocate", ours), [peer], error, target=1.01 * error(ours(None)))


def main() -> None:
    options = parse_options(__doc__)
    # fancyimpute stops silently at the same limits.
    warnings.simplefilter("ignore", ma.ConvergenceWarning)
    for kind in ("SoftImpute", "IterativeSVD"):
        with Comparison(kind, options, error_name="RMSE") as table:
            for case in tables(options.data):
                compare(table, kind, *case)


if __name__ == "__main__":
    main()
