"""The allocator on one SQLite file, for answers that take days."""

from .database import StudyFileError
from .status import MarketStatus, RequestStatus
from .study import Study

__all__ = ["MarketStatus", "RequestStatus", "Study", "StudyFileError"]
