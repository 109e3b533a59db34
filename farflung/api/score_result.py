"""The result of `score`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from coordinator.score import SiteCounts
from coordinator.sites import Traffic
from farflung.api.model import Model
from farflung.api.tabular import Tabular
from protocol.listing import some_of
from protocol.messages.base import FEW
from site_node.output.filters import counted, percent
from site_node.output.worklist import list_records
from site_node.scoring.scorer import FlaggedRow

_NAMED_GAPS = 3


class Gap(NamedTuple):
    """The missing cells of one column at one site."""

    column: str
    site: str
    cells: int
    share: float


@dataclass(frozen=True, eq=False)
class ScoreResult(Tabular):
    """As a table: the worst flagged rows. Site daemons keep their rows, so there it is the counts by site."""

    fields = ("rank", "site", "row", "id", "score", "reasons")

    counts: dict[str, SiteCounts]
    worst: list[FlaggedRow]
    model: Model = field(repr=False)
    left_out: list[str] = field(default_factory=list)
    traffic: dict[str, Traffic] = field(default_factory=dict, repr=False)
    one_owner: bool = True
    worst_by_site: dict[str, list[FlaggedRow]] = field(default_factory=dict, repr=False)
    checked: dict[str, int] = field(default_factory=dict)  # flagged rows that the lists leave out, by site

    def caption(self) -> str:
        rows = total_text(each.rows for each in self.counts.values())
        flagged = total_text(each.flagged for each in self.counts.values())
        text = f"Flagged {flagged} of {rows} rows at {counted(len(self.counts), 'site')}."
        if self.checked:
            text += f" The list leaves out {counted(sum(self.checked.values()), 'checked row')}."
        if self.left_out:
            text += f" The job went on without site {', '.join(self.left_out)}."
        return text if self.one_owner else f"{text} Each site keeps its own worklist."

    def gaps(self) -> list[Gap]:
        """The emptiest first."""
        gaps = [
            Gap(column, site, cells, max(cells, 0) / max(each.rows, 1))
            for site, each in self.counts.items()
            for column, cells in each.missing.items()
        ]
        return sorted(gaps, key=lambda gap: (-gap.share, gap.column, gap.site))

    def remarks(self) -> list[str]:
        """A missing cell is never a reason, so an empty column or table would pass for an all-clear."""
        empty = [site for site, each in self.counts.items() if not each.rows]
        remarks = [f"There were no rows to score at {some_of(empty)}."] if empty else []
        return remarks + ([_gaps_line(gaps)] if (gaps := self.gaps()) else [])

    def records(self) -> list[dict[str, Any]]:
        if not self.one_owner:
            return self.site_records()
        return [{"rank": rank} | record for rank, record in enumerate(list_records(self.worst), 1)]

    def site_records(self) -> list[dict[str, Any]]:
        words = {FEW: "few", None: "withheld"}
        return [
            {
                "site": name,
                "rows": words.get(each.rows, each.rows),
                "flagged": words.get(each.flagged, each.flagged),
                "worklist": each.worklist,
            }
            for name, each in self.counts.items()
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "sites": self.site_records(),
            "worst": [{"rank": rank, **each.as_dict()} for rank, each in enumerate(self.worst, 1)],
            "checked": self.checked,
            "missing": {
                site: {name: "few" if count == FEW else count for name, count in each.missing.items()}
                for site, each in self.counts.items()
            },
            "left_out": self.left_out,
            "traffic": {name: each.as_dict() for name, each in self.traffic.items()},
        }


def _gaps_line(gaps: list[Gap]) -> str:
    empty = [f"{gap.column} at {gap.site}" for gap in gaps if gap.share >= 1]
    parts = [f"Wholly empty: {some_of(empty, _NAMED_GAPS)}."] if empty else []
    if others := gaps[len(empty) :]:
        columns, most = counted(len({gap.column for gap in others}), "column"), others[0]
        lead = "Other cells" if empty else "Cells"
        parts.append(
            f"{lead} are missing in {columns}, most in {most.column} at {most.site} ({percent(most.share)})."
        )
    return " ".join(parts)


def total_text(counts: Iterable[int | None]) -> str:
    """The sum of counts, some of which may be FEW or withheld."""
    stated = list(counts)
    total = sum(count for count in stated if count and count > 0)
    if not {FEW, None} & set(stated):
        return f"{total:,}"
    if not total:
        return "an unstated number" if None in stated else "a few"
    return f"at least {total + stated.count(FEW):,}"
