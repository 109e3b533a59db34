"""The result of `top`."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from anomaly_math.runtime.kernel import Floats
from coordinator.columns.agreement import Agreement
from coordinator.sites import Traffic
from coordinator.top.explain import Outlier
from coordinator.top.plan import TopPlan
from coordinator.top.standings import Round
from farflung.api.tabular import Tabular
from site_node.output.filters import counted
from site_node.output.worklist import list_records

if TYPE_CHECKING:
    from farflung.api.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class TopResult(Tabular):
    """The most isolated rows, heaviest first, and what it took to find them."""

    fields = ("rank", "site", "row", "id", "weight", "local_weight", "reasons")

    outliers: list[Outlier]
    caveats: list[str]  # why the answer is not exact, if it is not
    left_out: list[str]
    plan: TopPlan
    agreement: Agreement
    history: list[Round]
    traffic: dict[str, Traffic]
    one_owner: bool
    points: Floats  # the outliers in the feature space
    candidate_points: Floats  # some of the other rows that the coordinator saw
    model: "Model | None"
    checked: int = 0  # rows that would be listed, had they not been checked

    @property
    def exact(self) -> bool:
        return not self.caveats

    @property
    def rounds(self) -> int:
        return len(self.history)

    @property
    def rows_sent(self) -> int:
        return sum(len(each.rows) for each in self.traffic.values())

    @property
    def rows_exposed(self) -> int:
        """Rows that were not sent, but that exact numbers single out. They count against the cap too."""
        return sum(len(each.exposed) for each in self.traffic.values())

    @property
    def rows_disclosed(self) -> int:
        return self.rows_sent + self.rows_exposed

    @property
    def bytes_sent(self) -> int:
        """By the sites, to the coordinator."""
        return sum(each.bytes_sent for each in self.traffic.values())

    def caption(self) -> str:
        plan, sites = self.plan, len(self.agreement.rows)
        which = (
            f"Top {len(self.outliers):,}"
            if plan.n
            else f"{len(self.outliers):,} over weight {plan.threshold:g}"
        )
        scope = f"{sum(self.agreement.rows.values()):,} rows at {sites} site{'s' * (sites != 1)}"
        verdict = "Exact." if self.exact else " ".join(["NOT EXACT.", *self.caveats])
        if self.checked:
            verdict += f" The list leaves out {counted(self.checked, 'checked row')}."
        return f"{which} of {scope} (k={plan.k}, {plan.weight}). {verdict}"

    def remarks(self) -> list[str]:
        return self.agreement.remarks()

    def __repr__(self) -> str:
        return f"<TopResult: {' '.join([self.caption(), *self.remarks()])}>"

    def records(self) -> list[dict[str, Any]]:
        return list_records(self.outliers)

    def as_dict(self) -> dict[str, Any]:
        return {
            "exact": self.exact,
            "caveats": self.caveats,
            "left_out": self.left_out,
            "checked": self.checked,
            "rounds": self.rounds,
            "rows_disclosed": self.rows_disclosed,
            "rows_sent": self.rows_sent,
            "rows_exposed": self.rows_exposed,
            "bytes_sent": self.bytes_sent,
            "outliers": [each.as_dict() for each in self.outliers],
            "rows": self.agreement.rows,
            "columns": [role.as_dict() for role in self.agreement.roles],
            "history": [asdict(each) for each in self.history],
            "traffic": {name: each.as_dict() for name, each in self.traffic.items()},
        }
