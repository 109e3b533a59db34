"""Trims what surrounds the rows of a text file: stated lines at either end, and stray separators."""

from collections.abc import Iterator

from site_node.tables.layout.header import is_remark

SEPARATORS = "\t;|, "  # the earlier wins a tie: 1,5;2,5 is two numbers


def without_first_lines(blocks: Iterator[str], count: int) -> Iterator[str]:
    """They are left blank, so that the other lines keep their numbers."""
    for block in blocks:
        if count:
            *skipped, rest = block.split("\n", min(count, len(block)))
            block, count = "\n" * len(skipped) + rest, count - len(skipped)
        yield block


def without_last_rows(blocks: Iterator[str], count: int) -> Iterator[str]:
    """Blank lines do not count."""
    held = ""
    for block in blocks:
        held += block
        end, lacking = len(held), count
        while lacking and end:
            start = held.rfind("\n", 0, end - 1) + 1
            lacking -= bool(held[start:end].strip(SEPARATORS + '\n"'))
            end = start
        if end:
            yield held[:end]
            held = held[end:]


def padding_of(text: str, separator: str) -> str:
    """A spreadsheet that took semicolons for text saves each line with commas after it, and the reverse."""
    lines = [
        line
        for line in text.lstrip("\n").split("\n", 200)[:-1]
        if separator in line and not is_remark([line])
    ]
    telling = lines[:1] + [line for line in lines if not line.strip(SEPARATORS)]
    others = ",;".replace(separator, "") if separator != " " else ""
    return "".join(other for other in others if any(line.endswith(other) for line in telling))


def without_padding(text: str, padding: str) -> str:
    return "\n".join([line.rstrip(padding) for line in text.split("\n")]) if padding else text
