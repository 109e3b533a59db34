"""A finding: one sentence about one fault at one site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from anomaly_math.runtime.kernel import Floats

# The gross kinds come first. Each kind may also upset the figures of those after it.
Kind = Literal[
    "unit", "swap", "filler", "codes", "kind", "column", "change",
    "level", "spread", "missing", "rounding", "relation", "shares",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
_GROSS = KINDS[: KINDS.index("level")]

Camps = Mapping[str, Sequence[str]]  # the sites in each state, such as each unit, commonest first


@dataclass(frozen=True)
class Picture:
    """One figure for each of `names`, NaN where there is none. `reach` is drawn to each side of it."""

    title: str
    names: Sequence[str]
    values: Floats
    reach: Floats | None = None
    is_share: bool = False


@dataclass(frozen=True)
class Finding:
    """`site` is None where the sites fall into two halves, so that neither can be blamed.

    `sites` are those that the sentence speaks of first, and `other_columns` any more that it names.
    """

    site: str | None
    column: str
    kind: Kind
    text: str
    sites: tuple[str, ...]
    other_columns: tuple[str, ...] = ()
    strength: float = field(default=float("inf"), repr=False, compare=False)  # in standard errors
    picture: Picture | Camps = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.site}, {self.column}: {self.text}" if self.site else f"{self.column}: {self.text}"

    @property
    def is_gross(self) -> bool:
        """Almost surely a fault, and not a true difference between the sites."""
        return self.kind in _GROSS

    @property
    def rank(self) -> tuple[bool, float]:
        return not self.is_gross, -self.strength

    def as_dict(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in ("site", "column", "kind", "text")}
        return found | {"other_columns": list(self.other_columns)}
