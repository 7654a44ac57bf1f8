"""What the name of a table's column says that it is for."""

import re

# In the spelling of `role_of`.
_ROLES = {
    "row": "rows?|rowlabel|rowname|(row|user|respondent|subject|person|customer)(id)?",
    "col": "cols?|columns?|collabel|(col|column|item|movie|product|question)(id)?",
    "value": "values?|estimate|rating|score|answer|response|measurement|yield",
    "market": "market",
    "identifier": "id|index|name|label|key|rownames|unnamed0",
    "replicate": "(reps?|replicates?|replication|repeat|repetition|blocks?|blk|bloc)(id|no|nr)?",
    "aside": "timestamp|notes?|comments?|remarks?|request",
}


def role_of(name: str) -> str | None:
    """What a column's name says it is for, whatever its case, spaces and punctuation."""
    letters = re.sub(r"[\W_]", "", name.casefold())
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, letters)), None)
