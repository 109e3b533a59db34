"""Measuring the model on a labelled table."""
