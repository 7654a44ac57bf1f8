"""Active multiple matrix completion, with honest error bounds."""

from ._runtime import ConvergenceWarning
from .completion import Completion
from .observations import Observations

__version__ = "0.1.0"

__all__ = [
    "Completion",
    "ConvergenceWarning",
    "Observations",
]
