"""How much of the held-out loss is noise, as repeated cells show it."""

import math
from typing import NamedTuple

import numpy as np

from .._types import Floats
from ..data.cells import positions_in
from ..data.observations import Observations
from ..model import Completion
from .losses import losses_of
from .margins import Figure, margin, standard_error, trust_in
from .noise import Repeats, cells_of


class NoiseShare(NamedTuple):
    """The noise variance, and how it moves with the held-out losses."""

    #: Its spread and its downward margin are given the held-out losses.
    variance: Figure
    #: It rises by the mean of `slopes` × each held-out loss, up to `cap`.
    slopes: Floats | float = 0.0
    cap: float = 0.0

    def net(self, losses: Floats) -> Floats:
        """What each held-out loss adds to the error."""
        return losses - self.slopes * np.minimum(losses, self.cap)


def noise_by_difference(repeats: Repeats, z: float) -> NoiseShare:
    pairs = repeats.variances
    return NoiseShare(Figure(float(pairs.mean()), standard_error(pairs), margin(-pairs, 0.0, z)))


def noise_by_correlation(
    fit: Completion, repeats: Repeats, held_out: Observations, training: Observations, z: float
) -> NoiseShare:
    """The share of the pairs' losses that is noise, times the mean loss of draws like theirs.

    A pair's residuals correlate by the share that is not noise. That is measured twice as
    precisely as the noise itself, and hardly depends on whether noisy cells happened to be drawn.
    """
    losses, fitted = losses_of(fit, held_out), losses_of(fit, training)
    paired = (repeats.values - fit.predict(repeats.rows, repeats.cols)) ** 2
    # Nothing shows that a loss far larger than those of the pairs is noise.
    cap = max(float(paired.max()), 2 * math.log(len(losses) + 1) * float(paired.mean()))
    trained, of_fitted, counts = np.unique(
        cells_of(fit, training.rows, training.cols), return_inverse=True, return_counts=True
    )
    # Losses are of four kinds: held out on a new cell or on a trained one, and fitted as the only
    # answer of their cell or as one of several.
    kinds = np.isin(cells_of(fit, held_out.rows, held_out.cols), trained).astype(np.int64)
    times = np.append(counts, 0)[positions_in(trained, cells_of(fit, repeats.rows, repeats.cols))]
    is_fitted = np.stack([repeats.first, repeats.second]) >= len(losses)
    paired_kinds = (times > 0) * (1 + is_fitted * (1 + (times > 1)))
    shares = np.bincount(paired_kinds.ravel(), minlength=4) / paired.size
    pools = losses[kinds == 0], losses[kinds == 1], fitted, fitted[counts[of_fitted] > 1]
    new, again, anywhere, together = (_level(np.minimum(x, cap)) for x in pools)
    # Several answers are fitted less closely than one, but often by less than chance shows.
    trust = trust_in(anywhere.mean, 0.0, together.mean, together.spread)
    together_mean = together.mean + trust * (anywhere.mean - together.mean)
    level = float(shares @ [new.mean, again.mean, anywhere.mean, together_mean])
    level_spread = math.hypot(
        (shares[2] + trust * shares[3]) * anywhere.spread, (1 - trust) * shares[3] * together.spread
    )

    sizes = paired.mean(axis=0) / cap
    noisy = float(repeats.variances.mean() / paired.mean())
    effective_pairs = 2 * float(sizes.sum() ** 2 / (sizes @ sizes))
    # Fisher's z of the correlation 1 − noisy is half the log of these odds.
    step = 2 * z / math.sqrt(effective_pairs - 1)
    least = 2 * noisy / (noisy + (2 - noisy) * math.exp(step))
    spread = standard_error(repeats.variances / cap - noisy * sizes) / float(sizes.mean())
    from_fitted = noisy * level_spread
    variance = Figure(
        noisy * level,
        math.hypot(level * spread, from_fitted),
        math.hypot(level * (noisy - least), z * from_fitted),
    )
    return NoiseShare(variance, noisy * shares[kinds] * len(kinds) / np.bincount(kinds)[kinds], cap)


def _level(losses: Floats) -> Figure:
    return Figure(float(losses.mean()) if len(losses) else 0.0, standard_error(losses))
