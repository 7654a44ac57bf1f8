"""Options that describe markets, under the names that they have in a study's TOML file."""

import argparse
import tomllib
from pathlib import Path
from typing import Any

from ..data.market import KINDS
from .arguments import column_list
from .markets import MARKET_KEYS
from .sources import UNMATCHED, Sources


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "what is known besides the values",
        "A FILE has a header and a line for each label, which stands in its first column. "
        """To say more, write it as in a TOML file: '{file="people.csv", row="id"}'.""",
    ).add_argument
    add("--kind", choices=KINDS, help="of the values (default: auto)")
    add(
        "--features",
        action="extend",
        type=column_list,
        metavar="COLUMNS",
        help="the table's own columns that describe its rows",
    )
    for side, lines in (("row", "rows"), ("col", "columns")):
        add(f"--{side}-features", type=_term, metavar="FILE", help=f"what describes the {lines}")
        add(f"--{side}-positions", type=_term, metavar="FILE", help="their times, doses or places")
    add(
        "--unmatched",
        choices=UNMATCHED,
        default="refuse",
        help="a FILE's lines whose labels the table lacks (default: refuse)",
    )
    add(
        "--share",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="let markets with labels in common learn from each other (default: yes)",
    )


def add_limit_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("limits, in each market").add_argument
    for side, line in (("row", "row"), ("col", "column")):
        add(f"--{side}-limit", type=_term, metavar="N|FILE", help=f"the most cells of a {line}")
    add("--one-visit", action="store_true", help="all that is asked of a row goes out at once")
    add(
        "--required",
        type=_term,
        metavar="FILE",
        help="""a mask of cells that must be asked, or whole lines as '{rows=["a", "b"]}'""",
    )


def terms_of(args: argparse.Namespace) -> tuple[dict[str, Any], Sources]:
    """The keys of a market that the options set, and the reader of the files that they name."""
    given = {key: getattr(args, key, None) for key in MARKET_KEYS}
    terms = {key: term for key, term in given.items() if term is not None}
    return terms, Sources(Path(), args.unmatched)


def named_files(args: argparse.Namespace) -> list[Path]:
    terms = (term for key, term in terms_of(args)[0].items() if key != "kind")
    names = (term.get("file") if isinstance(term, dict) else term for term in terms)
    return [Path(name) for name in names if isinstance(name, str)]


def _term(text: str) -> object:
    """A file's name, or else a number, a list or a table in TOML's spelling."""
    if not (text.isdecimal() or text.startswith(("{", "["))):
        return text
    try:
        return tomllib.loads(f"term = {text}")["term"]
    except tomllib.TOMLDecodeError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not valid TOML: {error.msg}") from None
