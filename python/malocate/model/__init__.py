"""Completing one matrix."""

from .completion import Completion

__all__ = ["Completion"]
