"""Kinds of value. Each is a view, through a link, of a latent value with nearly normal noise."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._types import Floats, Indices, ValueRange
from ..data.observations import Observations
from .survey import Survey

LINKS = ("identity", "sqrt", "log", "probit")
#: Fewer values than this show neither a kind nor a range.
TELLING = 16
#: The most levels that `kind="ordinal"` takes.
MOST_LEVELS = 128
#: A column's shares of the levels are shrunk towards everyone's, as if by this many answers.
_PRIOR_ANSWERS = 20
#: Values whose deviation is less than this share of their mean are too far from zero for a root
#: or a logarithm to differ from a straight line.
_SKEWED = 0.5
#: An unseen cell is expected to exceed all that were seen by no more than this factor.
_HEADROOM = 5
#: The logarithm is shifted by this quantile of the positive values, if there are zeros.
_LOW_SHARE = 0.1
#: Beyond this, a log-normal owes half its mean to under a tenth of its values.
_MOST_LOG_VARIANCE = 2.0


def normal_cdf(x: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr(x)


def normal_density(x: Floats) -> Floats:
    return np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


@dataclass(frozen=True, eq=False)
class Likelihood:
    kind: str = "real"
    link: str = "identity"
    #: The evident range: its low and high ends for all columns, or a row of each for every column.
    limits: Floats = field(default_factory=partial(np.array, [-math.inf, math.inf]))
    #: The possible values of a binary or ordinal kind.
    levels: Floats = field(default_factory=partial(np.empty, 0))
    #: For the probit link, the latent values between the levels: one row, or one for each column.
    cuts: Floats = field(default_factory=partial(np.empty, (0, 0)))
    #: Added to the values before the logarithm.
    shift: float = 0.0
    #: No mean passes it under the root or the logarithm, which magnify any error.
    ceiling: float = math.inf

    def latent(self, data: Observations) -> Floats:
        """A latent value for each observation. For the probit link it is only a stand-in."""
        if self.link == "probit":
            low, high = self.bounds(data)
            return truncated_moments(low, high)[0]
        if self.link == "identity":
            return data.values
        values = np.maximum(data.values, 0)
        return np.sqrt(values) if self.link == "sqrt" else np.log(values + self.shift)

    def bounds(self, data: Observations) -> tuple[Floats, Floats]:
        """For the probit link, the cuts on either side of each observation's nearest level."""
        cuts = np.pad(self.cuts, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        at = np.searchsorted(self._midpoints, data.values)
        at += data.cols * cuts.shape[1] if len(cuts) > 1 else 0
        return cuts.take(at), cuts.take(at + 1)

    def mean(self, latent: Floats, variance: Floats, cols: Indices) -> Floats:
        """The expected value, if the latent one is normal."""
        if self.link == "probit":
            above = normal_cdf(self._standard_scores(latent, variance, cols))
            return self.levels[0] + above @ np.diff(self.levels)
        if self.link == "sqrt":
            latent = np.minimum(np.maximum(latent, 0) ** 2 + variance, self.ceiling)
        elif self.link == "log":
            latent = np.minimum(_log_normal_mean(latent, variance) - self.shift, self.ceiling)
        return self.clip(latent, cols)

    def slopes(self, latent: Floats, variance: Floats, cols: Indices) -> Floats:
        """The derivative of `mean` by the latent value; for the root, its root mean square."""
        if self.link == "probit":
            densities = normal_density(self._standard_scores(latent, variance, cols))
            return densities @ np.diff(self.levels) / np.sqrt(variance)
        if self.link == "sqrt":
            return np.sqrt(4 * np.maximum(latent, 0) ** 2 + 2 * variance)
        return _log_normal_mean(latent, variance) if self.link == "log" else np.ones_like(latent)

    def variance(self, latent: Floats, variance: Floats, cols: Indices) -> Floats:
        """The variance of the value, if the latent one is normal."""
        if self.link == "probit":
            chances = self.probabilities(latent, variance, cols)
            levels = self.levels - self.levels[0]
            return np.maximum(chances @ levels**2 - (chances @ levels) ** 2, 0)
        spread = np.expm1(_tamed(variance)) if self.link == "log" else variance
        return self.slopes(latent, variance, cols) ** 2 * spread

    def probabilities(self, latent: Floats, variance: Floats, cols: Indices) -> Floats:
        """Of each level, along a new last axis."""
        below = normal_cdf(-self._standard_scores(latent, variance, cols))
        return np.diff(below, prepend=0, append=1)

    def tilt(
        self, data: Observations, latent: Floats, variance: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Each observation's log likelihood, its slope by `latent`, and minus its curvature."""
        if self.link != "probit":
            gaps = self.latent(data) - latent
            return (
                -(gaps**2 / variance + np.log(variance)) / 2,
                gaps / variance,
                1 / variance + 0 * gaps,
            )
        deviation = np.sqrt(variance)
        low, high = ((end - latent) / deviation for end in self.bounds(data))
        mean, spread, mass = truncated_moments(low, high)
        return np.log(mass), mean / deviation, (1 - spread) / variance

    def value(self, latent: Floats, cols: Indices) -> Floats:
        """The observation that a latent value, noise included, gives."""
        if len(self.levels):
            return self.levels[(latent[..., None] > self._cuts_of(cols)).sum(axis=-1)]
        if self.link == "sqrt":
            latent = np.maximum(latent, 0) ** 2
        elif self.link == "log":
            latent = _bounded_exp(latent) - self.shift
        return self.clip(np.round(latent) if self.kind == "count" else latent, cols)

    def clip(self, values: Floats, cols: Indices) -> Floats:
        if not np.isfinite(self.limits).any():
            return values
        low, high = self.limits[:, cols] if self.limits.ndim > 1 else self.limits
        return np.clip(values, low, high)

    def admitting(self, data: Observations) -> Likelihood:
        """This likelihood without the limits that `data` shows to be none."""
        beyond = self.clip(data.values, data.cols) - data.values
        limits = self.limits.copy()
        for end, passed in enumerate((beyond > 0, beyond < 0)):
            if passed.any():
                limits[(end, data.cols[passed])[: limits.ndim]] = (-np.inf, np.inf)[end]
        ceiling = max(self.ceiling, _HEADROOM * data.values.max(initial=0))
        return replace(self, limits=limits, ceiling=ceiling)

    @property
    def _midpoints(self) -> Floats:
        return (self.levels[1:] + self.levels[:-1]) / 2

    def _cuts_of(self, cols: Indices) -> Floats:
        if self.link != "probit":
            return self._midpoints
        return self.cuts[cols] if len(self.cuts) > 1 else self.cuts[0]

    def _standard_scores(self, latent: Floats, variance: Floats, cols: Indices) -> Floats:
        return (latent[..., None] - self._cuts_of(cols)) / np.sqrt(variance)[..., None]


def _tamed(variance: Floats) -> Floats:
    """A log-normal's moments come from its far tail, which a large variance knows nothing of."""
    return _MOST_LOG_VARIANCE * np.tanh(variance / _MOST_LOG_VARIANCE)


def _log_normal_mean(latent: Floats, variance: Floats) -> Floats:
    return _bounded_exp(latent + _tamed(variance) / 2)


def _bounded_exp(x: Floats) -> Floats:
    """Small enough to be squared."""
    return np.exp(np.minimum(x, math.log(np.finfo(float).max) / 4))


def truncated_moments(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean and variance of a standard normal between `low` and `high`, and its mass there."""
    far = 30  # where the normal's tail is about to underflow
    sign = np.where(low > -high, -1.0, 1.0)  # mirrors into the lower tail, which has more digits
    upper = np.clip(np.maximum(sign * low, sign * high), -far, far)
    lower = np.clip(np.minimum(sign * low, sign * high), -2 * far, upper - 1e-6)
    mass = normal_cdf(upper) - normal_cdf(lower)
    at_lower, at_upper = normal_density(lower) / mass, normal_density(upper) / mass
    mean = at_lower - at_upper
    return sign * mean, np.clip(1 + lower * at_lower - upper * at_upper - mean**2, 0, 1), mass


def plain_likelihood(
    values: Floats, survey: Survey, kind: str, value_range: ValueRange | None
) -> Likelihood:
    """The identity link, with the kind given or evident, and the range that goes with it."""
    is_evident = kind == "auto"
    if is_evident:
        kind = _evident_kind(survey)
        if kind in ("positive", "count") and value_range and -math.inf < value_range[0] < 0:
            kind = "real"
    elif kind in ("positive", "count") and survey.low < 0:
        raise ValueError(f"data holds {survey.low:g}, but kind={kind!r} has no negative values")
    elif kind == "count" and not survey.are_whole:
        fraction = values[values % 1 != 0][0]
        raise ValueError(f"data holds {fraction:g}, but kind='count' has whole numbers only")

    if kind in ("binary", "ordinal"):
        levels = _levels(np.unique(survey.levels or values), kind, value_range)
        return Likelihood(kind, limits=levels[[0, -1]], levels=levels)
    # So many values all but reach 1 and stop there only if they are shares.
    are_shares = is_evident and kind == "positive" and _reach_one(survey)
    limits = [-math.inf if kind == "real" else 0.0, 1.0 if are_shares else math.inf]
    return Likelihood(kind, limits=np.array(limits))


def _reach_one(survey: Survey) -> bool:
    return 1 - min(TELLING / survey.size, 1 / TELLING) < survey.high <= 1


def _evident_kind(survey: Survey) -> str:
    if survey.size < TELLING or survey.low == survey.high:
        return "real"
    levels, are_counts = survey.levels, survey.low >= 0 and survey.are_whole
    if len(levels) == 2:
        return "binary"
    if levels:
        steps = np.diff(levels) / np.diff(levels).min()
        is_scale = np.abs(steps - steps.round()).max() < 1e-6 and steps.sum() < 2 * len(levels)
        # Small counts thin out towards their largest, where a scale has an end that gets used.
        thins_out = survey.low == 0 and survey.highest_count < max(survey.size / 100, 3)
        if is_scale and not (are_counts and thins_out):
            return "ordinal"
    return "count" if are_counts else "positive" if survey.low >= 0 else "real"


def _levels(levels: Floats, kind: str, value_range: ValueRange | None) -> Floats:
    if len(levels) < 2:
        ends = value_range if value_range and np.isfinite(value_range).all() else (0.0, 1.0)
        levels = np.union1d(levels, ends if kind == "ordinal" or np.isin(levels, ends).all() else 0)
    most = 2 if kind == "binary" else MOST_LEVELS
    if len(levels) > most:
        raise ValueError(
            f"data holds {len(levels):,} distinct values, but kind={kind!r} has at most {most}"
        )
    return levels


def curved_links(plain: Likelihood, survey: Survey) -> tuple[str, ...]:
    """The links other than the identity that may suit the data."""
    if len(plain.levels):
        return ("probit",)
    is_skewed = survey.deviation > _SKEWED * survey.mean
    return ("sqrt", "log") if plain.kind != "real" and is_skewed else ()


def with_link(plain: Likelihood, link: str, data: Observations, symmetric: bool) -> Likelihood:
    if link == "probit":
        return replace(plain, link=link, cuts=_cuts(plain, data, symmetric))
    if link != "identity":
        plain = replace(plain, ceiling=_HEADROOM * float(data.values.max()))
    if link == "log":
        # Zeros must not become outliers. Without any, a shift only bends the smallest values.
        positive = data.values[data.values > 0]
        share = _LOW_SHARE if len(positive) < len(data) else _LOW_SHARE**3
        return replace(plain, link=link, shift=float(np.quantile(positive, share)))
    return replace(plain, link=link)


def _cuts(plain: Likelihood, data: Observations, symmetric: bool) -> Floats:
    """Normal scores. A column's own keep their spacing only, since its offset gives its level."""
    from scipy.special import ndtri

    size, n_cols = len(plain.levels), data.shape[1]
    at = np.searchsorted(plain._midpoints, data.values)
    shares = (np.bincount(at, minlength=size) + 0.5) / (len(data) + size / 2)
    common = ndtri(shares.cumsum()[:-1])
    if size == 2 or symmetric:
        return common[None]
    counts = np.bincount(data.cols * size + at, minlength=n_cols * size).reshape(n_cols, size)
    below = (counts + _PRIOR_ANSWERS * shares).cumsum(axis=1)
    own = ndtri(below[:, :-1] / below[:, -1:])
    return own - (own - common).mean(axis=1, keepdims=True)
