"""What a row's own observations say of it, if it may lie outside the population.

A row is of one of four kinds, and its observations weigh them. It is a member of the population; or
it lies above or below all members, with an offset and a slope of its own; or it is a stranger,
whose cells also stray from the columns' pattern one by one.

Each kind is fitted by expectation propagation, which is exact unless the link is the probit. Its
cavities predict each observation from the row's others.
"""

import math
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices, Mask
from ..data.observations import Observations
from .likelihood import Likelihood
from .population import Population

#: The kinds' prior shares. Beside the rows in hand, these count as one more.
_SHARES = np.array([0.73, 0.2, 0.05, 0.02])
#: An outlying row's offset has this mean and deviation, in units of the deviation of the members'
#: levels and that of all cells. They were chosen on language models stronger than all known ones.
_OFFSET, _OFFSET_SPREAD = np.array([1.5, 0.5]), np.array([0.5, 0.3])
#: The deviation of its slope on the columns' levels, and its share of the members' variety.
_SLOPE, _VARIETY = 0.4, 0.7
#: A stranger is expected to follow little of the columns' levels.
_STRANGE_SLOPE = -0.7
#: Propagation has then settled to a few hundredths of a deviation.
_PASSES = 3
#: Beyond so many, a component is kept if a row's answers show it at this ratio of signal to noise.
_FEW_COMPONENTS, _LEAST_SIGNAL = 8, 0.25
#: Noise below this share of the cells' variance would cost the cavities all their digits.
_LEAST_NOISE = 1e-7


class RowBeliefs(NamedTuple):
    """latent(i, j) = intercepts[j] + loadings[j] @ z, with z ~ N(means[i], covariances[i])."""

    intercepts: Floats
    loadings: Floats
    means: Floats
    covariances: Floats
    #: The variance by which a row's cells stray from that, beyond the population's noise.
    strays: Floats
    #: The same for each column, from the components that were too weak to keep.
    rest: Floats
    #: The probability that each row is a member of the population, and that it is a stranger.
    membership: Floats
    strangeness: Floats
    #: Each observation's latent mean, above its doubt, given the others in its row.
    left_out: Floats

    def latent(self, cols: Indices) -> tuple[Floats, Floats]:
        """The mean and the doubt of every row at these columns."""
        loadings = self.loadings[cols]
        doubts = np.einsum("ikj,jk->ij", self.covariances @ loadings.T, loadings)
        means = self.intercepts[cols] + self.means @ loadings.T
        return means, np.maximum(doubts, 0) + self.strays[:, None] + self.rest[cols]


class _Kinds(NamedTuple):
    """The prior of z for each kind, whose last two coordinates are the offset and the slope."""

    centres: Floats
    scales: Floats
    strays: Floats


class _Fits(NamedTuple):
    """Every row as each kind, which is the first axis."""

    means: Floats
    covariances: Floats
    evidence: Floats
    #: For each observation: its cavity's mean and doubt, and its log likelihood there.
    cavities: Floats


def row_beliefs(
    population: Population,
    likelihood: Likelihood,
    data: Observations,
    noisiness: Floats,
    *,
    members: Mask | bool = False,
) -> RowBeliefs:
    """`data` is sorted by row. Its rows show together how common each kind is among them.

    `noisiness` is each row's factor in the population's variances. `members` marks rows that are
    known to be such.
    """
    intercepts = population.intercepts
    spread = intercepts.var() + np.sum(population.loadings**2) / len(intercepts)
    spread += population.variances.mean()
    population, rest = _learnable(population, int(np.bincount(data.rows).max(initial=0)))
    kinds = _Kinds(*(x[: 1 if np.all(members) else None] for x in _kinds(population, spread)))
    own = np.ones(len(intercepts)), intercepts - intercepts.mean()
    extended = population._replace(loadings=np.column_stack([population.loadings, *own]))
    noises = noisiness[data.rows] * population.variances[data.cols] + rest[data.cols]
    fits = _fit_rows(extended, likelihood, kinds, data, np.maximum(noises, _LEAST_NOISE * spread))

    shares = _shares(fits.evidence[:, np.unique(data.rows)], _SHARES[: len(kinds.strays)])
    evidence = fits.evidence + np.log(shares)[:, None]
    evidence[1:] = np.where(members, -np.inf, evidence[1:])
    weights = _normalised(evidence)
    means = np.einsum("cr,crk->rk", weights, fits.means)
    apart = fits.means - means
    covariances = np.einsum("cr,crkl->rkl", weights, fits.covariances)
    covariances += np.einsum("crk,crl->rkl", weights[..., None] * apart, apart)

    # Without an observation, the kinds lose the support that it gave them.
    centres, doubts, scores = fits.cavities
    others = _normalised(evidence[:, data.rows] - scores)
    centre = np.sum(others * centres, axis=0)
    doubt = np.sum(others * (doubts + kinds.strays[:, None] + (centres - centre) ** 2), axis=0)
    strays, left_out = kinds.strays @ weights, np.array([centre, doubt + rest[data.cols]])
    return RowBeliefs(
        *extended[:2],
        means,
        covariances,
        strays,
        rest,
        weights[0],
        (kinds.strays > 0) @ weights,
        left_out,
    )


def _learnable(population: Population, answers: int) -> tuple[Population, Floats]:
    """With only the components that so many answers could show, and the variance of the others."""
    loadings = population.loadings
    if loadings.shape[1] <= _FEW_COMPONENTS:
        return population, np.zeros(len(loadings))
    signals, directions = population.spectrum()
    count = min(np.count_nonzero(answers * signals > _LEAST_SIGNAL), answers)
    # Means lie along the level of the rows, however weak it is.
    wanted = np.column_stack([loadings.mean(axis=0), directions[:, : max(count, _FEW_COMPONENTS)]])
    kept = loadings @ np.linalg.qr(wanted)[0]
    rest = np.maximum(np.vecdot(loadings, loadings) - np.vecdot(kept, kept), 0)
    return population._replace(loadings=kept), rest


def _kinds(population: Population, spread: float) -> _Kinds:
    units = np.array([np.linalg.norm(population.loadings.mean(axis=0)), math.sqrt(spread)])
    offset, width = _OFFSET @ units, np.linalg.norm(_OFFSET_SPREAD * units)
    # Each kind's variety, the mean and deviation of its offset and of its slope, and its stray.
    variety, offsets, widths, slopes, slope_widths, strays = np.transpose(
        [
            (1, 0, 0, 0, 0, 0),
            (_VARIETY, offset, width, 0, _SLOPE, 0),
            (_VARIETY, -offset, width, 0, _SLOPE, 0),
            (_VARIETY, 0, 2 * units[1], _STRANGE_SLOPE, 1.5 * _SLOPE, spread),
        ]
    )
    components = np.ones((len(_SHARES), population.loadings.shape[1]))
    centres = np.column_stack([0 * components, offsets, slopes])
    scales = np.column_stack([variety[:, None] * components, widths, slope_widths])
    return _Kinds(centres, scales, strays)


def _shares(evidence: Floats, prior: Floats) -> Floats:
    """The kinds' shares of the rows, by expectation maximisation."""
    shares = prior
    for _ in range(20):
        counts = prior + _normalised(evidence + np.log(shares)[:, None]).sum(axis=1)
        shares = counts / counts.sum()
    return shares


def _fit_rows(
    population: Population,
    likelihood: Likelihood,
    kinds: _Kinds,
    data: Observations,
    noises: Floats,
) -> _Fits:
    """Rows of about one length are padded and solved together."""
    counts = np.bincount(data.rows, minlength=data.shape[0])
    starts, lengths = counts.cumsum() - counts, np.frexp(counts)[1]
    size, rank = kinds.scales.shape
    shapes = [(size, len(counts), *x) for x in ((rank,), (rank, rank), ())]
    fits = _Fits(*map(np.empty, [*shapes, (3, size, len(data))]))
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        real = np.arange(counts[rows].max()) < counts[rows, None]
        at = (starts[rows, None] + np.arange(real.shape[1])) * real
        *by_row, cavities = _propagate(
            population, likelihood, kinds, data[at.ravel()], noises[at], real
        )
        for whole, part in zip(fits, by_row, strict=False):
            whole[:, rows] = part
        fits.cavities[..., at[real]] = cavities[..., real]
    return fits


def _propagate(
    population: Population,
    likelihood: Likelihood,
    kinds: _Kinds,
    data: Observations,
    noises: Floats,
    real: Mask,
) -> _Fits:
    """An observation stands in as exp(shift·f − precision·f²/2), with f = latent − prior mean."""
    cols = data.cols.reshape(real.shape)
    loadings = population.loadings[cols] * real[..., None]
    design = loadings * kinds.scales[:, None, None]
    priors = population.intercepts[cols] + np.moveaxis(loadings @ kinds.centres.T, -1, 0)
    noises = noises + kinds.strays[:, None, None]

    def tilt(centres: Floats, doubts: Floats) -> list[Floats]:
        laws = (x.reshape(len(design), -1) for x in (priors + centres, doubts + noises))
        return [x.reshape(priors.shape) * real for x in likelihood.tilt(data, *laws)]

    centres = doubts = np.zeros(priors.shape)
    for _ in range(_PASSES if likelihood.link == "probit" else 1):
        _, slopes, curvatures = tilt(centres, doubts)
        precisions = curvatures / (1 - curvatures * doubts)
        shifts = precisions * centres + slopes * (1 + precisions * doubts)
        information = np.eye(design.shape[-1]) + design.mT @ (design * precisions[..., None])
        covariances, pulls = np.linalg.inv(information), np.vecmat(shifts, design)
        means = np.matvec(covariances, pulls)
        variances = np.maximum(np.vecdot(design @ covariances, design), 0)
        kept = np.maximum(1 - precisions * variances, _LEAST_NOISE**1.5)
        centres, doubts = (np.matvec(design, means) - shifts * variances) / kept, variances / kept

    scores = tilt(centres, doubts)[0]
    stand_ins = kept * (shifts * (shifts * doubts + 2 * centres) - precisions * centres**2)
    evidence = np.sum(scores - (stand_ins + np.log(kept)) / 2, axis=-1)
    evidence += (np.vecdot(pulls, means) - np.linalg.slogdet(information)[1]) / 2
    scales = kinds.scales[:, None]
    return _Fits(
        kinds.centres[:, None] + scales * means,
        covariances * scales[..., None] * scales[..., None, :],
        evidence,
        np.array([priors + centres, doubts, scores]),
    )


def _normalised(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(axis=0))
    return weights / weights.sum(axis=0)
