"""`malocate complete`: fills in a table, and says how wrong the filled cells are likely to be."""

import argparse
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from .. import Completion, ErrorBound, Market, Observations, _checks, estimate_error
from .._types import Floats, Indices
from ..data.labels import places
from ..files import Table
from ..files.columns import Column, taken
from ..files.matrices import Matrix, label_texts, rounded, write_wide
from ..files.writing import MATRIX_FORMATS, TABLE_FORMATS
from ..model.api import METHODS
from .arguments import (
    Commands,
    add_command,
    add_output_options,
    add_reader_options,
    check_output,
    protect_answers,
    read_tables,
)
from .bare_matrices import note_lost_labels
from .findings import CONFIDENCE, add_finding_options, deliver, kept_features, means_of
from .fitting import Split, fit_markets, hold_out
from .markets import build_markets, entry_of
from .matching import LINES, line_labels
from .output import abridged, counted, note, print_json
from .terms import add_model_options, named_files, terms_of


def register(commands: Commands) -> None:
    summary = "fill in a table's empty cells, and estimate their error"
    parser = add_command(commands, "complete", run, summary)
    add = parser.add_argument
    formats = "CSV, TSV, xlsx, Parquet, .npy or Matrix Market; a market each, or see --market"
    add("files", nargs="+", type=Path, metavar="FILE", help=formats)
    add_output_options(parser, "the completed table, with a line per matrix row")
    add("--method", choices=METHODS, default="auto")
    add("--range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the limits of every value")
    add("--symmetric", action="store_true", help="(i, j) and (j, i) are one cell")
    add(
        "--holdout",
        type=float,
        metavar="SHARE",
        help="of the observed cells, kept out of the fit to measure its error "
        "(default: at most 0.05; with 0, all are used and the error is unknown)",
    )
    add("--seed", type=int, default=0, help="default: 0")
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--denoise", action="store_true", help="estimates in the observed cells too")
    add_finding_options(forms)
    add("--confidence", type=float, default=CONFIDENCE, metavar="LEVEL", help="of means' intervals")
    add_model_options(parser)
    add_reader_options(parser)


def run(args: argparse.Namespace) -> None:
    _check_options(args)
    tables = {name: _as_fitted(table, args) for name, table in read_tables(args).items()}
    terms, sources = terms_of(args)
    terms["value_range"] = _checks.value_range(args.range)
    entries = [terms | entry_of(name, x) | {"symmetric": x.symmetric} for name, x in tables.items()]
    markets, data = build_markets(entries, sources)
    if args.side is None:
        for market in markets:
            _checks.dense_size(f"the completed table of {market.name}", market.shape)

    # Means and imputed tables carry their own doubt, and so need no cells to be judged on.
    share = args.holdout or 0.0 if args.side is not None or args.impute else args.holdout
    splits = {x.name: hold_out(data[x.name], x.symmetric, share, args.seed) for x in markets}
    fits = fit_markets(
        markets,
        {name: split.training for name, split in splits.items()},
        share=args.share,
        method=args.method,
        random_state=args.seed,
        n_threads=args.threads,
        progress=args.progress,
    )
    facts = [_judged(x, data[x.name], splits[x.name], fits.get(x.name)) for x in markets]
    if args.side is None:
        matrices = {
            x.name: _matrix(x, table, data[x.name], fits.get(x.name), args)
            for x, table in zip(markets, tables.values(), strict=True)
        }
        _write(matrices, list(tables.values()), args)
    else:
        fitted = [(fits[x.name], x, data[x.name]) for x in markets if x.name in fits]
        deliver([means_of(*parts, args.side, args.confidence) for parts in fitted], args)
    if args.json:
        print_json({"output": str(args.output), "markets": facts})


def _check_options(args: argparse.Namespace) -> None:
    formats = TABLE_FORMATS if args.side is not None else (*TABLE_FORMATS, *MATRIX_FORMATS)
    check_output(args.output, formats, inputs=[*args.files, *named_files(args)])
    protect_answers(args.output)
    _checks.integer("--seed", args.seed)
    _checks.probability("--confidence", args.confidence)
    if args.holdout:
        _checks.probability("--holdout", args.holdout)
    if args.impute is not None:
        _checks.integer("--impute", args.impute, 1)


def _as_fitted(table: Table, args: argparse.Namespace) -> Table:
    """With each symmetric cell listed once, and rows and columns under one list of labels."""
    if not (args.symmetric or table.symmetric):
        return table
    for name in table.markets:
        table.check_range(name, _checks.value_range(args.range))
    markets = {name: _squared(data) for name, data in table.markets.items()}
    if table.symmetric:
        markets = {name: data[data.rows >= data.cols] for name, data in markets.items()}
    return replace(table, markets=markets, symmetric=True, row_names=(), row_parts={})


def _squared(data: Observations) -> Observations:
    if data.row_labels is None or data.col_labels is None:
        if data.shape[0] != data.shape[1]:
            raise ValueError(f"--symmetric needs a square table, not one of shape {data.shape}")
        labels, cols = list(data.row_labels or data.col_labels or ()) or None, data.cols
    else:
        labels = list(dict.fromkeys(data.row_labels + data.col_labels))
        if len(labels) == sum(data.shape):
            raise ValueError("--symmetric needs rows and columns to share their labels")
        cols = places(data.col_labels, labels)[data.cols]
    shape = (len(labels), len(labels)) if labels else data.shape
    return Observations(data.rows, cols, data.values, shape, row_labels=labels, col_labels=labels)


def _judged(
    market: Market, data: Observations, split: Split, fit: Completion | None
) -> dict[str, object]:
    """Tells the error of the very fit that fills the table, and returns that as facts."""
    error: ErrorBound | None = None
    if fit and split.cells:
        training = None if market.symmetric else split.training
        error = estimate_error(fit, split.held_out, training, market.value_range)
    repeats = len(data) - len(np.unique(np.ravel_multi_index((data.rows, data.cols), data.shape)))
    averaged = f", {counted(repeats, 'repeat')} averaged" if repeats else ""
    kind = "" if fit is None or fit.kind == "real" else f" {fit.kind}"
    verdict = f"{error}, from {split.cells:,} held-out cells" if error else "error not measured"
    note(
        f"{market.name}: {data.shape[0]:,}×{data.shape[1]:,} from {len(data):,}{kind} values"
        f"{averaged}; {verdict}"
    )
    if fit and fit.wild:
        note(
            f"{market.name}: wild values stay in the table and count towards its error; if "
            f"{fit.wild.values[0]:.15g} marks a gap, --missing={fit.wild.values[0]:.15g} fills it"
        )
    if error:
        _warn_of_empty_lines(market, data)
    return {
        "market": market.name,
        "shape": data.shape,
        "observed": len(data),
        "held_out": split.cells,
        "kind": fit and fit.kind,
        "error": error and asdict(error),
    }


def _warn_of_empty_lines(market: Market, data: Observations) -> None:
    sides = [np.append(data.rows, data.cols)] if market.symmetric else [data.rows, data.cols]
    for side, seen in enumerate(sides):
        if len(empty := np.flatnonzero(np.bincount(seen, minlength=market.shape[side]) == 0)):
            line, texts = LINES[side], line_labels(market, side)
            note(
                f"{market.name}: the error does not cover {counted(len(empty), line)} without any "
                "value: " + abridged([repr(texts[k]) for k in empty])
            )


def _matrix(
    market: Market,
    table: Table,
    data: Observations,
    fit: Completion | None,
    args: argparse.Namespace,
) -> Matrix:
    if fit is None:
        values = np.full((args.impute, *market.shape) if args.impute else market.shape, np.nan)
    elif args.impute:
        values = np.stack(fit.impute(data, args.impute, args.seed, n_threads=args.threads))
    else:
        values = fit.to_dense()
    values = rounded(values).clip(*market.value_range or (-np.inf, np.inf))
    for layer in [] if args.denoise else values.reshape(-1, *market.shape):
        if market.symmetric:
            _put_means(layer, data.cols, data.rows, data.values)
        _put_means(layer, data.rows, data.cols, data.values)
    beside = _beside(market, table, everything=bool(args.impute))
    if args.impute and args.row_features:
        beside = kept_features(market) | beside
    return Matrix(values, market.row_labels, market.col_labels, beside)


def _beside(market: Market, table: Table, *, everything: bool) -> dict[str, Column]:
    """The table's own descriptions of its rows, which an imputed table needs to be analysed."""
    ((part, data),) = table.markets.items()
    if not (own := table.beside(part, everything)):
        return {}
    height = len(next(iter(own.values())))
    lines = places(line_labels(market, 0), label_texts(data.row_labels, data.shape[0])[:height])
    return {name: taken(column, lines) for name, column in own.items()}


def _write(matrices: dict[str, Matrix], tables: list[Table], args: argparse.Namespace) -> None:
    """Under the files' own headings, as far as they agree."""
    files = {table.path: table for table in tables}.values()
    first, *others = files
    agree = all(table.row_names == first.row_names for table in others)
    parts = {label: cells for table in files for label, cells in table.row_parts.items()}
    write_wide(
        args.output,
        matrices,
        market_name="market" if others else first.market_name,
        row_names=first.row_names if agree else (),
        row_parts=parts if agree else None,
        plain_labels=args.plain_labels,
    )
    note_lost_labels(args.output, matrices)


def _put_means(table: Floats, rows: Indices, cols: Indices, values: Floats) -> None:
    cells, cell_of = np.unique(np.ravel_multi_index((rows, cols), table.shape), return_inverse=True)
    table.put(cells, np.bincount(cell_of, values) / np.bincount(cell_of))
