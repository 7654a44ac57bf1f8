"""Patterns that fall into blocks which no row or column links.

Nothing then tells how one block's components turn against another's, so the cells between blocks
are predicted from row and column effects alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._types import Floats, Indices, Mask
from ..data.observations import Observations
from .symmetry import cell_keys


class Blocks(NamedTuple):
    #: Each line's block, or −1 if it is in none.
    row_blocks: Indices
    col_blocks: Indices
    #: A cell between blocks has their sum for its mean, in standard units.
    row_effects: Floats
    col_effects: Floats
    variance: float

    @classmethod
    def of(cls, blocks: Sequence[Indices], data: Observations) -> Blocks | None:
        """From standard scores. A block without a cycle has no components, and counts as none."""
        cells = np.bincount(
            blocks[0][data.rows[np.unique(cell_keys(data, False), return_index=True)[1]]]
        )
        lines = sum(np.bincount(x[x >= 0], minlength=len(cells)) for x in blocks)
        has_cycle = np.append((cells >= lines) & (cells > 0), False)
        if np.count_nonzero(has_cycle) < 2:
            return None
        row_blocks, col_blocks = (np.where(has_cycle[x], x, -1) for x in blocks)
        scores = data.values
        col_effects, col_doubt = _effects(data.cols, scores, data.shape[1])
        row_effects, row_doubt = _effects(data.rows, scores - col_effects[data.cols], data.shape[0])
        rest = scores - row_effects[data.rows] - col_effects[data.cols]
        # An effect's doubt is missing from the residuals, and present in the prediction.
        variance = float(np.mean(rest**2)) + 2 * (row_doubt + col_doubt)
        return cls(row_blocks, col_blocks, row_effects, col_effects, variance)

    def apart(self, rows: Indices, cols: Indices) -> Mask:
        of_row, of_col = self.row_blocks[rows], self.col_blocks[cols]
        return (of_row != of_col) & (of_row >= 0) & (of_col >= 0)

    @property
    def share(self) -> float:
        """Of the cells whose row and column are both in a block."""
        size = max(self.row_blocks.max(), self.col_blocks.max()) + 1
        rows, cols = (np.bincount(x[x >= 0], minlength=size) for x in self[:2])
        return float(1 - rows @ cols / (rows.sum() * cols.sum()))


def _effects(lines: Indices, values: Floats, size: int) -> tuple[Floats, float]:
    """Line means, shrunk by a one-way analysis of variance, and their mean variance."""
    counts, centre = np.bincount(lines, minlength=size), values.mean()
    means = np.bincount(lines, values - centre, size) / np.maximum(counts, 1)
    seen = np.count_nonzero(counts)
    if seen == len(values) or not values.var():
        return np.full(size, centre), 0.0
    within = np.sum((values - centre - means[lines]) ** 2) / (len(values) - seen)
    between = max(values.var() - within, values.var() / len(values))
    trust = counts * between / np.maximum(counts * between + within, np.finfo(float).tiny)
    return centre + trust * means, float(between * (1 - trust[lines].mean()))
