"""Deciding where each next measurement goes. Start at allocator.py."""

from ..data.market import Market
from .result import MarketResult, Result
from .run import Run, allocate
from .state import Request

__all__ = ["Market", "MarketResult", "Request", "Result", "Run", "allocate"]
