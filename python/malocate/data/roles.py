"""What a table's column is for, by its name or by what it holds."""

import re
from functools import lru_cache

import numpy as np

from .._types import Indices

# Two columns that would by chance share this many pairs, and share none, are keys: e⁻⁵ < 1%.
_TELLING_COINCIDENCES = 5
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
_ANY_ROLE = re.compile("|".join(f"(?P<{role}>{names})" for role, names in _ROLES.items()))


@lru_cache(maxsize=1 << 17)  # a table of markers has 50,000 names, each asked for many times
def role_of(name: str) -> str | None:
    """What a column's name says it is for, whatever its case, spaces and punctuation."""
    found = _ANY_ROLE.fullmatch(re.sub(r"[\W_]", "", name.casefold()))
    return found and found.lastgroup


def never_coincide(first: Indices, second: Indices) -> bool:
    """Whether no two lines have the same pair of codes, though two measurements would have."""
    n = len(first)
    chances = [np.sum((np.bincount(codes) / n) ** 2) for codes in (first, second)]
    expected = n * (n - 1) / 2 * chances[0] * chances[1]
    pairs = first * (second.max() + 1) + second
    return bool(expected >= _TELLING_COINCIDENCES) and len(np.unique(pairs)) == n
