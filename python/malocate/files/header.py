"""What stands at the top of a table: titles, then perhaps a header."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._types import Floats
from ..data.roles import role_of
from .numerals import Kind


def count_titles(kinds: NDArray[np.int8]) -> int:
    """How many of these first rows, none of them empty, stand above the table."""
    filled = np.count_nonzero(kinds, axis=1)
    words = np.count_nonzero(kinds == Kind.WORD, axis=1)
    # A lone number, such as a year, reads as a word above a column of nothing but words.
    if filled[0] == 1 and len(kinds) > 1 and np.all(kinds[1:, np.argmax(kinds[0])] == Kind.WORD):
        words[0] = 1
    # Above a row of nothing but names, every narrower row that opens with a word is a title.
    for row in range(1, len(kinds)):
        opening = kinds[row - 1, np.argmax(kinds[row - 1] != Kind.EMPTY)]
        if opening != Kind.WORD and filled[row - 1] > 1:
            break
        is_names = Kind.NUMBER not in kinds[row] and 2 * words[row] > filled[row]
        if is_names and filled[row] > filled[:row].max() and filled[row] >= filled.max() - 1:
            return row
    # Above any other row, only words that are too few to name the columns.
    sparse = (filled == words) & (filled <= 2) & (filled < max(filled.max() - 1, 2))
    return int(np.argmin(sparse))


def has_header(
    kinds: NDArray[np.int8], numbers: Floats, first_column: Sequence[str]
) -> bool | None:
    """Whether the first of these rows names the columns; None where it could be either."""
    top, below, corner = kinds[0], kinds[1:], first_column[0]
    words = np.count_nonzero(below == Kind.WORD, axis=0)
    numeric = words <= np.count_nonzero(below == Kind.NUMBER, axis=0)
    if not np.any(top == Kind.NUMBER):
        return bool(np.any((top == Kind.WORD) & numeric) or np.all(top[1:] == Kind.WORD))
    if np.any(top[1:] == Kind.EMPTY) or len(top) < 3:
        return False
    # With numbers in the row, a word above a column of numbers is a name or a mistyped value.
    named = np.count_nonzero((top == Kind.WORD) & numeric)
    if 2 * named > np.count_nonzero(numeric) or role_of(corner) in {"row", "identifier", "market"}:
        return True
    if top[0] == Kind.EMPTY and not numeric[0]:
        return True

    # Numbers that name columns (years, identifiers, doses) differ, and are whole or in order.
    label_columns = max(int(np.argmin((top == Kind.WORD) & ~numeric)), int(top[0] != Kind.NUMBER))
    names = numbers[0, min(label_columns, len(top) - 2) :]
    steps = np.diff(names)
    whole, rising = np.all(names == np.round(names)), np.all(steps > 0)
    if len(np.unique(names)) < len(names) or not (whole or rising or np.all(steps < 0)):
        return None if named > 1 else False
    values = numbers[1:, -len(names) :]
    if whole and np.all(abs(names - 2000) <= 200) and not np.any(abs(values - 2000) <= 200):
        return True
    if top[0] == Kind.NUMBER:
        return None if whole and len(names) > 3 and names[0] <= 1 and np.all(steps == 1) else False
    if numeric[0] and np.all(np.diff(numbers[1:, 0]) > 0):
        return True if whole and rising else None
    if top[0] == Kind.WORD:
        return False if _is_like_a_label(corner, first_column[1:]) else None
    return None if whole and rising and len(names) > 3 else False


def _is_like_a_label(corner: str, labels: Sequence[str]) -> bool:
    """Whether the corner recurs below, but for its digits, as S1 does above S2."""
    return re.sub(r"\d+", "0", corner) in {re.sub(r"\d+", "0", label) for label in labels}
