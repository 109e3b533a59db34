"""Typed requests and replies, one module for each step of a job."""
