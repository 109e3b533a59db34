"""`answer`, with the site half of every job registered."""

from site_node.jobs import columns, every_row, explain, fit, forecast, top, weighing
from site_node.jobs.state import SiteJob, answer

__all__ = ["SiteJob", "answer", "columns", "every_row", "explain", "fit", "forecast", "top", "weighing"]
