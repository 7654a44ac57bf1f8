"""Argument checks and results around the C++ kernels."""
