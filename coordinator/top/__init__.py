"""Coordinator half of `top`. `loop.py` is the paper's loop."""
