"""What the operator of a new site should know about its table."""

import numpy as np

from protocol.messages.schema import LOOKS, PERSONAL
from site_node.daemon.schema_file import SchemaFile
from site_node.settings import SiteSettings
from site_node.tables.declared import column_as_text
from site_node.tables.table import Table


def remarks_on(settings: SiteSettings, schema: SchemaFile, table: Table) -> list[str]:
    remarks = []
    if not settings.id:
        cost = (
            "a known person's new rows from old, and does not count them as arrived"
            if settings.person
            else "new rows from old, and publishes only once"
        )
        remarks.append(
            f"It has no id column, so it cannot tell {cost}. "
            "If a column names each row for good, set `id` in site.toml."
        )
    labels = [each.name for each in schema.columns if getattr(each, "note", "") in (LOOKS["id"], PERSONAL)]
    candidates = () if settings.person else filter(None, [settings.id, *labels])
    if person := next((name for name in candidates if repeats(table, name, settings.min_group)), None):
        remarks.append(
            f"Several rows share each {person}. Privacy is for each row: to give it to each person instead, "
            f'set person = "{person}" in site.toml before the first job.'
        )
    if schema.too_few_rows:
        remarks.append(
            f"It has under {settings.min_group} rows, and publishes nothing until it has that many."
        )
    return remarks


def repeats(table: Table, name: str, fewest_values: int = 1) -> bool:
    text = column_as_text(table, name)
    return text is not None and fewest_values <= len(text.levels) < int(np.count_nonzero(text.codes >= 0))
