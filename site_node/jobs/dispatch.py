"""`answer`, with the site half of every job registered."""

from site_node.jobs import columns, every_row, explain, fit, top
from site_node.jobs.state import SiteJob, answer

__all__ = ["SiteJob", "answer", "columns", "every_row", "explain", "fit", "top"]
