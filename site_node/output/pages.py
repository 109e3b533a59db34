"""What the analyst's reports and a site's own page share: one file that loads nothing else."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from site_node.output.filters import FILTERS
from site_node.output.wording import BASIS_WORDS
from site_node.output.worklist import csv_line, download_records, label_headings

MOST_ROWS = 1_000  # of a worklist; a browser sorts that many at once


def environment(package: str, **names: Any) -> Environment:
    """For the templates of `package`, which may build on the shared ones and use `names`."""
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("site_node.output")]),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    pages.filters.update(FILTERS, csv_line=csv_line)
    pages.globals.update(
        names,
        most_rows=MOST_ROWS,
        basis_words=BASIS_WORDS,
        label_headings=label_headings,
        download_records=download_records,
        rows_by_site=rows_by_site,
        style=_inline("report.css"),
        script=_inline("report.js"),
    )
    return pages


def rows_by_site(rows: Sequence[Any]) -> Counter[str]:
    return Counter(row.site for row in rows)


def _inline(name: str) -> dict[str, Any]:
    """A file's text, and the hash by which the page's security policy admits it and nothing else."""
    text = (files(__package__) / "templates" / name).read_text(encoding="utf-8")
    return {"text": text, "hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}
