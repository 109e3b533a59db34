"""Columns of numbers that measure nothing: ids, dates and rounding residue."""
