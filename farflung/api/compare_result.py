"""The result of `compare`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from coordinator.compare.finding import Finding
from coordinator.compare.job import Survey
from coordinator.sites import Traffic
from farflung.api.tabular import Tabular
from protocol.listing import some_of
from protocol.messages.release import Release
from site_node.output.filters import counted


@dataclass(frozen=True, eq=False, repr=False)
class CompareResult(Tabular):
    """What sets any site apart from the others, strongest first."""

    fields = ("site", "column", "kind", "text", "other_columns")

    survey: Survey
    releases: dict[str, Release]
    left_out: list[str]
    traffic: dict[str, Traffic]  # only of daemons

    @property
    def findings(self) -> list[Finding]:
        return self.survey.findings

    @cached_property
    def too_small(self) -> list[str]:
        """The sites with no finding at which only a gross fault, such as a wrong unit, could show."""
        blamed = {each.site for each in self.findings}
        return [site for site in self.survey.small if site not in blamed]

    @property
    def one_owner(self) -> bool:
        return all(each.epsilon is None for each in self.releases.values())

    @property
    def bytes_sent(self) -> int:
        return sum(each.bytes_sent for each in self.traffic.values())

    def headline(self) -> str:
        if not self.findings:
            return "Nothing stands out"
        blamed = len({each.site for each in self.findings} - {None})
        where = f" at {blamed:,} of {len(self.survey.sites):,} sites" if blamed else ""
        return counted(len(self.findings), "finding") + where

    def scope(self) -> str:
        rows, sites = sum(each.rows for each in self.releases.values()), len(self.survey.sites)
        columns = counted(len(set(self.survey.columns) - set(self.survey.labels)), "column")
        dates = sorted({each["published"] for each in self.site_records()} - {None})
        when = f", as published {' to '.join(dict.fromkeys([dates[0], dates[-1]]))}" if dates else ""
        return f"Compared {columns} of {rows:,} rows at {sites:,} sites{when}."

    def caption(self) -> str:
        return f"{self.headline()}. {self.scope()}"

    def remarks(self) -> list[str]:
        lists = {
            "Too small to tell, unless a fault is gross": self.too_small,
            "Too few rows to take part": [site for site in self.releases if site not in self.survey.sites],
            "Left out": self.left_out,
            "Not compared": [f"{name} ({why})" for name, why in self.survey.labels.items()],
        }
        advice = [f"Site {site}: {each.advice}" for site, each in self.releases.items() if each.advice]
        return advice + [f"{title}: {some_of(items)}." for title, items in lists.items() if items]

    def __repr__(self) -> str:
        return "\n".join([self.caption(), *map(str, self.findings), *self.remarks()])

    def records(self) -> list[dict[str, Any]]:
        return [each.as_dict() | {"other_columns": ", ".join(each.other_columns)} for each in self.findings]

    def site_records(self) -> list[dict[str, Any]]:
        """`published` is the date of a private site's latest batch."""
        return [
            {
                "site": site,
                "rows": release.rows,
                "epsilon": release.epsilon,
                "published": release.batches[-1].date if release.batches and release.epsilon else None,
                "advice": release.advice or None,
                "too_small": site in self.too_small or not release.rows,
            }
            for site, release in self.releases.items()
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "findings": [each.as_dict() for each in self.findings],
            "sites": self.site_records(),
            "columns": self.survey.columns,
            "not_compared": self.survey.labels,
            "left_out": self.left_out,
            "bytes_sent": self.bytes_sent,
        }
