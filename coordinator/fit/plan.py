"""The settings of one `fit`."""

from typing import Annotated, Any

from pydantic import Field, ValidationError

from protocol.errors import InputError
from protocol.messages.base import Message
from protocol.messages.fit import DiversityIndex, LocalSettings
from protocol.messages.model import Combine

DEFAULT_ALERT_RATE = 0.01


class FitPlan(Message):
    combine: Combine = "neighbours"
    alert_rate: Annotated[float, Field(ge=1e-9, le=0.5)] | None = None  # None keeps the vote's own threshold
    diversity: DiversityIndex = "adjusted-rand"
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.5
    local: LocalSettings


def fit_plan(**settings: Any) -> FitPlan:
    """From the settings of both `FitPlan` and `LocalSettings`. None stands for the default."""
    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(given.get("detectors"), str):
        given["detectors"] = (given["detectors"],)
    if given.get("combine") != "vote":
        given.setdefault("alert_rate", DEFAULT_ALERT_RATE)
    local = {name: given.pop(name) for name in given.keys() & LocalSettings.model_fields.keys()}
    try:
        return FitPlan.model_validate({**given, "local": local})
    except ValidationError as error:
        first = error.errors()[0]
        name = next(str(part) for part in first["loc"] if part != "local")
        raise InputError(f"{name} cannot be {first['input']!r}. {first['msg']}.") from None
