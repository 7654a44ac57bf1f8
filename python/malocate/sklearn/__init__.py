"""Estimators with scikit-learn's interface: drop-ins for its own and for fancyimpute's."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "malocate.sklearn needs scikit-learn: pip install scikit-learn", name="sklearn"
    )

from ._iterative_svd import IterativeSVD
from ._low_rank_imputer import LowRankImputer
from ._soft_impute import SoftImpute
from ._truncated_svd import TruncatedSVD

__all__ = [
    "IterativeSVD",
    "LowRankImputer",
    "SoftImpute",
    "TruncatedSVD",
]
