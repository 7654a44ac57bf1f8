"""A multivariate normal, fitted to a table with gaps. cpp/normal/normal.hpp explains the fit."""

from typing import NamedTuple

from .._native import core
from .._runtime import thread_count
from .._types import Floats


class Normal(NamedTuple):
    mean: Floats
    precision: Floats

    @classmethod
    def fit(cls, table: Floats, least_noise: Floats, n_threads: int | None) -> Normal:
        return cls(*core.fit_normal(table, least_noise, thread_count(n_threads)))

    def expect(self, table: Floats, n_threads: int | None) -> Floats:
        """The table with the expected value of each NaN, given the rest of its row."""
        return core.expect_normal(table, *self, thread_count(n_threads))
