"""Completing one matrix."""

from .model import Completion

__all__ = ["Completion"]
