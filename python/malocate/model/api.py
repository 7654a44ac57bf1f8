"""`complete` and `complete_jointly`: they check the arguments, fit, and warn of what was found."""

import warnings
from collections.abc import Iterable, Mapping

from .. import _checks
from .._runtime import ConvergenceWarning, DataWarning, reporter, seed, thread_count
from .._types import Data, Progress, Seed, ValueRange
from ..data.alignment import aligned
from ..data.axis import Axis
from ..data.labels import distinct, is_default, listed
from ..data.market import KINDS, Market
from ..data.observations import Observations, as_observations
from ..data.sharing import connected_groups
from .arguments import check_values, on_axes
from .completion import Completion, check_warm_start
from .display import remarks
from .group import Described, Description, complete_group
from .search import Runner

METHODS = ("auto", "fast", "sqrt_lasso")


def complete(
    data: Data,
    method: str = "auto",
    value_range: ValueRange | None = None,
    *,
    rows: Axis | None = None,
    cols: Axis | None = None,
    kind: str = "auto",
    symmetric: bool = False,
    warm_start: Completion | None = None,
    random_state: Seed = 0,
    n_threads: int | None = None,
    progress: Progress = None,
) -> Completion:
    """Estimates a whole matrix from some of its cells, learning its rank, noise and offsets.

    Parameters
    ----------
    data : Observations, array with NaN holes, data frame or sparse matrix
        A cell may be observed any number of times. Labels are kept.
    method : {"auto", "fast", "sqrt_lasso"}
        "fast" is one quick Bayesian fit. "auto" returns that fit if the data look exactly like its
        model; otherwise it averages over the posterior, and calibrates on held-out observations.
        "sqrt_lasso" is `sqrt_lasso` on centred data, and has no intervals or folding in.
    value_range : (low, high), optional
        Predictions stay inside it. An observation outside it is an error. An end may be infinite.
    rows, cols : Axis, optional
        Features and positions of the lines. Labelled data are matched by label and keep their
        order; lines that only the axis has follow them.
    kind : {"auto", "real", "positive", "count", "binary", "ordinal"}
        Of the values. By default it is read from them.
    symmetric : bool
        (i, j) and (j, i) are one cell, which may be given in either order.
    warm_start : Completion, optional
        An earlier fit of the same shape. It saves time; the rank may still grow or shrink.
    random_state : int, generator or None
        The default gives the same result on every call.
    n_threads : int, optional
        By default every available core. The result does not depend on it.
    progress : bool or callable, optional
        True draws a bar; a callable receives the share done.

    Returns
    -------
    Completion
    """
    _checks.choice("method", method, METHODS)
    _checks.choice("kind", kind, KINDS)
    symmetric = bool(_checks.choice("symmetric", symmetric, (False, True)))
    value_range = _checks.value_range(value_range, open_ended=True)
    data = as_observations(data)
    check_values("data", data, value_range)
    data, axes = on_axes("data", data, rows, cols, symmetric)
    check_warm_start(warm_start, data.shape)
    market = Description(axes, kind, value_range, symmetric)
    settings = seed(random_state), thread_count(n_threads)
    with reporter(progress, "complete") as report:
        (fit,) = complete_group([market], [data], method, [warm_start], *settings, report)
    _warn("data", fit)
    return fit


def complete_jointly(
    data: Mapping[str, Data],
    markets: Iterable[Market] | None = None,
    *,
    method: str = "auto",
    random_state: Seed = 0,
    n_threads: int | None = None,
    progress: Progress = None,
) -> dict[str, Completion]:
    """Completes several matrices, each with the help of those that share its rows or columns.

    Two matrices share lines if they hold the same `Axis` object, or have labels in common. How
    much they then have in common is learnt.

    Parameters
    ----------
    data : mapping
        The observations of each matrix by name, in any form that `complete` takes.
    markets : iterable of Market, optional
        The axes, kind, value range and symmetry of any of the matrices. A market that `data`
        lacks is predicted from those that it shares lines with.
    method, random_state, n_threads, progress
        As in `complete`. "sqrt_lasso" fits each matrix alone.

    Returns
    -------
    dict of Completion
        By name, in the order of `data` and then of `markets`.
    """
    _checks.choice("method", method, METHODS)
    members = _members(data, markets)
    names, settings = list(members), (seed(random_state), thread_count(n_threads))
    groups = [
        [names[at] for at in group]
        for group in connected_groups([market.axes for market, _ in members.values()])
    ]
    for group in groups:
        if not any(len(members[name][1]) for name in group):
            raise ValueError(
                f"{listed(group)} has no observations, and shares no line with a matrix that has"
            )
    fits: dict[str, Completion] = {}
    with reporter(progress, "complete") as report:
        for group in groups:
            described, seen = zip(*(members[name] for name in group), strict=True)
            begin, end = len(fits) / len(names), (len(fits) + len(group)) / len(names)
            part = Runner(*settings, report).within(begin, end)
            found = complete_group(described, seen, method, [None] * len(group), *part)
            fits |= zip(group, found, strict=True)
    for name in names:
        _warn(f"data[{name!r}]", fits[name])
    return {name: fits[name] for name in names}


def _members(
    data: Mapping[str, Data], markets: Iterable[Market] | None
) -> dict[str, tuple[Described, Observations]]:
    if not isinstance(data, Mapping):
        raise TypeError(f"data must map names to matrices, but is a {type(data).__name__}")
    markets = list(markets or ())
    for market in markets:
        if not isinstance(market, Market):
            raise TypeError(f"markets must hold Market objects, not {type(market).__name__}")
    by_name = dict(
        zip(distinct("the markets' names", tuple(x.name for x in markets)), markets, strict=True)
    )
    if not (data or by_name):
        raise ValueError("data holds no matrix")

    members: dict[str, tuple[Described, Observations]] = {}
    for name in dict.fromkeys([*data, *by_name]):
        where, known = f"data[{name!r}]", by_name.get(name)
        given = data[name] if name in data else Observations([], [], [], by_name[name].shape)
        seen = as_observations(given, where, allow_empty=True)
        check_values(where, seen, known.value_range if known else None)
        members[name] = _member(where, seen, known)
    return members


def _member(
    where: str, data: Observations, market: Market | None
) -> tuple[Described, Observations]:
    labels = data.row_labels, data.col_labels
    try:
        own = [Axis(names or size) for names, size in zip(labels, data.shape, strict=True)]
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
    if market is None:
        return Description((own[0], own[1])), data
    # A side of which the market knows only the size is shared by the data's labels.
    rows, cols = (
        axis if is_default(mine.labels) or not _is_bare(axis) else mine
        for axis, mine in zip(market.axes, own, strict=True)
    )
    placed = aligned(where, data, market, f"market {market.name!r}")
    placed = Observations(
        *placed.asked,
        market.shape,
        row_labels=market.row_labels or data.row_labels,
        col_labels=market.col_labels or data.col_labels,
        axis_names=data.axis_names,
        library=data.library,
    )
    return Description((rows, cols), market.kind, market.value_range, market.symmetric), placed


def _is_bare(axis: Axis) -> bool:
    return axis.labels is None and axis.features is None and axis.positions is None


def _warn(name: str, fit: Completion) -> None:
    if not fit.converged and fit.posterior:
        warnings.warn("complete stopped at its iteration limit", ConvergenceWarning, stacklevel=3)
    for remark in remarks(fit):
        warnings.warn(f"{name} {remark}", DataWarning, stacklevel=3)
