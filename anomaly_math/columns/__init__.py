"""Moments and scaling of columns."""
