"""The scores that a noisy count may rest on: each from one row, without its labels, and the model alone."""

from anomaly_math.arrays import Floats
from protocol.messages.columns import match_key
from protocol.messages.model import FederatedModel, SolvingSet
from protocol.messages.schema import FREE_TEXT, TOO_FEW, Schema
from site_node.scoring.scorer import Scorer
from site_node.tables.table import Table
from site_node.worklists.misfits import fitted


def barred(model: FederatedModel | SolvingSet, schema: Schema) -> set[str]:
    """The model's columns that are labels here. A count must not tell whether some address occurs."""
    labels = (
        each for each in schema.columns if each.kind == "label" and each.note not in (TOO_FEW, FREE_TEXT)
    )
    return {match_key(each.name) for each in labels} & {match_key(each.name) for each in model.space.columns}


def countable_scores(model: FederatedModel | SolvingSet, site: str, schema: Schema, table: Table) -> Floats:
    """A column that is barred, or that the table lacks, is missing in every row."""
    keys = barred(model, schema)
    table = table.narrowed(name for name in table.names if match_key(name) not in keys)
    table = table.with_columns(column.name for column in model.space.columns)
    return Scorer(model).scores(fitted(table, model.space)[0], site)
