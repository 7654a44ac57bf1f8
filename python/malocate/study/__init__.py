"""The allocator on one SQLite file, for answers that take days."""

from .database import StudyFileError
from .status import MarketStatus
from .study import Study

__all__ = ["MarketStatus", "Study", "StudyFileError"]
