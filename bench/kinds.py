"""Held-out log loss and time on right-or-wrong answers and on surveys, beside R's mirt.

A fifth of the answers is hidden. mirt fits a graded response model of each dimension listed, and
is credited with the best on the hidden answers, and with the time of that fit alone. It is slow,
so the tables are cut to 500 rows and to a random set of columns.
"""

from functools import partial

import datasets
import numpy as np
from harness import format_seconds
from scipy import special, stats
from targets import Bench, holed, run, timed_in_r

#: Probabilities are kept this far from zero, which only helps a fit that is too sure.
FLOOR = 1e-3


def log_loss(probabilities: np.ndarray, codes: np.ndarray) -> float:
    return float(-np.log(probabilities[np.arange(len(codes)), codes].clip(FLOOR)).mean())


def mirt(codes: np.ndarray, seen: np.ndarray, hidden: np.ndarray, dimension: int) -> list[float]:
    """The log loss, with each row's traits integrated over their posterior, and the seconds."""
    method = "EM" if dimension == 1 else "MHRM"  # the quicker at each dimension
    items, seconds = timed_in_r(
        "mirt",
        f"mirt(answers, {dimension}, 'graded', method = '{method}', verbose = FALSE)",
        "coef(fit, simplify = TRUE, rotate = 'none')$items",
        setup="answers <- as.data.frame(ifelse(seen > 0, codes, NA))",
        codes=codes,
        seen=seen,
    )
    slopes, steps = np.split(np.nan_to_num(items), [dimension], axis=1)
    n_traits = 2 ** min(8 + 2 * dimension, 14)
    traits = stats.qmc.MultivariateNormalQMC(np.zeros(dimension), rng=0).random(n_traits)
    above = special.expit((traits @ slopes.T)[..., None] + steps)
    chances = -np.diff(above, prepend=1, append=0).reshape(len(traits), -1)
    answers = (codes[..., None] == np.arange(steps.shape[1] + 1)) & seen[..., None]
    weights = special.softmax(answers.reshape(len(codes), -1) @ np.log(chances.clip(1e-12)).T, 1)
    return [
        log_loss((weights @ chances).reshape(answers.shape)[hidden], codes[hidden]),
        seconds,
    ]


def compare(bench: Bench, name: str, table: np.ndarray, dimensions: tuple[int, ...]) -> None:
    levels = np.unique(table[~np.isnan(table)])
    seen = ~np.isnan(table) & (np.random.default_rng(0).random(table.shape) < 0.8)
    counts = np.array([(seen & (table == level)).sum(axis=0) for level in levels]).T
    kept = np.ix_(seen.any(axis=1), counts.all(axis=1))  # mirt needs every answer to every item
    table, seen, counts = table[kept], seen[kept], counts[counts.all(axis=1)]
    hidden, codes = ~seen & ~np.isnan(table), levels.searchsorted(table)
    rows, cols = np.nonzero(hidden)
    name = "{}, {}×{}".format(name, *table.shape)

    theirs = {
        size: bench.remembered(f"mirt {size} on {name}", partial(mirt, codes, seen, hidden, size))
        for size in dimensions
    }
    best = min(theirs, key=theirs.get)
    loss, seconds = theirs[best]
    ours = bench.timed(lambda: bench.complete(holed(table, seen)).probabilities(rows, cols))
    beside = {
        f"mirt of dimension {best}": loss,
        "each column's shares": log_loss((counts / counts.sum(1)[:, None])[cols], codes[hidden]),
    }
    bench.report(name, "log loss", log_loss(ours.result, codes[hidden]), beside, at_most=loss)
    figure = f"mirt's {format_seconds(seconds)} ÷ our {format_seconds(ours.seconds)}"
    bench.report("", figure, seconds / ours.seconds, at_least=10)


def evaluation(name: str, bench: Bench) -> None:
    scores = datasets.evaluation(bench.data, name)
    questions = np.random.default_rng(0).permutation(scores.shape[1])[: bench.sized(30, 60)]
    compare(bench, name, scores[:, questions], bench.sized((1,), (1, 2, 3)))


def survey(name: str, dimensions: tuple[int, ...], bench: Bench) -> None:
    answers = datasets.survey(bench.data, name)[: bench.sized(300, 500)]
    items = np.sort(np.random.default_rng(0).permutation(answers.shape[1])[: bench.sized(15, 25)])
    compare(bench, name, answers[:, items], bench.sized((1, 2), dimensions))


CASES = {
    **{
        name: partial(evaluation, name)
        for name in ("ifeval", "musr", "arc_challenge", "gsm", "mmlu", "rte")
    },
    "bfi": partial(survey, "bfi", (3, 5)),
    "epiR": partial(survey, "epiR", (3, 5)),
    "spi": partial(survey, "spi", (3, 5)),
}

if __name__ == "__main__":
    run("Kinds of value", __doc__, CASES)
