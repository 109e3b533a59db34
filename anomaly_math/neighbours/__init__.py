"""Exact nearest neighbours, and the bounds of `top`."""
