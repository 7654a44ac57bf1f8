"""`malocate study add`: values that the study did not ask for."""

import argparse
from pathlib import Path

import numpy as np

from ..._types import Indices
from ...allocation.sample import supplied_record
from ...allocation.state import Ledger
from ...data.observations import Observations
from ...files import Table
from ...files.labels import as_text
from ..arguments import Commands, add_reader_options, read
from ..output import ConflictError, counted
from .common import acknowledge, add_step, axis_labels, open_study, suggestion


def register(commands: Commands) -> None:
    summary = "record values that were not asked for, such as historical data"
    parser = add_step(commands, "add", run, summary)
    parser.add_argument("file", type=Path, metavar="FILE", help="a long or a wide table")
    parser.add_argument("--to", metavar="MARKET", help="if the file has no market column")
    parser.add_argument(
        "--again", action="store_true", help="these are new values, though equal to earlier ones"
    )
    add_reader_options(parser)


def run(args: argparse.Namespace) -> None:
    study = open_study(args)
    ledgers = {as_text(name): ledger for name, ledger in study.snapshot().ledgers.items()}
    table = read(args.file, args)
    if args.to and table.market_name:
        raise ValueError(f"{args.file} names its own markets, so --to does not apply")

    data = {}
    for name in table.markets:
        target = as_text(args.to or name)
        if not args.to and not table.market_name and target not in ledgers:
            if len(ledgers) > 1:
                raise ValueError(f"{args.file} has no market column; pass --to or --market")
            (target,) = ledgers
        if target not in ledgers:
            raise ValueError(f"the study has no market {target!r}{suggestion(target, ledgers)}")
        ledger = ledgers[target]
        aligned = data[ledger.market.name] = _aligned(table, name, ledger)
        if not args.again and _was_added(aligned, ledger):
            raise ConflictError(
                f"{args.file}: market {target!r} already has exactly these values; "
                "pass --again if they are new measurements"
            )
    study.add_all(data)
    counts = {name: len(observations) for name, observations in data.items()}
    acknowledge(args, f"added {counted(sum(counts.values()), 'value')}", added=counts)


def _aligned(table: Table, name: str, ledger: Ledger) -> Observations:
    """The file's values at the market's positions: by label, or as they lie if it has none."""
    data, market = table.markets[name], ledger.market
    table.check_range(name, market.value_range)

    def positions(axis: int, line: str, given: Indices, labels: tuple[str, ...] | None) -> Indices:
        known = {label: position for position, label in enumerate(axis_labels(market)[axis])}
        if labels is None:
            if data.shape[axis] != len(known):
                raise ValueError(
                    f"the file has {data.shape[axis]:,} {line}s without labels, "
                    f"but market {market.name!r} has {len(known):,}"
                )
            return given
        found = np.array([known.get(label, -1) for label in labels])[given]
        if len(unknown := np.flatnonzero(found < 0)):
            label = labels[given[unknown[0]]]
            raise ValueError(
                f"{table.where(name, int(unknown[0]))}: market {market.name!r} has no {line} "
                f"{label!r}{suggestion(label, known)}"
            )
        return found

    rows = positions(0, "row", data.rows, data.row_labels)
    cols = positions(1, "column", data.cols, data.col_labels)
    if len(absent := np.flatnonzero(market.cells.number(rows, cols) < 0)):
        raise ValueError(f"{table.where(name, int(absent[0]))} holds a cell that is not measurable")
    return Observations(rows, cols, data.values, market.shape)


def _was_added(data: Observations, ledger: Ledger) -> bool:
    """Running the command twice, say after a crash, must not count the values twice."""
    new = supplied_record(0, ledger.market, data)
    return any(
        record.status == "supplied"
        and all(
            np.array_equal(getattr(record, k), getattr(new, k)) for k in ("values", "rows", "cols")
        )
        for record in ledger.records.values()
    )
