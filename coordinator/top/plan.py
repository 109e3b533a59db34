"""What a `top` job is asked to do."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, get_args

from coordinator.columns.roles import Scale
from protocol.errors import InputError
from protocol.limits import MAX_K, MAX_N
from protocol.messages.columns import TableOptions
from protocol.messages.top import Definition, Weight

Method = Literal["solving-set", "published", "nested-loop", "index", "cell"]


@dataclass(frozen=True)
class TopPlan:
    """Either `n` or `threshold` is set."""

    n: int | None = 10
    threshold: float | None = None
    k: int = 50
    weight: Weight = "sum"
    method: Method = "solving-set"
    scale: Scale = "standard"
    options: TableOptions = TableOptions()  # noqa: RUF009 (frozen)
    solving_set: bool = False
    max_rounds: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.n is None) == (self.threshold is None):
            raise InputError("Give either n or a threshold, not both.")
        ranges = {"n": (1, MAX_N), "k": (1, MAX_K), "max_rounds": (1, 10**9), "seed": (0, 2**32 - 1)}
        for name, (least, most) in ranges.items():
            value = getattr(self, name)
            optional = value is None and name in ("n", "max_rounds")
            if not (optional or (isinstance(value, Integral) and least <= int(value) <= most)):
                raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
        threshold: object = self.threshold
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) < math.inf):
            raise InputError(f"The threshold must be a number, zero or more, not {threshold!r}.")
        for name, choices in (("weight", get_args(Weight)), ("method", get_args(Method))):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        if self.method == "cell" and (self.weight != "kth" or self.threshold is None):
            raise InputError("--method cell serves only --weight kth with --threshold D.")
        if (self.solving_set or self.max_rounds) and self.method not in ("solving-set", "published"):
            raise InputError("A saved model or a round limit needs --method solving-set or published.")

    @property
    def takes_shortcuts(self) -> bool:
        """A true solving set must bound every other row by itself, and know each member's exact weight."""
        return self.method == "solving-set" and not self.solving_set

    @property
    def definition(self) -> Definition:
        return Definition(k=int(self.k), weight=self.weight)
