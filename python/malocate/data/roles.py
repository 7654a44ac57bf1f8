"""What a table's column is for, by its name or by what it holds."""

import re
from functools import lru_cache

import numpy as np

from .._types import Indices

# Two columns that would by chance share this many pairs, and share none, are keys: e⁻⁵ < 1%.
_TELLING_COINCIDENCES = 5
# In a designed table, at least these shares of the cells are filled, and filled equally often.
_FILLED_SHARE, _EVEN_SHARE = 0.5, 0.8
# In the spelling of `role_of`.
_NUMBERED = "(id|no|nr|num|number|code|name)?"
_ROLES = {
    "row": "rows?|rowlabel|rowname|(row|user|respondent|subject|person|customer)(id)?",
    "col": "cols?|columns?|collabel|(col|column|item|movie|product|question)(id)?",
    "value": "values?|estimate|rating|score|answer|response|measurement|yield",
    "market": "market",
    "identifier": "id|index|name|label|key|rownames|unnamed0|nr|obs|serial",
    "replicate": f"(reps?|replicates?|replication|repeat|repetition|blocks?|blk|bloc){_NUMBERED}",
    "plot": f"(plot|subplot|parcel|parcelle|parzelle|parcela){_NUMBERED}",
    "factor": "(year|yr|season|site|loc|location|env|environment|trial|gen|geno|genotype|entry"
    f"|variety|cultivar|line|trt|treatment){_NUMBERED}",
    "aside": "timestamp|notes?|comments?|remarks?|request",
}
_IDENTIFIER = re.compile(r"(?i:[\W_]id|^[ijuv]|^time|^day|^week|^month|^wave)$|[a-z]I[dD]$")
_ANY_ROLE = re.compile("|".join(f"(?P<{role}>{names})" for role, names in _ROLES.items()))


@lru_cache(maxsize=1 << 17)  # a table of markers has 50,000 names, each asked for many times
def role_of(name: str) -> str | None:
    """What a column's name says it is for, whatever its case, spaces and punctuation."""
    found = _ANY_ROLE.fullmatch(re.sub(r"[\W_]", "", name.casefold()))
    return found and found.lastgroup


def names_key(name: str) -> bool:
    """Whether a column of numbers is, by its name, a key and no measurement."""
    role = role_of(name)
    return role not in {"plot", "value"} if role else bool(_IDENTIFIER.search(name))


def are_crossed(first: Indices, second: Indices) -> bool:
    """Whether two columns' codes meet by design, as those of a measurement do not."""
    repeats = np.unique(first * (second.max() + 1) + second, return_counts=True)[1]
    is_even = np.bincount(repeats).max() >= _EVEN_SHARE * len(repeats)
    is_filled = len(repeats) > _FILLED_SHARE * (first.max() + 1) * (second.max() + 1)
    return bool(is_even and is_filled) or never_coincide(first, second)


def never_coincide(first: Indices, second: Indices) -> bool:
    """Whether no two lines have the same pair of codes, though two measurements would have."""
    n = len(first)
    chances = [np.sum((np.bincount(codes) / n) ** 2) for codes in (first, second)]
    expected = n * (n - 1) / 2 * chances[0] * chances[1]
    pairs = first * (second.max() + 1) + second
    return bool(expected >= _TELLING_COINCIDENCES) and len(np.unique(pairs)) == n
