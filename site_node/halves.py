"""`answer`, with the site half of every job registered."""

from site_node import columns, every_row, fit, reasons, score, top
from site_node.job import SiteJob, answer

__all__ = ["SiteJob", "answer", "columns", "every_row", "fit", "reasons", "score", "top"]
