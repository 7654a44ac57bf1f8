"""How wrong a completion may be."""

from .bound import ErrorBound
from .estimate import estimate_error
from .ranking import Ranking

__all__ = ["ErrorBound", "Ranking", "estimate_error"]
