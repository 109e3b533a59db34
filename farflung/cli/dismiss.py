"""`farflung site dismiss`."""

from pathlib import Path
from typing import Annotated

import typer

from protocol.errors import InputError
from protocol.listing import some_of


def dismiss(
    site: Annotated[Path, typer.Argument(metavar="SITE.toml", help="The site's settings, or its folder.")],
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID...", help="Without an id column, rows of the latest worklist."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Ids, one a line, or lines of a worklist.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="List these rows again.")] = False,
) -> None:
    """Keep checked rows off this site's later worklists, until their cells change. The daemon may be running.

    Example: farflung site dismiss north/site.toml P-0041 P-0107
    """
    import sqlite3

    from site_node.output.filters import counted
    from site_node.settings import read_site, site_file
    from site_node.worklists.checked import Line, read_lines
    from site_node.worklists.memory import remembering

    if not ids and not file:
        raise InputError("Name the rows that were checked: give their ids, or --from FILE.")
    settings = read_site(site_file(site))
    lines = [*map(Line, ids or ()), *(read_lines(file, settings.id) if file else ())]
    if not (memory_file := settings.memory_path).exists():
        raise InputError(
            f"{settings.name} has listed no rows yet. They can be dismissed after the next `score`."
        )
    try:
        with remembering(memory_file) as memory:
            ours = {None, settings.name, *memory.names()}
            own = [line for line in lines if line.site in ours]
            if lines and not own:
                raise InputError(f"{file} lists rows of site {lines[0].site}, and this is {settings.name}.")
            count, unknown = memory.dismiss(own, undo)
    except sqlite3.Error as error:
        raise InputError(f"Cannot change {memory_file}: {error}.") from None
    print(f"{'Brought back' if undo else 'Dismissed'} {counted(count, 'row')} at {settings.name}.")
    if unknown:
        names = some_of([line.id or f"row {line.row}" for line in unknown])
        source = "them" if settings.id else "numbers in the column `row`, as this site has no id,"
        raise InputError(
            f"No listed row matches {names}. Take {source} from the latest worklist, as written there."
        )
