"""What stands at the top of a table: titles, then perhaps a header."""

import re

import numpy as np
from numpy.typing import NDArray

from .._types import Floats
from .numerals import Kind

# Column names that say what the column is for, in the spelling of `role_of`.
_ROLES = {
    "row": "rows?|rowlabel|rowname|(row|user|respondent|subject|person|customer)(id)?",
    "col": "cols?|columns?|collabel|(col|column|item|movie|product|question)(id)?",
    "value": "values?|estimate|rating|score|answer|response|measurement|yield",
    "market": "market",
    "identifier": "id|index|name|label|key|rownames|unnamed0",
    "aside": "timestamp|rep|replicate|repeat|notes?|comments?|request",
}


def role_of(name: str) -> str | None:
    """What a column's name says it is for, whatever its case, spaces and punctuation."""
    letters = re.sub(r"[\W_]", "", name.casefold())
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, letters)), None)


def count_titles(kinds: NDArray[np.int8]) -> int:
    """How many of these first rows, none of them empty, stand above the table."""
    filled = np.count_nonzero(kinds, axis=1)
    words = np.count_nonzero(kinds == Kind.WORD, axis=1)
    # Above a row of nothing but names, every narrower row that opens with a word is a title.
    for row in range(1, len(kinds)):
        if kinds[row - 1, np.argmax(kinds[row - 1] != Kind.EMPTY)] != Kind.WORD:
            break
        is_names = Kind.NUMBER not in kinds[row] and 2 * words[row] > filled[row]
        if is_names and filled[row] > filled[:row].max() and filled[row] >= filled.max() - 1:
            return row
    # Above any other row, only words that are too few to name the columns.
    sparse = (filled == words) & (filled <= 2) & (filled < max(filled.max() - 1, 2))
    return int(np.argmin(sparse))


def has_header(kinds: NDArray[np.int8], numbers: Floats, corner: str) -> bool | None:
    """Whether the first of these rows names the columns; None where it could be either."""
    top, below = kinds[0], kinds[1:]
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

    # Numbers that name columns (years, identifiers, positions) are whole and rise.
    names = numbers[0] if top[0] == Kind.NUMBER else numbers[0, 1:]
    if not (np.all(names == np.round(names)) and np.all(np.diff(names) > 0)):
        return None if named > 1 else False
    values = numbers[1:, -len(names) :]
    if names[0] >= 1800 and names[-1] <= 2200 and not np.any(abs(values - 2000) <= 200):
        return True
    if top[0] == Kind.NUMBER:
        return None if len(names) > 3 and names[0] <= 1 and np.all(np.diff(names) == 1) else False
    if numeric[0] and np.all(np.diff(numbers[1:, 0]) > 0):
        return True
    return None if len(names) > 3 else False
