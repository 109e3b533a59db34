"""Coordinator half of `fit`."""
