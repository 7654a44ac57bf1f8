"""The model against plain means, on answers that are hidden from both."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .... import Result
from ....allocation.suspects import Suspect
from ....simulation.plain import answers_of, plain_predictions
from ...fitting import FEWEST_HELD_OUT, fit_markets, hold_out
from .markup import Html, Label, Scale, lead, remark, section, table

_HIDDEN_SHARE = 0.1


def contest(result: Result, suspects: Sequence[Suspect], **options: Any) -> Html:
    """`options` are those of `fit_markets`."""
    data = result.observations
    for suspect in suspects:  # one typo ruins plain means, which would flatter the model
        seen = data[suspect.market]
        data[suspect.market] = seen[(seen.rows != suspect.row) | (seen.cols != suspect.col)]
    splits = {
        name: hold_out(data[name], x.market.symmetric, _HIDDEN_SHARE, seed=0)
        for name, x in result.items()
    }
    judged = {name: split for name, split in splits.items() if split.cells >= FEWEST_HELD_OUT}
    if not judged:
        return Html()
    training = data | {name: split.training for name, split in judged.items()}
    fits = fit_markets([outcome.market for outcome in result.values()], training, **options)

    scores = []
    for name, split in judged.items():
        hidden, seen = split.held_out, answers_of(result[name].market, split.training)
        guesses = plain_predictions(seen, hidden.rows, hidden.cols)
        misses = {way: _miss(guess, hidden.values) for way, guess in guesses.items()}
        best = min(misses, key=misses.__getitem__)
        ours = _miss(fits[name].predict(hidden.rows, hidden.cols), hidden.values)
        if 0 < misses[best] < math.inf:
            scores.append((ours / misses[best], name, ours, misses[best], best, split.cells))
    if not scores:
        return Html()
    scores.sort(reverse=True)
    ratios = [score[0] for score in scores]
    scale = Scale(0, min(max(1, *ratios), 2), ".0%")
    records = [
        {
            "market": Label(name),
            "model": ours,
            "plain means": plain,
            "ratio": f"{ratio:.0%}",
            scale.heading(): scale.bar(ratio, 0, ratio, 1),
            "best plain guess": Label(best),
            "hidden cells": cells,
        }
        for ratio, name, ours, plain, best, cells in scores
    ]
    verdict = f"The model's typical miss is {np.median(ratios):.0%} of that of plain means"
    if len(ratios) > 1:
        wins = sum(ratio < 1 for ratio in ratios)
        verdict += f", at the median. It does better in {wins:,} of {len(ratios):,} markets"
    key = (
        f"A random {_HIDDEN_SHARE:.0%} of the answered cells were hidden, and predicted from the "
        "rest by a new fit and by the best of three kinds of plain mean. The figures are root mean "
        "squared errors, noise included. Suspect answers are left out. "
        "With few hidden cells, the figures are rough."
    )
    return section("Against plain means", lead(verdict + "."), table(records), remark(key))


def _miss(guesses: np.ndarray, values: np.ndarray) -> float:
    with np.errstate(over="ignore"):
        return math.sqrt(np.mean((guesses - values) ** 2))
