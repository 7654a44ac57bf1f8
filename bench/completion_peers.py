"""The peers of `complete`, and their tuning on a validation split.

Each takes standardised training data, the cells to predict, a thread count and its settings, and
returns the predictions.
"""

import contextlib
import functools
import io
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import malocate as ma
import numpy as np
from measure import SelfTimed
from peers import run_r
from scipy import sparse
from threadpoolctl import ThreadpoolController

_thread_pools = functools.cache(ThreadpoolController)


def myfm(train: ma.Observations, test: ma.Observations, threads: int, rank: int) -> np.ndarray:
    from myfm import MyFMRegressor

    def one_hot(data: ma.Observations) -> sparse.csr_matrix:
        features = np.column_stack([data.rows, data.shape[0] + data.cols]).ravel()
        starts = 2 * np.arange(len(data) + 1)
        shape = len(data), sum(data.shape)
        return sparse.csr_matrix((np.ones(len(features)), features, starts), shape)

    model = MyFMRegressor(rank=rank, random_seed=0)
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
        model.fit(one_hot(train), train.values, group_shapes=list(train.shape), n_iter=100)
    return model.predict(one_hot(test))


def cmfrec(
    train: ma.Observations,
    test: ma.Observations,
    threads: int,
    rank: int,
    ridge: float,
    implicit: bool,
) -> np.ndarray:
    from cmfrec import CMF

    model = CMF(
        k=rank,
        lambda_=ridge,
        add_implicit_features=implicit,
        nthreads=threads,
        verbose=False,
        precompute_for_predictions=False,
    )
    # A fit lists the loaded libraries 60 times, at a cost that our many imports would inflate.
    with mock.patch("threadpoolctl.ThreadpoolController", _thread_pools):
        model.fit(sparse.coo_matrix((train.values, (train.rows, train.cols)), train.shape))
    return model.predict(test.rows, test.cols)


def libmf(
    train: ma.Observations,
    test: ma.Observations,
    threads: int,
    rank: int,
    ridge: float,
    epochs: int,
) -> SelfTimed:
    code = """
        model <- Reco()
        model$train(data_memory(as.integer(rows), as.integer(cols), values), opts = list(
          dim = rank, costp_l2 = ridge, costq_l2 = ridge, costp_l1 = 0, costq_l1 = 0,
          niter = epochs, nthread = threads, verbose = FALSE))
        guess <- model$predict(data_memory(as.integer(at_rows), as.integer(at_cols)), out_memory())
    """
    settings = {"rank": rank, "ridge": ridge, "epochs": epochs, "threads": threads}
    return run_r(
        "recosystem", code, ["guess"], setup="set.seed(0)", **_cells(train, test), **settings
    )


def soft_impute(
    train: ma.Observations, test: ma.Observations, threads: int, rank: int, shrinkage: float
) -> SelfTimed:
    """`shrinkage` is λ in units of the largest singular value of noise like the data."""
    code = """
        for (pass in 1:3) {  # damped row and column offsets, since biScale fails on empty ones
          by_row <- offsets(values - by_col[cols + 1], rows, shape[1])
          by_col <- offsets(values - by_row[rows + 1], cols, shape[2])
        }
        rest <- values - by_row[rows + 1] - by_col[cols + 1]
        x <- as(sparseMatrix(rows + 1, cols + 1, x = rest, dims = shape, use.last.ij = TRUE,
                             repr = "T"), "CsparseMatrix")
        edge <- sd(rest) * sum(sqrt(length(rest) / shape))
        fit <- softImpute(new("Incomplete", x), min(rank, shape - 1), shrinkage * edge)
        guess <- impute(fit, at_rows + 1, at_cols + 1) + by_row[at_rows + 1] + by_col[at_cols + 1]
    """
    setup = """
        set.seed(0)
        by_col <- numeric(shape[2])
        offsets <- function(x, group, size) {
          rowsum(c(x, numeric(size)), c(group + 1, 1:size))[, 1] / (tabulate(group + 1, size) + 3)
        }
    """
    settings = {"rank": rank, "shrinkage": shrinkage, "shape": train.shape}
    return run_r("softImpute", code, ["guess"], setup=setup, **_cells(train, test), **settings)


def _cells(train: ma.Observations, test: ma.Observations) -> dict[str, np.ndarray]:
    known = {"rows": train.rows, "cols": train.cols, "values": train.values}
    return known | {"at_rows": test.rows, "at_cols": test.cols}


@dataclass
class Peer:
    name: str
    predict: Callable[..., Any]
    #: For each setting, its values in order. The search starts from the middle ones.
    grid: dict[str, tuple[Any, ...]]
    requires: tuple[str, ...] = ()
    threads: tuple[int, ...] = ()


PEERS = (
    Peer("myFM", myfm, {"rank": (2, 4, 8, 16, 32, 64)}, ("myfm",), (1,)),
    Peer(
        "cmfrec",
        cmfrec,
        {
            "ridge": (0.1, 0.2, 0.5, 1, 2, 3, 5, 7, 10, 15, 20, 30, 50),
            "rank": (2, 4, 8, 16, 32, 64),
            "implicit": (False, True),
        },
        ("cmfrec",),
    ),
    Peer(
        "LIBMF",
        libmf,
        {
            "ridge": (0.003, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3),
            "rank": (4, 8, 16, 32, 64),
            "epochs": (10, 20, 40, 80),
        },
    ),
    Peer(
        "softImpute",
        soft_impute,
        {"shrinkage": (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.4), "rank": (4, 8, 16, 32, 64)},
        threads=(1,),
    ),
)


def tune(grid: dict[str, tuple[Any, ...]], error: Callable[..., float]) -> dict[str, Any]:
    """Walks the grid downhill, one setting at a time, until no neighbour has less `error`."""

    def setting(position: tuple[int, ...]) -> dict[str, Any]:
        return {name: values[at] for (name, values), at in zip(grid.items(), position, strict=True)}

    def neighbours(position: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        for (axis, values), step in itertools.product(enumerate(grid.values()), (-1, 1)):
            if 0 <= position[axis] + step < len(values):
                yield (*position[:axis], position[axis] + step, *position[axis + 1 :])

    score = functools.cache(lambda position: np.nan_to_num(error(**setting(position)), nan=np.inf))
    best = tuple(len(values) // 2 for values in grid.values())
    while better := next((near for near in neighbours(best) if score(near) < score(best)), None):
        best = better
    return setting(best)
