"""Turns rows into points, scores and reasons."""
