"""`malocate study export`."""

import argparse

import numpy as np

from ... import _checks
from ..._types import Floats
from ...allocation import MarketResult
from ...allocation.result import observations_of
from ...allocation.state import Ledger
from ...files.matrices import Cells, Matrix, rounded, write_long, write_wide
from ...files.writing import MATRIX_FORMATS, TABLE_FORMATS
from ..arguments import Commands, add_output_options, check_output, protect_answers
from ..bare_matrices import note_lost_labels
from ..output import note
from .common import acknowledge, add_step, axis_labels, open_study, suggestion


def register(commands: Commands) -> None:
    summary = "write the completed tables with intervals, or the answers"
    parser = add_step(commands, "export", run, summary, computes=True)
    add_output_options(parser, "a line per cell: its estimate, low, high and number of answers")
    parser.add_argument("--market", action="append", metavar="NAME", help="only this; repeatable")
    parser.add_argument(
        "--confidence",
        type=float,
        default=0.9,
        metavar="LEVEL",
        help="that a new answer lies between low and high (default: 0.9)",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--wide", action="store_true", help="estimates only, a line per matrix row")
    form.add_argument("--answers", action="store_true", help="every value told or added instead")


def run(args: argparse.Namespace) -> None:
    formats = TABLE_FORMATS if args.answers else (*TABLE_FORMATS, *MATRIX_FORMATS)
    check_output(args.output, formats, inputs=[args.study])
    protect_answers(args.output)
    _checks.probability("--confidence", args.confidence)
    study = open_study(args)
    ledgers = study.snapshot().ledgers
    names = list(dict.fromkeys(args.market or ledgers))
    if unknown := [name for name in names if name not in ledgers]:
        raise ValueError(f"the study has no market {unknown[0]!r}{suggestion(unknown[0], ledgers)}")

    if args.answers:
        parts = [(name, _answers(ledgers[name])) for name in names]
        write_long(args.output, parts, plain_labels=args.plain_labels)
    else:
        _checks.dense_size("the export", (sum(ledgers[n].market.cells.entries for n in names), 1))
        result = study.result(progress=args.progress)
        if args.wide or args.output.suffix.lower() in MATRIX_FORMATS:
            matrices = {name: _matrix(result[name]) for name in names}
            heading = "market" if len(names) > 1 else None
            write_wide(args.output, matrices, market_name=heading, plain_labels=args.plain_labels)
            note_lost_labels(args.output, matrices)
        else:
            parts = [(name, _estimates(result[name], args.confidence)) for name in names]
            write_long(args.output, parts, plain_labels=args.plain_labels)
    acknowledge(args, f"wrote {args.output}", output=str(args.output), markets=names)


def _answers(ledger: Ledger) -> Cells:
    data = observations_of(ledger)
    return Cells(data.rows, data.cols, *axis_labels(ledger.market), {"value": data.values})


def _table(outcome: MarketResult) -> Floats:
    """The estimates, with NaN where there is no cell, or nothing to go by."""
    market, fit = outcome.market, outcome.completion
    table = _shortened(fit.to_dense(), outcome)
    if not len(outcome.observations):
        note(f"market {market.name!r} has no answers yet, so its cells are left empty")
        table[:] = np.nan
    if market.measurable is not None:
        table[~market.measurable] = np.nan
    return table


def _shortened(table: Floats, outcome: MarketResult) -> Floats:
    """Rounded, but inside the value range, and with the cells that are known exactly intact."""
    market, data = outcome.market, outcome.observations
    short = rounded(table).clip(*market.value_range or (-np.inf, np.inf))
    if not market.repeatable:
        for at in [(data.rows, data.cols), (data.cols, data.rows)][: 1 + market.symmetric]:
            short[at] = table[at]
    return short


def _matrix(outcome: MarketResult) -> Matrix:
    return Matrix(_table(outcome), outcome.market.row_labels, outcome.market.col_labels)


def _estimates(outcome: MarketResult, confidence: float) -> Cells:
    market, fit, data = outcome.market, outcome.completion, outcome.observations
    low = high = np.full(market.shape, np.nan)
    if fit.posterior is not None:
        everywhere = np.indices(market.shape, sparse=True)
        low, high = (_shortened(end, outcome) for end in fit.interval(*everywhere, confidence))
    elif len(data):
        note(f"the method that fitted market {market.name!r} gives no intervals")
    counts = np.zeros(market.shape, np.int64)
    np.add.at(counts, (data.rows, data.cols), 1)
    if market.symmetric:
        counts = np.maximum(counts, counts.T)

    at = np.nonzero(np.ones(market.shape, bool) if market.measurable is None else market.measurable)
    tables = {"estimate": _table(outcome), "low": low, "high": high, "answers": counts}
    numbers = {name: table[at] for name, table in tables.items()}
    return Cells(at[0], at[1], *axis_labels(market), numbers)
