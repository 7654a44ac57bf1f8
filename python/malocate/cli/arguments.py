"""Options that several commands share."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ..files import ReadOptions, Table, read_table
from ..files.answer_sheets import is_answer_sheet
from ..files.formats import stem_of
from ..files.writing import check_format
from .output import ConflictError, Exit, note

type Commands = "argparse._SubParsersAction[argparse.ArgumentParser]"
type Runner = Callable[[argparse.Namespace], Exit | None]


def add_command(
    commands: Commands, name: str, run: Runner, summary: str, *, computes: bool = True
) -> argparse.ArgumentParser:
    """A command with `args.json` and, if it `computes`, `args.threads` and `args.progress`."""
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = commands.add_parser(name, help=summary, description=description)
    parser.set_defaults(run=run)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    if computes:
        parser.add_argument("--threads", type=int, metavar="N", help="default: every core")
        parser.add_argument(
            "--progress",
            action=argparse.BooleanOptionalAction,
            default=sys.stderr.isatty(),
            help="show progress bars (default: on a terminal)",
        )
    return parser


def add_text_options(parser: argparse.ArgumentParser) -> None:
    """Options for getting at a file's cells."""
    add = parser.add_argument_group("file format (worked out from the file unless given)")
    add.add_argument("--sheet", metavar="NAME", help="the worksheet of an xlsx file")
    add.add_argument("--delimiter", type=_delimiter, metavar="CHAR", help="a character, or 'tab'")
    add.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add.add_argument(
        "--missing", action="append", metavar="CODE", help="marks a gap, as -999 may; repeatable"
    )
    add.add_argument("--encoding", metavar="NAME", help="of a text file (default: UTF-8)")


def add_reader_options(parser: argparse.ArgumentParser) -> None:
    """Everything in `ReadOptions`."""
    add = parser.add_argument_group(
        "table layout (worked out from the file unless given)",
        "A column is a name or a position from 1. COLUMNS is a comma-separated list, "
        "which may hold ranges such as first:last.",
    ).add_argument

    def add_list(option: str, meaning: str) -> None:
        add(option, action="extend", type=column_list, metavar="COLUMNS", help=meaning)

    add("--layout", choices=["long", "wide"], help="a line per cell, or a line per matrix row")
    add_list("--row", "what identifies a matrix row")
    add_list("--col", "long tables: what identifies a matrix column")
    add("--value", metavar="COLUMN", help="long tables: the measurements")
    add_list("--traits", "long tables: several columns of measurements, each a market")
    add("--market", metavar="COLUMN", help="split the table into markets by this column")
    add_list("--columns", "wide tables: the only columns with measurements")
    add_list("--drop", "columns to leave out")
    add("--header", action=argparse.BooleanOptionalAction, help="the first row names the columns")
    add("--empty-rows", choices=["keep", "skip"], help="in a table without row labels")
    add_text_options(parser)


def add_output_options(
    parser: argparse.ArgumentParser, content: str, *, required: bool = True
) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=required, metavar="OUT", help=content)
    add(
        "--plain-labels",
        action="store_true",
        help="for programs: in CSV, put no apostrophe before labels such as 007 or =x",
    )


def check_output(path: Path, formats: Sequence[str], *, inputs: Sequence[Path]) -> None:
    """Refuses, before any work is done, an output that cannot or must not be written."""
    check_format(path, formats)
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no folder {path.parent}")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise ValueError(f"{path} is the input; write to another file")


def protect_answers(path: Path) -> None:
    """Results can be computed again, and so may be overwritten. Answers cannot."""
    if is_answer_sheet(path):
        raise ConflictError(f"{path} is a sheet for answers; choose another name, or delete it")


def read_tables(args: argparse.Namespace) -> dict[str, Table]:
    """Each market of `args.files`, as a table of its own. Tells how each file was understood."""
    stems_differ = len(set(map(stem_of, args.files))) == len(args.files)
    tables = {}
    for path in args.files:
        table = read_table(path, ReadOptions.of(vars(args)))
        note(table.summary)
        source = stem_of(path) if stems_differ else str(path)
        for part, data in table.markets.items():
            name = f"{source}: {part}" if len(table.markets) > 1 else source
            tables[part if len(args.files) == 1 else name] = replace(table, markets={part: data})
    return tables


def column_list(text: str) -> list[str]:
    return text.split(",")


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in {"tab", r"\t"} else text
    if len(delimiter) != 1 and delimiter != "::":
        raise argparse.ArgumentTypeError(f"must be one character, '::' or 'tab', not {text!r}")
    return delimiter
