"""CURVE keys, written as hexadecimal, and the public cards that carry them between organisations."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import zmq
from pydantic import model_validator
from zmq.utils import z85

from protocol.errors import InputError
from protocol.settings import Address, Name, PublicKey, Settings

_HEADING = "farflung secret key, version 1"


@dataclass(frozen=True)
class KeyPair:
    secret: bytes = field(repr=False)

    @cached_property
    def public(self) -> str:
        return bytes(z85.decode(zmq.curve_public(z85.encode(self.secret)))).hex()

    @classmethod
    def generate(cls) -> Self:
        return cls(z85.decode(zmq.curve_keypair()[1]))

    def save(self, path: Path) -> None:
        """Private from its first byte, and never written over another key."""
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(f"{_HEADING}\n{self.secret.hex()}\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            text, mode = path.read_text(errors="replace"), path.stat().st_mode
        except OSError as error:
            raise InputError(f"cannot read the secret key {path}: {error.strerror}") from None
        if os.name == "posix" and mode & 0o077:
            raise InputError(f"other users may read or change the secret key {path}. Run: chmod 600 {path}")
        if not (found := re.fullmatch(_HEADING + r"\s+([0-9a-f]{64})\s*", text)):
            raise InputError(f"{path} is not a secret key that this version of farflung made")
        return cls(bytes.fromhex(found[1]))


class CoordinatorCard(Settings):
    """All that a site needs to know of a coordinator."""

    name: Name
    key: PublicKey


class SiteCard(Settings):
    """All that a coordinator needs to know of a site."""

    name: Name
    key: PublicKey
    address: Address | None = None  # where the coordinator dials the site
    listen: Address | None = None  # or where it waits for a site that dials out

    @model_validator(mode="after")
    def _one_direction(self) -> Self:
        if (self.address is None) == (self.listen is None):
            raise ValueError("give either `address` or `listen`")
        return self
