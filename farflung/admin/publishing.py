"""What an operator does with a site's schema and release. The site's daemon may be running."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from protocol.errors import InputError
from protocol.messages.standing import Standing
from site_node.daemon.publishing import publisher_of
from site_node.daemon.schema_file import SchemaFile, drafted, read_schema, schema_for
from site_node.daemon.source import Snapshot
from site_node.privacy.ledger import DiskLedger
from site_node.privacy.publisher import Publisher
from site_node.settings import SiteSettings


def checked_schema(settings: SiteSettings, again: bool) -> tuple[SchemaFile, bool]:
    """The schema, and whether it was drafted now. A daemon's own draft gets its categories' values."""
    file = read_schema(settings.schema_path)
    if file and file.checked and not again and (file := schema_for(settings)).checked:
        return file, False
    kept = file.edited() if file else {}
    if file and not again:
        kept |= {
            key: each for key, each in file.declared.by_name.items() if each.kind != "category" or each.values
        }
    file = drafted(settings, kept, file, by_operator=True)
    file.write(settings.schema_path)
    return file, True


@contextmanager
def publishing(settings: SiteSettings, file: SchemaFile | None = None) -> Iterator[Publisher]:
    snapshot = Snapshot(settings, file or schema_for(settings))
    with closing(DiskLedger(settings.ledger, for_daemon=False)) as ledger:
        yield publisher_of(settings, snapshot, ledger)


def renew(settings: SiteSettings) -> tuple[SchemaFile, float, Standing]:
    """The new schema, the most that a row had cost before, and how the site stands now."""
    earlier = read_schema(settings.schema_path)
    file = drafted(settings, earlier.edited() if earlier else {}, earlier, by_operator=True)
    with publishing(settings, file) as publisher:
        if not publisher.has_enough():
            raise InputError(too_few(settings))
        file.write(settings.schema_path)
        return file, *publisher.renew()


def too_few(settings: SiteSettings) -> str:
    unit = "persons" if settings.person else "rows with an id" if settings.id else "rows"
    return f"{settings.name} has under {settings.min_group} {unit} (min_group), which is too few to publish."
