"""The failures that a user can act on. Each carries the command's exit code."""

from collections.abc import Iterable
from typing import Any


class FarflungError(Exception):
    """Base of every error that farflung raises on purpose."""

    exit_code = 2

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling skips `__init__`, whose arguments differ from `args` in some subclasses."""
        return _rebuild, (type(self), self.args), vars(self)


def _rebuild(kind: type[FarflungError], arguments: tuple[Any, ...]) -> FarflungError:
    return kind.__new__(kind, *arguments)


class InputError(FarflungError, ValueError):
    """Bad usage or input.

    `public` is the wording that may cross the wire. Give it whenever `message` quotes a cell or a path.
    """

    def __init__(self, message: str, *, public: str | None = None) -> None:
        super().__init__(message)
        self.public = public or message


class Advice(UserWarning):
    """Something about a table that its user should check. Commands print it themselves."""


class ProtocolError(FarflungError):
    """A peer sent something that the protocol does not allow."""

    exit_code = 3


class SiteError(FarflungError):
    """A failure at the sites that `sites` names."""

    def __init__(self, message: str, sites: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.sites = tuple(sites)


class SiteFailed(SiteError):
    """A site is unreachable, or it failed."""

    exit_code = 3


class JobLost(SiteFailed):
    """A site no longer holds the job's state, as after a restart. The job can start again."""


class SiteRefused(SiteError):
    """A site's policy or keys do not permit the request."""

    exit_code = 4
