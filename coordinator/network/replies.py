"""Turns what a site sent into a checked reply, or into an error that names the site."""

from collections.abc import Mapping
from typing import cast

from protocol.codec import decode
from protocol.envelope import Envelope
from protocol.errors import FarflungError, InputError, JobLost, ProtocolError, SiteFailed, SiteRefused
from protocol.messages.base import ReplyT, Request
from protocol.messages.status import Failure

_GRAVEST_FIRST = (SiteFailed, InputError, SiteRefused, JobLost)


def joined(errors: Mapping[str, FarflungError]) -> FarflungError:
    """One error of the gravest kind, with a line for each site."""
    kind = min((type(error) for error in errors.values()), key=_GRAVEST_FIRST.index)
    text = "\n".join(str(error) for error in errors.values())
    return InputError(text) if kind is InputError else kind(text, errors)


def read_reply(name: str, request: Request[ReplyT], envelope: Envelope) -> ReplyT:
    """The checked reply. Raises the site's failure, or what is wrong with its answer."""
    try:
        if envelope.kind not in (Failure.__name__, request.reply_type.__name__):
            raise ProtocolError(f"sent {envelope.kind}")
        if envelope.kind != Failure.__name__:
            reply = cast(ReplyT, decode(envelope.body, request.reply_type))
            request.check(reply)
            return reply
        failure = decode(envelope.body, Failure)
    except (ProtocolError, ValueError, IndexError) as error:
        problem = f"bad answer to {type(request).__name__}: {_printable(str(error))}"
        raise SiteFailed(f"site {name}: {problem}", [name]) from None
    raise _as_error(name, failure)


def _as_error(name: str, failure: Failure) -> FarflungError:
    text = f"site {name}: {_printable(failure.text)}"
    if failure.cause == "input":
        return InputError(text)
    return {"refused": SiteRefused, "lost": JobLost}.get(failure.cause, SiteFailed)(text, [name])


def _printable(text: str) -> str:
    """A site's words must not steer the analyst's terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
