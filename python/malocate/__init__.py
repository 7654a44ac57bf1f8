"""Active multiple matrix completion, with honest error bounds."""

from ._runtime import ConvergenceWarning
from .allocation import Market, MarketResult, Request, Result, Run, allocate
from .completion import Completion
from .completion.api import complete
from .confidence import ErrorBound, estimate_error
from .lasso import sqrt_lasso
from .observations import Observations
from .pairs import DoubleSamples, double_samples
from .study import MarketStatus, Study, StudyFileError
from .svd import randomized_svd

__version__ = "0.1.0"

__all__ = [
    "Completion",
    "ConvergenceWarning",
    "DoubleSamples",
    "ErrorBound",
    "Market",
    "MarketResult",
    "MarketStatus",
    "Observations",
    "Request",
    "Result",
    "Run",
    "Study",
    "StudyFileError",
    "allocate",
    "complete",
    "double_samples",
    "estimate_error",
    "randomized_svd",
    "sqrt_lasso",
]
