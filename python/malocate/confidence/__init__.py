"""How wrong a completion may be."""

from .bound import ErrorBound
from .estimate import estimate_error

__all__ = ["ErrorBound", "estimate_error"]
