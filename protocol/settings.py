"""What site.toml, cluster.toml and cards share: names, addresses, keys, and reading them from TOML."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from protocol.errors import InputError


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


def _port_in_range(address: str) -> str:
    if not 0 < host_and_port(address)[1] < 1 << 16:
        raise ValueError("expected a port from 1 to 65535")
    return address


Name = Annotated[
    str, _matching(r"[^\x00-\x1f\x7f/\\]{1,100}", "a name of 1 to 100 characters, without slashes")
]
PublicKey = Annotated[str, _matching(r"[0-9a-f]{64}", "a public key of 64 hexadecimal digits")]
Address = Annotated[
    str,
    _matching(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):[0-9]{1,5}", "HOST:PORT, such as 127.0.0.1:7600"),
    AfterValidator(_port_in_range),
]


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


class Settings(BaseModel):
    """A misspelt setting is an error, since it could be a limit that someone relies on."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Versioned(Settings):
    version: Literal[1] = 1


SettingsT = TypeVar("SettingsT", bound=Settings)


def checked(kind: type[SettingsT], values: dict[str, Any], origin: object) -> SettingsT:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            problem = "no such setting"
        elif first["type"] == "tuple_type":
            problem = 'expected a list, such as ["a", "b"], or [[blocks]] in double brackets'
        elif first["loc"] == ("version",):
            problem = "this file is for another version of farflung"
        raise InputError(": ".join([str(origin), *map(str, first["loc"]), problem])) from None


def read_settings(kind: type[SettingsT], path: Path) -> SettingsT:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return checked(kind, values, path)
