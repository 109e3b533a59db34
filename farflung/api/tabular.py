"""What every result can do as a table: show in a notebook, become a data frame, be saved as CSV."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import Any, ClassVar

from protocol.errors import InputError
from site_node.output.whole_files import replacing
from site_node.output.wording import shown
from site_node.output.worklist import csv_line

_ROWS_IN_NOTEBOOK = 50


class Tabular(ABC):
    fields: ClassVar[Sequence[str]] = ()  # the header of a result with no records

    @abstractmethod
    def records(self) -> list[dict[str, Any]]:
        """One flat dict a row."""

    def caption(self) -> str:
        return ""

    def remarks(self) -> list[str]:
        """Sentences on what the job left out, and on what to check."""
        return []

    def to_frame(self) -> Any:
        """The records as a pandas data frame."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_frame needs pandas: pip install pandas. records() needs nothing.") from None
        records = self.records()
        return pandas.DataFrame(records, columns=self._header(records))

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        records = self.records()
        with replacing(path) as file:
            file.write(csv_line(self._header(records)))
            file.writelines(csv_line(record.values()) for record in records)

    def _header(self, records: list[dict[str, Any]]) -> list[str]:
        return list(records[0] if records else self.fields)

    def _repr_html_(self) -> str:
        records = self.records()
        head = "".join(f"<th>{escape(name)}</th>" for name in self._header(records))
        body = "".join(
            "<tr>" + "".join(f"<td>{escape(shown(value))}</td>" for value in record.values()) + "</tr>"
            for record in records[:_ROWS_IN_NOTEBOOK]
        )
        more = (
            f"<p>{len(records) - _ROWS_IN_NOTEBOOK:,} more rows</p>"
            if len(records) > _ROWS_IN_NOTEBOOK
            else ""
        )
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        remarks = "".join(f"<p>{escape(remark)}</p>" for remark in self.remarks())
        return f"<p>{escape(self.caption())}</p>{table}{more}{remarks}"
