"""Deciding where each next measurement goes. Start at allocator.py."""

from .market import Market
from .result import MarketResult, Result
from .run import Interrupted, allocate
from .state import Request

__all__ = ["Interrupted", "Market", "MarketResult", "Request", "Result", "allocate"]
