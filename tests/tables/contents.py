import pytest

from protocol.errors import InputError
from protocol.messages.columns import TableOptions
from site_node.tables.read import read_table


def contents(table):
    """Each column as a list, with None where a cell is missing."""
    columns = {name: [text.cell(i) for i in range(len(table))] for name, text in table.texts.items()}
    for name, values in zip(table.number_names, table.numbers.T.tolist(), strict=True):
        columns[name] = [None if value != value else value for value in values]
    assert sorted(columns) == sorted(table.names)
    assert table.numbers.dtype == float and table.numbers.flags.c_contiguous
    return {name: columns[name] for name in table.names}


def read(source, **options):
    return contents(read_table(source, TableOptions(**options)))


def ids(source, **options):
    table = read_table(source, TableOptions(**options))
    return table.ids and [table.ids.cell(i) for i in range(len(table))]


def refusal(source, **options):
    with pytest.raises(InputError) as caught:
        read(source, **options)
    return caught.value
