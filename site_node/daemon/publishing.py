"""Joins a site's settings and files to the code that publishes, for the daemon and for its operator."""

from contextlib import suppress
from functools import partial

from protocol.errors import InputError, SiteRefused
from protocol.messages.release import Release
from protocol.messages.standing import Standing
from site_node.daemon.schema_file import mark_published, read_schema
from site_node.daemon.source import Snapshot
from site_node.privacy.ledger import Ledger
from site_node.privacy.publisher import Publisher
from site_node.privacy.state import DiskStore
from site_node.settings import SiteSettings


def store_of(settings: SiteSettings, ledger: Ledger) -> DiskStore:
    path, marked = settings.schema_path, False
    if not settings.state_path.exists():
        with suppress(InputError):  # a schema that cannot be read stops the site before it publishes
            marked = bool((file := read_schema(path)) and file.published)
    return DiskStore(settings.state_path, ledger, marked, partial(mark_published, path))


def publisher_of(settings: SiteSettings, snapshot: Snapshot, ledger: Ledger) -> Publisher:
    store = store_of(settings, ledger)
    return Publisher(settings.name, snapshot.rows, store, settings.epsilon, settings.min_group)


def whole_release(publisher: Publisher) -> tuple[Release, Standing]:
    """The release as it may leave, which is not with a column or a value that the operator has taken back."""
    release, standing = publisher.release()
    if release.declared.withdrawn_in(publisher.rows.schema):
        raise SiteRefused(
            "its release holds a column or a value that it no longer offers. "
            "Its operator can publish afresh with `farflung site renew`"
        )
    return release, standing
