"""Observations, axes, cells and markets."""
