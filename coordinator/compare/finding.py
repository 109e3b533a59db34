"""A finding: one sentence about one column at one site."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from anomaly_math.runtime.kernel import Floats

# Gravest first.
Kind = Literal[
    "unit", "swap", "filler", "codes", "kind", "column", "change",
    "level", "spread", "missing", "rounding", "relation", "shares",
]  # fmt: skip


@dataclass(frozen=True)
class Picture:
    """One figure at every site, NaN where there is none. `reach` is drawn to each side of it."""

    title: str
    values: Floats
    reach: Floats | None = None
    is_share: bool = False


@dataclass(frozen=True)
class Finding:
    """`site` is None where the sites fall into two halves, so that neither can be blamed.

    `sites` are those that the sentence speaks of first. A swap or a relation has an `other_column`.
    """

    site: str | None
    column: str
    kind: Kind
    text: str
    sites: tuple[str, ...]
    other_column: str | None = None
    strength: float = field(default=float("inf"), repr=False, compare=False)  # in standard errors
    picture: Picture | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.site}, {self.column}: {self.text}" if self.site else f"{self.column}: {self.text}"

    @property
    def rank(self) -> tuple[int, float]:
        return get_args(Kind).index(self.kind), -self.strength

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("site", "column", "kind", "text", "other_column")}
