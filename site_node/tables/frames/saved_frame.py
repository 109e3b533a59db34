"""What pandas notes in an Arrow schema about the frame that it saved."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class SavedFrame:
    index: dict[str, object] = field(default_factory=dict)  # each level's label, by the column that holds it
    counter: tuple[object, range] | None = None  # an index of evenly spaced numbers has no column
    categories: frozenset[str] = frozenset()  # Parquet itself marks only categories that are text

    @classmethod
    def of(cls, schema: Any, rows: int) -> Self:
        """Other tools keep the notes while they drop rows and columns, so only what still fits counts."""
        unnamed = cls({name: None for name in schema.names if name.startswith("__index_level_")})
        with suppress(ValueError, LookupError, TypeError):  # there are none, or not as pandas writes them
            notes = schema.pandas_metadata
            columns = {
                each["field_name"]: each
                for each in notes["columns"]
                if schema.get_field_index(each["field_name"]) >= 0
            }
            index, counter = {}, None
            for level in notes["index_columns"]:
                if isinstance(level, str) and level in columns:
                    index[level] = columns[level]["name"]
                elif isinstance(level, dict) and (level["name"] or level["start"] or level["step"] != 1):
                    counted = range(level["start"], level["stop"], level["step"])
                    counter = (level["name"], counted) if len(counted) == rows else None
            categories = frozenset(name for name in columns if columns[name]["pandas_type"] == "categorical")
            return cls(index, counter, categories)
        return unnamed
