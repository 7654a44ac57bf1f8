"""Completing matrices."""

from .completion import Completion
from .means import Means

__all__ = ["Completion", "Means"]
