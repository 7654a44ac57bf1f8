"""Turns a market's share of a wave into cells, each with its purpose."""

import numpy as np

from ..data.cells import distinct
from . import design
from .policy import Draw
from .sample import Sample
from .state import Ledger, Purpose


def draw_cells(
    ledger: Ledger,
    count: int,
    validation: int,
    pairs_wanted: int,
    balanced: bool,
    rng: np.random.Generator,
) -> Draw:
    """`count` cells in random order, so that any part that comes back holds some of each kind."""
    market, space = ledger.market, ledger.market.cells
    past = Sample.of(market, ledger.records.values())
    repeats = 0
    if market.repeatable:
        held_out = design.uniform(space, validation, rng)
        # The fit must not depend on where the draws that will judge it fell.
        judging = past.held_out_in(record.id for record in ledger.fresh_records)
        settled = past[~judging]
        if market.noise_variance is None:
            in_hand = np.count_nonzero(past.purposes[judging] == Purpose.REPEAT)
            expected = _pairs_expected(settled, count - validation, validation, balanced)
            missing = pairs_wanted - int(in_hand) - expected
            repeats = max(min(missing, validation, (count - validation) // 2), 0)
        wanted = count - validation - repeats
        training = design.for_training(market, settled.cells, wanted, balanced, rng)
    else:
        taken = distinct(past.cells)
        training = design.for_training(market, taken, count - validation, balanced, rng)
        held_out = design.unseen(space, np.concatenate([taken, training]), validation, rng)

    cells = np.concatenate([training, held_out, held_out[:repeats]])
    kinds = np.array([Purpose.TRAINING, Purpose.VALIDATION, Purpose.REPEAT], np.int8)
    purposes = np.repeat(kinds, [len(training), validation, repeats])
    order = rng.permutation(count)
    return Draw(market.name, cells[order], purposes[order])


def _pairs_expected(past: Sample, training: int, validation: int, balanced: bool) -> int:
    """Repeated cells in hand, and those that the new draws will bring by chance."""
    usable = past.shows_noise
    cells = past[usable].cells
    seen, total = len(distinct(cells)), past.market.cells.count
    fresh = training if usable.all() else 0
    draws = validation if balanced else validation + fresh
    by_chance = draws * min((seen + (fresh + validation) / 2) / total, 1)
    return int(min(len(cells) - seen, len(cells) / 2) + by_chance)
