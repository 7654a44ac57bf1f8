"""Numbers as people write them."""

import math
import re
import unicodedata
from collections.abc import Collection
from enum import IntEnum

import numpy as np

from .._types import Floats

#: Text files hold only text; workbooks and Parquet files hold numbers too.
type Cell = str | int | float


class Kind(IntEnum):
    EMPTY = 0
    MISSING = 1
    NUMBER = 2
    WORD = 3


_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_SPACES = " '’"
# $1.5, EUR 3, <5, 12% and 3 kg, or a dash for a gap; neither codes such as R1 nor dates.
_ALMOST_NUMBER = re.compile(r"(?:[^\w']{1,3}|[A-Z]{3} )?\d[\d.,]* ?\D{0,5}|[-–—.?]+")


def _numeral(mark: str, groups: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|\d*"
    return re.compile(rf"[-+−]?(?=[{mark}]?\d)(?:{whole})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")


_NUMERALS = {".": _numeral(".", "," + _SPACES), ",": _numeral(",", "." + _SPACES)}
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


class MissingCodes:
    """What a user says stands for a missing value. A number matches however it is spelt."""

    def __init__(self, codes: Collection[str]) -> None:
        numbers = {code: plain_number(code) for code in codes}
        self._numbers = [number for number in numbers.values() if math.isfinite(number)]
        self.words = {code.strip().lower() for code in codes if numbers[code] not in self._numbers}

    def blanked(self, values: Floats) -> Floats:
        return np.where(np.isin(values, self._numbers), np.nan, values) if self._numbers else values


def plain_number(cell: Cell) -> float:
    """The cell as programs write numbers, else NaN. This is the quick way that most cells take."""
    try:
        # Python would read the label 1_2 as twelve.
        return math.nan if isinstance(cell, str) and "_" in cell else float(cell)
    except ValueError:
        return math.nan


def number(cell: Cell, mark: str) -> float:
    """The cell read with the decimal `mark`, and perhaps thousands separators, else NaN."""
    if not isinstance(cell, str):
        return cell
    text = unicodedata.normalize("NFKC", cell).strip()
    return float(text.translate(_TO_PYTHON[mark])) if _NUMERALS[mark].fullmatch(text) else math.nan


def is_almost_number(word: str) -> bool:
    """Whether a word was probably meant as a value: digits with a unit, or a mark for a gap."""
    return bool(_ALMOST_NUMBER.fullmatch(word))


def kind(cell: Cell, missing: Collection[str] = ()) -> Kind:
    """What a cell that is no plain number holds."""
    text = unicodedata.normalize("NFKC", str(cell)).strip()
    if not text:
        return Kind.EMPTY
    if text.lower() in _MISSING or text.lower() in missing:
        return Kind.MISSING
    is_number = any(numeral.fullmatch(text) for numeral in _NUMERALS.values())
    return Kind.NUMBER if is_number else Kind.WORD
