"""Labels as text, and how they get through a spreadsheet unchanged."""

import re
import unicodedata
from collections.abc import Iterable

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
# Spreadsheets show up to 11 digits as they are, and longer numbers as 1.23457E+11.
_PLAIN_INTEGER = re.compile("0|[1-9][0-9]{0,10}")
_REINTERPRETED = re.compile(
    rf"""
      [=+\-@\#].*                                   # formulas and error codes
    | true | false
    | [^\w']*\d (?:[\d\W] | {_MONTH} | [ap]m? | [etz])*   # numbers, amounts, dates and times
    | (?:{_MONTH}) \W*\d [\d\W]*                    # SEPT2, Mar-24
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def as_text(label: object) -> str:
    """The one spelling of a label: composed accents, ordinary spaces, none at either end."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    text = str(label).strip()
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def is_fragile(label: str) -> bool:
    """Whether a spreadsheet that met `label` in a CSV file would run it or rewrite it."""
    return bool(_REINTERPRETED.fullmatch(label.lstrip("'"))) and not _PLAIN_INTEGER.fullmatch(label)


def protect(label: str) -> str:
    """`label`, after an apostrophe if it needs one to stay text in a spreadsheet."""
    return f"'{label}" if is_fragile(label) else label


def read_label(cell: object) -> str:
    """The label that a cell holds; the inverse of `protect`."""
    text = as_text(cell)
    return text[1:] if text.startswith("'") and is_fragile(text[1:]) else text


def near_twins(labels: Iterable[str]) -> tuple[str, str] | None:
    """Two labels that differ only in case, width or a final point, as one mistyped would."""
    spellings: dict[str, str] = {}
    for label in labels:
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, label)) != label:
            return other, label
    return None
