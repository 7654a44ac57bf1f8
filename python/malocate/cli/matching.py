"""Finding a file's labels among those of a market."""

import difflib
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from .. import Market, Observations
from .._types import Indices
from ..data.labels import places
from ..files import Table
from ..files.keys import JOINER
from ..files.labels import as_text
from ..files.matrices import label_texts

LINES = ("row", "column")


def line_labels(market: Market, side: int) -> list[str]:
    return label_texts(market.axes[side].labels, market.shape[side])


def axis_labels(market: Market) -> tuple[list[str], list[str]]:
    return line_labels(market, 0), line_labels(market, 1)


def suggestion(unknown: str, known: Collection[str]) -> str:
    """The end of a message about a name that does not exist."""
    spellings = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(unknown.casefold(), spellings, n=1)
    return f"; did you mean {spellings[close[0]]!r}?" if close else ""


class MarketsByName(dict[str, Market]):
    """A study's markets, under their names as files spell them."""

    def __init__(self, markets: Mapping[str, Market]) -> None:
        super().__init__((as_text(name), market) for name, market in markets.items())

    def __missing__(self, name: str) -> Market:
        if (spelt := as_text(name)) not in self:
            raise ValueError(f"the study has no market {name!r}{suggestion(name, self)}")
        return self[spelt]


def destinations(table: Table, markets: MarketsByName, to: str | None) -> dict[str, Market]:
    """The market that each part of a table is meant for."""
    if table.market_name is None:
        (part,) = table.markets
        if not to and part not in markets:
            if len(markets) > 1:
                raise ValueError(f"{table.path} has no market column; pass --to or --market")
            (to,) = markets
        return {part: markets[to or part]}
    if to:
        raise ValueError(f"{table.path} names its own markets, so --to does not apply")

    def wanted(part: str) -> str:
        """A sheet from `ask` names its own market, and may have gained columns for other traits."""
        trait = part.rpartition(JOINER)[2]
        return trait if table.market_name == "trait" and part not in markets else part

    found = {part: markets[wanted(part)] for part in table.markets}
    if len(set(found.values())) < len(found):
        raise ValueError(f"{table.path} has a trait under several markets; pass --drop market")
    return found


def placed(table: Table, part: str, market: Market) -> Observations:
    """One part of a table at the market's positions: by label, or as it lies if it has none."""
    data = table.markets[part]

    def positions(side: int, given: Indices, labels: Sequence[str] | None) -> Indices:
        if labels is None:
            if data.shape[side] != market.shape[side]:
                raise ValueError(
                    f"{table.path} has {data.shape[side]:,} {LINES[side]}s without labels, "
                    f"but market {market.name!r} has {market.shape[side]:,}"
                )
            return given
        known = line_labels(market, side)
        found = places(labels, known)[given]
        if len(unknown := np.flatnonzero(found < 0)):
            label = labels[given[unknown[0]]]
            hint = suggestion(label, known)
            if not side and len(table.row_names) > 1:
                hint = f"; that label joins {', '.join(table.row_names)}, of which --row may choose"
            elif side and not hint:
                hint = "; if it is a column of the file that holds no answers, pass it to --drop"
            raise ValueError(
                f"{table.where(part, int(unknown[0]))}: market {market.name!r} has no "
                f"{LINES[side]} {label!r}{hint}"
            )
        return found

    rows, cols = positions(0, data.rows, data.row_labels), positions(1, data.cols, data.col_labels)
    return Observations(rows, cols, data.values, market.shape)


def measurements(table: Table, part: str, market: Market) -> Observations:
    """`placed`, for values that must suit the market."""
    table.check_range(part, market.value_range)
    data = placed(table, part, market)
    if (
        market.measurable is not None
        and not (exists := market.measurable[data.rows, data.cols]).all()
    ):
        place = table.where(part, int(np.argmin(exists)))
        raise ValueError(f"{place} holds a cell that is not measurable")
    return data
