"""One self-contained HTML page for the result of any job."""

from farflung.report.page import write_report

__all__ = ["write_report"]
