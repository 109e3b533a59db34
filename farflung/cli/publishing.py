"""`farflung site schema`, `publish`, `export` and `renew`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farflung.cli import options
from farflung.cli.output import note, print_json, print_table, printable
from protocol.errors import InputError

if TYPE_CHECKING:
    from protocol.messages.schema import Declared
    from protocol.messages.standing import Standing

SiteFile = Annotated[Path, typer.Argument(metavar="SITE.toml", help="The site's settings, or its folder.")]


def schema(
    site: SiteFile,
    draft: Annotated[
        bool, typer.Option("--draft", help="Draft it again from the table. Columns that you edited stay.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show the columns that this site declares. A schema that its daemon drafted gets its categories' values.

    Example: farflung site schema north/site.toml
    """
    from farflung.admin.publishing import checked_schema
    from site_node.daemon.source import offered
    from site_node.settings import read_site, site_file

    settings = read_site(site_file(site))
    file, is_new = checked_schema(settings, draft)
    columns = offered(settings, file).columns
    if as_json:
        read = {"decimal": settings.decimal or file.decimal, "missing": settings.missing}
        print_json({"site": settings.name, **read, "columns": [each.model_dump() for each in columns]})
    else:
        print_table(schema_records(columns))
    note(f"{'Drafted' if is_new else 'This is'} {settings.schema_path}. Coordinators may see all of it.")
    if file.published:
        note("The site has published. A change reaches `fit` and `compare` with `farflung site renew`.")


def publish(site: SiteFile) -> None:
    """Publish the rows that are waiting, without waiting for more. No row is published twice.

    Example: farflung site publish north/site.toml
    """
    from farflung.admin.publishing import publishing, too_few
    from site_node.settings import read_site, site_file

    settings = read_site(site_file(site))
    with publishing(settings) as publisher:
        _, standing = publisher.release(hurry=True)
    if not standing.rows and not standing.advice:
        raise InputError(too_few(settings))
    print_standing(settings.name, standing)


def export(
    site: SiteFile,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="NAME.release", help="The file to write.")
    ],
) -> None:
    """Write the site's release as a file, for `fit` and `compare`. It is the one that its daemon serves.

    Example: farflung site export north/site.toml -o north.release
    """
    from farflung.admin.publishing import publishing, too_few
    from site_node.daemon.publishing import whole_release
    from site_node.settings import read_site, site_file
    from site_node.stand_in.release_file import SUFFIX, write_release

    if output.suffix.lower() != SUFFIX:
        raise InputError(f"Name the file NAME{SUFFIX}, since `fit` and `compare` know a release by that.")
    settings = read_site(site_file(site))
    with publishing(settings) as publisher:
        release, standing = whole_release(publisher)
    if not release.batches:
        raise InputError(f"{settings.name} has nothing to export. {standing.advice or too_few(settings)}")
    write_release(output, release)
    print_standing(settings.name, standing)
    note(f"Wrote {output}.")


def renew(site: SiteFile) -> None:
    """Draft the schema again and publish the whole table afresh. Rows that were published before pay again.

    Example: farflung site renew north/site.toml
    """
    from farflung.admin import publishing
    from site_node.daemon.source import offered
    from site_node.settings import read_site, site_file

    settings = read_site(site_file(site))
    file, before, standing = publishing.renew(settings)
    print_table(schema_records(offered(settings, file).columns))
    print()
    print_standing(settings.name, standing)
    print(f"Before, that was {before:.1f}. With all their counts, rows may come to {standing.promised:.1f}.")
    print("Models fitted earlier still expect the old cells. Ask the analyst to run `farflung fit` again.")


def print_standing(name: str, standing: "Standing") -> None:
    covered = f"The release of {name} covers {standing.rows:,} rows, the latest from {standing.date}."
    waiting = f" {standing.waiting:,} rows are waiting." if standing.waiting else ""
    print(printable((covered if standing.rows else f"{name} has no release.") + waiting))
    if standing.advice:
        print(f"{standing.advice}.")
    if standing.spent:
        print(f"The most that any row has cost is epsilon {standing.spent:.1f}.")


def schema_records(columns: Sequence["Declared"]) -> list[dict[str, Any]]:
    def declared(column: "Declared") -> str:
        if column.kind == "number":
            return f"centre {column.centre:g}, scale {column.scale:g} {column.unit or ''}".strip()
        return ", ".join(column.values) or "no value is named" if column.kind == "category" else column.note

    return [{"column": each.name, "kind": each.kind, "declares": declared(each)} for each in columns]
