"""The result of `score`."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from coordinator.score import SiteCounts, estimate
from coordinator.sites import Traffic
from farflung.api import noisy_counts
from farflung.api.model import Model
from farflung.api.tabular import Tabular
from protocol.listing import some_of
from protocol.messages.model import SolvingSet
from protocol.messages.score import NoisyCount
from site_node.output.filters import counted, percent
from site_node.output.worklist import list_records
from site_node.scoring.scorer import FlaggedRow

_NAMED_GAPS = 3
_SWAMPED_SHARE, _SWAMPED_ROWS = 0.25, 30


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

    @property
    def counted(self) -> NoisyCount:
        """Over all sites. For files, its margin is 0."""
        return noisy_counts.total(each.counted for each in self.counts.values())

    @property
    def arrived(self) -> NoisyCount | None:
        """The rows that reached the daemons since their last `score`. None for files, and the first time."""
        counts = [each.arrived for each in self.counts.values() if each.arrived]
        return noisy_counts.total(counts) if counts else None

    def headline(self) -> str:
        rows, sites = sum(each.rows for each in self.counts.values()), counted(len(self.counts), "site")
        if self.counted.rows == rows:
            return noisy_counts.sentence(self.counted, f"{counted(rows, 'row')} at {sites}")
        text = f"Scored {counted(rows, 'row')} at {sites}."
        some = f"the {self.counted.rows:,} that could be counted"
        return f"{text} {noisy_counts.sentence(self.counted, some)}" if self.counted.rows else text

    def arrivals(self) -> str:
        if not (arrived := self.arrived):
            return ""
        if not arrived.rows:
            return "No rows have arrived since the last run."
        return noisy_counts.sentence(
            arrived, f"the {counted(arrived.rows, 'row')} that arrived since the last run"
        )

    def caption(self) -> str:
        text = f"{self.headline()} {self.arrivals()}".strip()
        if self.checked:
            text += f" The list leaves out {counted(sum(self.checked.values()), 'checked row')}."
        if self.left_out:
            text += f" The job went on without site {', '.join(self.left_out)}."
        return text if self.one_owner else f"{text} Each site keeps its own worklist."

    def gaps(self) -> list[Gap]:
        """The emptiest first."""
        gaps = [
            Gap(column, site, cells, cells / max(each.rows, 1))
            for site, each in self.counts.items()
            for column, cells in each.missing.items()
        ]
        return sorted(gaps, key=lambda gap: (-gap.share, gap.column, gap.site))

    def remarks(self) -> list[str]:
        return self.about_data() + self.about_counts()

    def about_data(self) -> list[str]:
        """A missing cell is never a reason, so an empty column or table would pass for an all-clear."""
        empty = [site for site, each in self.counts.items() if not each.rows]
        remarks = [f"There were no rows to score at {some_of(empty)}."] if empty else []
        if gaps := self.gaps():
            remarks.append(_gaps_line(gaps, rough=not self.one_owner))
        if swamped := [site for site, each in self.counts.items() if self._is_swamped(each)]:
            remarks.append(
                f"Far more rows are flagged at {some_of(swamped)} than the model expects. If a unit or a "
                "code has changed there, mend it or fit again."
            )
        if self.one_owner and (strangers := self._strangers()):
            remarks.append(
                f"The model's sites differ, and none is named like {some_of(strangers)}, so a row there "
                f"passes if it is ordinary at any of {some_of([each.site for each in self.model.sites])}."
            )
        return remarks

    def _is_swamped(self, site: SiteCounts) -> bool:
        most = max(_SWAMPED_SHARE, 2 * (self.model.alert_rate or 1))
        return any(
            each.flagged - each.margin > max(most * each.rows, _SWAMPED_ROWS)
            for each in (site.counted, site.arrived)
            if each
        )

    def _strangers(self) -> list[str]:
        """The tables of no known site, if knowing it would change their scores much."""
        model = self.model.stored
        if isinstance(model, SolvingSet) or all(
            each.affinities is None or each.affinities.all() for each in model.members
        ):
            return []
        return [site for site in self.counts if not model.member(site)]

    def about_counts(self) -> list[str]:
        advised = {site: each.published.advice for site, each in self.counts.items() if each.published}
        remarks = [f"Site {site}: {advice}." for site, advice in advised.items() if advice]
        if by_person := [site for site, each in self.counts.items() if each.counted.persons]:
            remarks.append(
                f"At {some_of(by_person)}, a person counts once, however many of their rows are flagged."
            )
        if again := [f"{site} ({c.date})" for site, each in self.counts.items() if (c := each.counted).date]:
            remarks.append(
                f"The same model and ids were counted before at {some_of(again)}. That count is repeated, "
                "whatever the rows hold now. Only the worklist there is current."
            )
        if spent := [site for site, each in self.counts.items() if each.counted.rows < each.rows]:
            remarks.append(
                f"At {some_of(spent)}, the count leaves out rows that have no id, or that were counted as "
                "often as privacy allows. The worklist there still covers every row."
            )
        return remarks

    def records(self) -> list[dict[str, Any]]:
        if not self.one_owner:
            return self.site_records()
        return [{"rank": rank} | record for rank, record in enumerate(list_records(self.worst), 1)]

    def site_records(self) -> list[dict[str, Any]]:
        return [
            {"site": name, "rows": each.rows, "flagged": each.flagged, "worklist": each.worklist}
            | {"margin": each.margin, "counted_rows": each.counted.rows}
            | {"counts_persons": each.counted.persons, "repeated_from": each.counted.date}
            | {
                "arrived_rows": each.arrived and each.arrived.rows,
                "arrived_flagged": each.arrived and estimate(each.arrived),
                "arrived_margin": each.arrived and each.arrived.margin,
            }
            for name, each in self.counts.items()
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "sites": self.site_records(),
            "worst": [{"rank": rank, **each.as_dict()} for rank, each in enumerate(self.worst, 1)],
            "checked": self.checked,
            "missing": {site: each.missing for site, each in self.counts.items()},
            "published": {site: c.published.model_dump() for site, c in self.counts.items() if c.published},
            "left_out": self.left_out,
            "traffic": {name: each.as_dict() for name, each in self.traffic.items()},
        }


def _gaps_line(gaps: list[Gap], rough: bool) -> str:
    empty = [f"{gap.column} at {gap.site}" for gap in gaps if gap.share >= 1]
    parts = [f"Wholly empty: {some_of(empty, _NAMED_GAPS)}."] if empty else []
    if others := gaps[len(empty) :]:
        columns, most = counted(len({gap.column for gap in others}), "column"), others[0]
        lead = "Other cells" if empty else "Cells"
        where = f"{most.column} at {most.site} ({percent(most.share, rough)})"
        parts.append(f"{lead} are missing in {columns}, most in {where}.")
    return " ".join(parts)
