"""The quick fit of several markets joined into one matrix, along a side that they share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices
from ..data.observations import Observations
from ..data.sharing import is_shared
from .search import Found, Runner
from .table import Table
from .view import View

#: The fit grows for about this many rounds. Sampling costs the square of its rank, and markets
#: that need more share little.
_ROUNDS = 12


class Stack(NamedTuple):
    #: Each still holds its market's own quick fit.
    views: Sequence[View]
    found: Found
    #: For rows and for columns, where each market's lie.
    places: Sequence[Sequence[Indices]]

    @classmethod
    def of(
        cls,
        tables: Sequence[Table],
        views: Sequence[View],
        nodes: Sequence[Sequence[Indices]],
        runner: Runner,
    ) -> Stack:
        """If both sides are shared, along the one that leaves less error."""
        scores = {at: view.scores(tables[at].data) for at, view in enumerate(views)}
        rounds = _ROUNDS + max(view.found.factors[0].shape[1] for view in views) // 4
        stacks = []
        for side in (0, 1):
            if is_shared(nodes[side]):
                ends = np.cumsum([len(x) for x in nodes[1 - side]])
                apart = np.split(np.arange(ends[-1]), ends[:-1])
                places = (nodes[0], apart) if side == 0 else (apart, nodes[1])
                found = runner.search(stacked(scores, places), None, max_rounds=rounds)
                stacks.append(cls(views, found, places))
        return min(stacks, key=lambda stack: stack.found.error)

    @property
    def added_rank(self) -> float:
        """0 if it has the rank of the richest market, and 1 if it has that of all added up."""
        ranks = [view.found.factors[0].shape[1] for view in self.views]
        return (self.found.factors[0].shape[1] - max(ranks)) / (sum(ranks) - max(ranks) or 1)

    @property
    def is_one_matrix(self) -> bool:
        """Whether the markets look exactly like parts of one matrix of the quick fit's model."""
        found = self.found
        is_sound = found.textbook and found.converged and not len(found.blocks[0])
        return is_sound and self.added_rank <= 0

    def part(self, market: int) -> View:
        """One market's view, with its part of this fit. Its means keep their own, larger doubt."""

        def own(sides: list[Floats]) -> list[Floats]:
            return [x[at[market]] for x, at in zip(sides, self.places, strict=True)]

        view, found = self.views[market], self.found
        found = found._replace(
            factors=own(found.factors),
            doubts=own(found.doubts),
            noise_scales=own(found.noise_scales),
            mean_doubts=view.found.mean_doubts,
            freedom=found.freedom * view.found.cells / found.cells,
            cells=view.found.cells,
            repeat_variance=view.found.repeat_variance,
        )
        return view._replace(found=found)


def stacked(parts: Mapping[int, Observations], places: Sequence[Sequence[Indices]]) -> Observations:
    """One matrix, in which each market's rows and columns lie at its `places`."""
    rows = np.concatenate([places[0][at][part.rows] for at, part in parts.items()])
    cols = np.concatenate([places[1][at][part.cols] for at, part in parts.items()])
    n_rows, n_cols = (max(int(lines.max()) for lines in side) + 1 for side in places)
    values = np.concatenate([part.values for part in parts.values()])
    return Observations(rows, cols, values, (n_rows, n_cols))
