"""LowRankImputer on frames of numbers and categories, beside miceforest, with a fifth hidden.

miceforest runs five rounds without mean matching, which gives it the least error.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from harness import format_seconds
from malocate.sklearn import LowRankImputer
from sklearn import datasets as bundled
from targets import Bench, run


def _classified(name: str, _: Bench) -> pd.DataFrame:
    loaded = getattr(bundled, f"load_{name}")()
    return pd.DataFrame(loaded.data).add_prefix("x").assign(kind=loaded.target_names[loaded.target])


def _spi(bench: Bench) -> pd.DataFrame:
    people = pd.read_csv(bench.data / "surveys/spi.csv").iloc[:1000, :15]
    return people.astype(dict.fromkeys(["sex", "education", "smoke"], "category"))


def _bfi(bench: Bench) -> pd.DataFrame:
    people = pd.read_csv(bench.data / "surveys/bfi.csv").iloc[:1000, -13:]
    return people.astype(dict.fromkeys(["gender", "education"], "category"))


def _barley(bench: Bench) -> pd.DataFrame:
    return pd.read_csv(bench.data / "barley/steptoe.morex.pheno.txt", sep="\t").drop(columns="gen")


def _tourism(bench: Bench) -> pd.DataFrame:
    trips = pd.read_csv(bench.data / "tourism/trips.csv").sample(3000, random_state=0)
    return trips.assign(Quarter=trips["Quarter"].str[5:7]).reset_index(drop=True)


FRAMES: dict[str, Callable[[Bench], pd.DataFrame]] = {
    **{name: partial(_classified, name) for name in ("iris", "wine", "breast_cancer")},
    "spi": _spi,
    "bfi": _bfi,
    "barley": _barley,
    "tourism": _tourism,
}


def miceforest(frame: pd.DataFrame) -> pd.DataFrame:
    from miceforest import ImputationKernel

    text = frame.select_dtypes(exclude="number").columns
    frame = frame.astype(dict.fromkeys(text, "category"))
    kernel = ImputationKernel(frame, mean_match_candidates=0, random_state=0)
    kernel.mice(5)
    return kernel.complete_data()


def commonest(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.fillna(frame.mean(numeric_only=True)).fillna(frame.mode().iloc[0])


def errors(filled: pd.DataFrame, truth: pd.DataFrame, hidden: pd.DataFrame) -> list[float]:
    """The RMSE of numbers in column deviations, and the share of categories that are wrong."""
    numbers = truth.select_dtypes("number").columns
    others = truth.columns.difference(numbers)
    misses = (filled[numbers].astype(float) - truth[numbers]) / truth[numbers].std()
    wrong = filled[others].astype(object) != truth[others].astype(object)
    squares = misses.to_numpy()[hidden[numbers]] ** 2
    return [float(np.sqrt(squares.mean())), float(wrong.to_numpy()[hidden[others]].mean())]


def compare(name: str, bench: Bench) -> None:
    truth = FRAMES[name](bench)

    def scored(fill: Callable[[pd.DataFrame], pd.DataFrame], seed: int) -> list[float]:
        hidden = truth.notna() & (np.random.default_rng(seed).random(truth.shape) < 0.2)
        done = bench.timed(partial(fill, truth.mask(hidden)))
        return [*errors(done.result, truth, hidden), done.seconds]

    imputer = LowRankImputer(n_threads=bench.threads).set_output(transform="pandas")
    imputer.fit_transform(truth.head(50))  # scikit-learn imports more on first use
    seeds = range(bench.sized(1, 3))
    theirs = np.mean(
        [
            bench.remembered(f"miceforest on {name}, seed {s}", partial(scored, miceforest, s))
            for s in seeds
        ],
        axis=0,
    )
    ours, plain = (
        np.mean([scored(fill, seed) for seed in seeds], axis=0)
        for fill in (imputer.fit_transform, commonest)
    )
    case = "{}, {:,}×{}".format(name, *truth.shape)
    for at, figure in enumerate(["RMSE in column deviations", "share of wrong categories"]):
        beside = {"miceforest": theirs[at], "means and modes": plain[at]}
        bench.report("" if at else case, figure, ours[at], beside, at_most=theirs[at])
    figure = f"miceforest's {format_seconds(theirs[2])} ÷ our {format_seconds(ours[2])}"
    bench.report("", figure, theirs[2] / ours[2], at_least=5)


if __name__ == "__main__":
    run("Mixed frames", __doc__, {name: partial(compare, name) for name in FRAMES})
