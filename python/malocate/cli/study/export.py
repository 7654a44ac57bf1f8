"""`malocate study export`."""

import argparse
from collections.abc import Sequence

import numpy as np

from ... import MarketResult, Study, _checks
from ..._types import Floats
from ...files.matrices import Cells, Matrix, rounded, write_long, write_wide
from ...files.writing import MATRIX_FORMATS, TABLE_FORMATS
from ..arguments import Commands, add_output_options, check_output, protect_answers
from ..bare_matrices import note_lost_labels
from ..findings import (
    CONFIDENCE,
    Finding,
    add_finding_options,
    deliver,
    kept_features,
    means_of,
    ranking_of,
)
from ..matching import MarketsByName, axis_labels
from ..output import note
from .common import acknowledge, add_step, open_study

_CELL_CONFIDENCE = 0.9


def register(commands: Commands) -> None:
    summary = "write completed tables, means, a ranking, imputed tables or the answers"
    parser = add_step(commands, "export", run, summary, computes=True)
    content = "a line per cell, with its interval; without OUT, means and rankings are printed"
    add_output_options(parser, content, required=False)
    add = parser.add_argument
    add("--market", action="append", metavar="NAME", help="only this; repeatable")
    add(
        "--confidence",
        type=float,
        metavar="LEVEL",
        help="of low and high (default: 0.9 for a cell's next answer, 0.95 for a mean)",
    )
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--wide", action="store_true", help="estimates only, a line per matrix row")
    forms.add_argument("--answers", action="store_true", help="every value told or added instead")
    forms.add_argument("--ranking", action="store_true", help="the rows by their means instead")
    add_finding_options(forms)
    add("--top", type=int, metavar="N", help="for a ranking's chances (default: the study's, or 1)")
    add("--seed", type=int, default=0, help="of the imputed tables (default: 0)")


def run(args: argparse.Namespace) -> None:
    is_finding = args.ranking or args.side is not None
    _check_options(args, is_finding)
    study = open_study(args)
    markets = MarketsByName(study.markets)
    names = list(dict.fromkeys(markets[name].name for name in args.market or markets))
    if args.answers:
        _write_answers(study, names, args)
    elif is_finding:
        result = study.result(progress=args.progress)
        deliver([_finding(result[name], args) for name in names], args)
    else:
        size = sum(markets[name].cells.entries for name in names)
        _checks.dense_size("the export", (size, args.impute or 1))
        result = study.result(progress=args.progress)
        _write_tables([result[name] for name in names], args)
    if args.output:
        acknowledge(args, f"wrote {args.output}", output=str(args.output), markets=names)


def _check_options(args: argparse.Namespace, is_finding: bool) -> None:
    if args.output:
        is_table = args.answers or is_finding
        formats = TABLE_FORMATS if is_table else (*TABLE_FORMATS, *MATRIX_FORMATS)
        check_output(args.output, formats, inputs=[args.study])
        protect_answers(args.output)
    elif not is_finding:
        raise ValueError("name the file to write with -o; only means and rankings are printed")
    if args.confidence is None:
        args.confidence = CONFIDENCE if is_finding else _CELL_CONFIDENCE
    _checks.probability("--confidence", args.confidence)
    if args.top is not None and not args.ranking:
        raise ValueError("--top applies to --ranking")
    if args.impute is not None:
        _checks.integer("--impute", args.impute, 1)


def _write_answers(study: Study, names: Sequence[str], args: argparse.Namespace) -> None:
    markets, observations, parts = study.markets, study.observations, []
    for name in names:
        data, labels = observations[name], axis_labels(markets[name])
        parts.append((name, Cells(data.rows, data.cols, *labels, {"value": data.values})))
    write_long(args.output, parts, plain_labels=args.plain_labels)


def _finding(outcome: MarketResult, args: argparse.Namespace) -> Finding:
    if args.ranking:
        return ranking_of(outcome, args.top, args.confidence)
    return means_of(outcome, outcome.market, outcome.observations, args.side, args.confidence)


def _write_tables(outcomes: Sequence[MarketResult], args: argparse.Namespace) -> None:
    if args.wide or args.impute or args.output.suffix.lower() in MATRIX_FORMATS:
        seeds = np.random.SeedSequence(_checks.integer("--seed", args.seed)).spawn(len(outcomes))
        matrices = {
            x.market.name: _imputed(x, np.random.default_rng(seed), args)
            if args.impute
            else _matrix(x)
            for x, seed in zip(outcomes, seeds, strict=True)
        }
        heading = "market" if len(outcomes) > 1 else None
        write_wide(args.output, matrices, market_name=heading, plain_labels=args.plain_labels)
        note_lost_labels(args.output, matrices)
    else:
        parts = [(x.market.name, _estimates(x, args.confidence)) for x in outcomes]
        write_long(args.output, parts, plain_labels=args.plain_labels)


def _imputed(outcome: MarketResult, rng: np.random.Generator, args: argparse.Namespace) -> Matrix:
    market, data = outcome.market, outcome.observations
    if _is_blank(outcome):
        raise ValueError(f"market {market.name!r} has no answers yet, so it cannot be imputed")
    drawn = outcome.completion.impute(data, args.impute, rng, n_threads=args.threads)
    tables = np.stack([_measurable(_shortened(x, outcome, keep=True), outcome) for x in drawn])
    return Matrix(tables, market.row_labels, market.col_labels, kept_features(market))


def _is_blank(outcome: MarketResult) -> bool:
    """Whether there is nothing to go by: no answer, nor any in a market that lends to this one."""
    return not len(outcome.observations) and outcome.completion.posterior is None


def _table(outcome: MarketResult) -> Floats:
    """The estimates, with NaN where there is no cell, or nothing to go by."""
    if _is_blank(outcome):
        note(f"market {outcome.market.name!r} has no answers yet, so its cells are left empty")
        return np.full(outcome.market.shape, np.nan)
    return _measurable(_shortened(outcome.completion.to_dense(), outcome), outcome)


def _measurable(table: Floats, outcome: MarketResult) -> Floats:
    mask = outcome.market.measurable
    return table if mask is None else np.where(mask, table, np.nan)


def _shortened(table: Floats, outcome: MarketResult, *, keep: bool = False) -> Floats:
    """Rounded, but inside the value range, and with the cells that are known exactly intact."""
    market, data = outcome.market, outcome.observations
    short = rounded(table).clip(*market.value_range or (-np.inf, np.inf))
    if keep or not market.repeatable:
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
