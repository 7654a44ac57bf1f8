"""Active multiple matrix completion, with honest error bounds."""

from ._runtime import ConvergenceWarning, DataWarning
from .allocation import Market, MarketResult, Request, Result, Run, allocate
from .confidence import ErrorBound, Ranking, estimate_error
from .data.axis import Axis
from .data.observations import Observations
from .kernels.pairs import DoubleSamples, double_samples
from .kernels.svd import randomized_svd
from .model import Completion, Means
from .model.api import complete, complete_jointly
from .model.lasso import sqrt_lasso
from .study import MarketStatus, Study, StudyFileError

__version__ = "0.1.0"

__all__ = [
    "Axis",
    "Completion",
    "ConvergenceWarning",
    "DataWarning",
    "DoubleSamples",
    "ErrorBound",
    "Market",
    "MarketResult",
    "MarketStatus",
    "Means",
    "Observations",
    "Ranking",
    "Request",
    "Result",
    "Run",
    "Study",
    "StudyFileError",
    "allocate",
    "complete",
    "complete_jointly",
    "double_samples",
    "estimate_error",
    "randomized_svd",
    "sqrt_lasso",
]
