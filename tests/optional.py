"""Test dependencies that some supported Python lacks."""

import importlib
import sys

import pytest


def cvxpy():
    """CVXPY, or a skip on the Pythons where the `test` extra cannot install it."""
    if sys.version_info < (3, 15):
        return importlib.import_module("cvxpy")
    reason = "CVXPY needs OSQP and QDLDL, which have no build for Python 3.15"
    return pytest.importorskip("cvxpy", reason=reason)
