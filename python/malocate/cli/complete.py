"""`malocate complete`: fills in a table, and says how wrong the filled cells are likely to be."""

import argparse
import math
from dataclasses import asdict
from pathlib import Path

import numpy as np

from .. import _checks
from .._types import Floats, Indices, Mask
from ..confidence import ErrorBound, estimate_error
from ..data.observations import Observations
from ..files.matrices import Matrix, label_texts, rounded, write_wide
from ..files.writing import MATRIX_FORMATS, TABLE_FORMATS
from ..model.api import METHODS, complete
from ..model.symmetry import cell_keys
from .arguments import (
    Commands,
    add_command,
    add_output_options,
    add_reader_options,
    check_output,
    protect_answers,
    read,
)
from .bare_matrices import note_lost_labels
from .output import abridged, counted, note, print_json

# Fewer held-out cells than this say next to nothing, and so small a table needs them all.
_FEWEST_HELD_OUT = 10


def register(commands: Commands) -> None:
    summary = "fill in a table's empty cells, and estimate their error"
    parser = add_command(commands, "complete", run, summary)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="CSV, TSV, xlsx, Parquet, .npy or Matrix Market")
    add_output_options(parser, "the completed table, with a line per matrix row")
    add("--method", choices=METHODS, default="auto")
    add("--range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the limits of every value")
    add("--symmetric", action="store_true", help="(i, j) and (j, i) are one cell")
    add("--denoise", action="store_true", help="write estimates in the observed cells too")
    add(
        "--holdout",
        type=float,
        metavar="SHARE",
        help="of the observed cells, kept out of the fit to measure its error "
        "(default: at most 0.05; with 0, all are used and the error is unknown)",
    )
    add("--seed", type=int, default=0, help="default: 0")
    add_reader_options(parser)


def run(args: argparse.Namespace) -> None:
    check_output(args.output, (*TABLE_FORMATS, *MATRIX_FORMATS), inputs=[args.file])
    protect_answers(args.output)
    _checks.integer("--seed", args.seed)
    if args.holdout:
        _checks.probability("--holdout", args.holdout)
    table = read(args.file, args)
    args.symmetric |= table.symmetric
    markets = {n: _squared(d) if args.symmetric else d for n, d in table.markets.items()}
    if table.symmetric:
        markets = {name: data[data.rows >= data.cols] for name, data in markets.items()}
    for name, data in markets.items():
        table.check_range(name, _checks.value_range(args.range))
        _checks.dense_size(f"the completed table of {name}", data.shape)

    matrices, results = {}, []
    for name, data in markets.items():
        values, held_out, error = _complete(data, args)
        matrices[name] = Matrix(values, data.row_labels, data.col_labels)
        note(f"{name}: {_describe_data(data)}; {_describe_error(error, held_out)}")
        _warn_of_empty_lines(name, data, args.symmetric)
        facts = {"market": name, "shape": data.shape, "observed": len(data), "held_out": held_out}
        results.append(facts | {"error": error and asdict(error)})
    write_wide(
        args.output,
        matrices,
        market_name=table.market_name,
        row_names=() if args.symmetric else table.row_names,
        row_parts=None if args.symmetric else table.row_parts,
        plain_labels=args.plain_labels,
    )
    note_lost_labels(args.output, matrices)
    if args.json:
        print_json({"output": str(args.output), "markets": results})


def _complete(
    data: Observations, args: argparse.Namespace
) -> tuple[Floats, int, ErrorBound | None]:
    """The table, how many cells were held out, and the error of the very fit that filled it."""
    if not len(data):
        return np.full(data.shape, np.nan), 0, None
    cells, first, cell_of = np.unique(
        cell_keys(data, args.symmetric), return_index=True, return_inverse=True
    )
    chosen = _choose_held_out(len(cells), args.holdout, args.seed)
    held = chosen[cell_of]
    fit = complete(
        data[~held],
        args.method,
        args.range,
        symmetric=args.symmetric,
        random_state=args.seed,
        n_threads=args.threads,
        progress=args.progress,
    )
    error = None
    if args.symmetric and held.any():
        # A mirrored copy is no second measurement, and must not pass for one without noise.
        error = estimate_error(fit, data[first[chosen]], value_range=args.range)
    elif held.any():
        error = estimate_error(fit, data[held], data[~held], args.range)

    values = rounded(fit.to_dense())
    if args.range:
        values = values.clip(*args.range)
    if not args.denoise:
        if args.symmetric:
            _put_means(values, data.cols, data.rows, data.values)
        _put_means(values, data.rows, data.cols, data.values)
    return values, int(chosen.sum()), error


def _describe_data(data: Observations) -> str:
    repeats = len(data) - len(np.unique(cell_keys(data, symmetric=False)))
    averaged = f", {counted(repeats, 'repeat')} averaged" if repeats else ""
    return f"{data.shape[0]:,}×{data.shape[1]:,} from {len(data):,} values{averaged}"


def _describe_error(error: ErrorBound | None, held_out: int) -> str:
    if error is None:
        return "error not measured"
    return f"{error}, from {held_out:,} held-out cells"


def _warn_of_empty_lines(name: str, data: Observations, symmetric: bool) -> None:
    sides = [np.append(data.rows, data.cols)] if symmetric else [data.rows, data.cols]
    axes = ("row", data.row_labels), ("column", data.col_labels)
    for (line, labels), seen, size in zip(axes, sides, data.shape, strict=False):
        if len(empty := np.flatnonzero(np.bincount(seen, minlength=size) == 0)):
            texts = label_texts(labels, size)
            note(
                f"{name}: the error does not cover {counted(len(empty), line)} without any value: "
                + abridged([repr(texts[k]) for k in empty])
            )


def _choose_held_out(n_cells: int, share: float | None, seed: int) -> Mask:
    """Whole cells, so that the error is that of cells with no observation, like those filled in."""
    if share is None:
        count = int(min(0.05 * n_cells, 5 * math.sqrt(n_cells)))
        count *= count >= _FEWEST_HELD_OUT
    else:
        count = min(math.ceil(share * n_cells), n_cells - 1)
    chosen = np.zeros(n_cells, bool)
    chosen[np.random.default_rng(seed).choice(n_cells, count, replace=False)] = True
    return chosen


def _put_means(table: Floats, rows: Indices, cols: Indices, values: Floats) -> None:
    cells, cell_of = np.unique(rows * table.shape[1] + cols, return_inverse=True)
    table.put(cells, np.bincount(cell_of, values) / np.bincount(cell_of))


def _squared(data: Observations) -> Observations:
    """With rows and columns under one list of labels, as a symmetric matrix needs."""
    if data.row_labels is None or data.col_labels is None:
        return data
    labels = list(dict.fromkeys(data.row_labels + data.col_labels))
    position = {label: k for k, label in enumerate(labels)}
    if len(labels) == sum(data.shape):
        raise ValueError("--symmetric needs rows and columns to share their labels")
    cols = np.array([position[label] for label in data.col_labels])[data.cols]
    shape = len(labels), len(labels)
    return Observations(data.rows, cols, data.values, shape, row_labels=labels, col_labels=labels)
