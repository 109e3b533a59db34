"""A model that scores new rows: the federated model of `fit`, or the solving set of `top`."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.columns.agreement import Agreement
from coordinator.fit.plan import FitPlan
from coordinator.fit.summary import SiteSummary, least_alike
from coordinator.sites import Traffic
from farflung.api.model_file import ModelFile, read_model, write_model
from farflung.api.sources import table_options, with_query
from farflung.api.table_arguments import ReadingArguments
from farflung.api.tabular import Tabular
from protocol.errors import InputError
from protocol.listing import some_of
from protocol.messages.base import FEW
from protocol.messages.columns import TableOptions, column_and_token, match_key
from protocol.messages.model import FederatedModel, SolvingSet
from site_node.output.filters import percent
from site_node.scoring.scorer import Scorer
from site_node.tables.read import read_chunks, site_name
from site_node.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Model(Tabular):
    """As a table, a federated model has one record a site. `agreement` and `traffic` are not saved."""

    fields = ("site", "rows", "detector", "groups", "quality", "diversity", "weight", "stretch", "alert_rate")

    stored: FederatedModel | SolvingSet
    options: TableOptions = field(default_factory=TableOptions)  # how the training tables were read
    plan: FitPlan | None = None
    sites: Sequence[SiteSummary] = ()  # those with a detector are `stored.members`, in order
    left_out: Sequence[str] = ()  # the sites that the user chose to go on without
    agreement: Agreement | None = None
    traffic: dict[str, Traffic] = field(default_factory=dict)
    one_owner: bool = True
    labels: Sequence[str] = ()  # the unmeasured columns that lists may show; the user ignored the others

    def score(self, rows: Any, *, site: str | None = None, **table: Unpack[ReadingArguments]) -> Floats:
        """One finite score a row, whatever the other rows. Higher is more unusual, and above 1 is flagged.

        `rows` is an array of shape (rows, columns), a data frame or a path. Columns match by name; an array's
        are c1, c2 and so on. `site` names the model's site that the rows come from, so that they are judged
        as that site's; a file named like one needs none. `table` takes the reading options of `farflung.fit`.
        """
        known = [each.site for each in self.sites]
        if site is not None and known and match_key(str(site)) not in map(match_key, known):
            raise InputError(
                f"The model has no site {site!r}. It has {some_of(known)}. For any other, give none."
            )
        if site is None and isinstance(rows, str | os.PathLike):
            site = site_name(rows)
        chunks = self.chunks(with_query([rows], table)[0], table_options(**table))
        return np.concatenate(
            [self.scorer.scores(chunk, None if site is None else str(site)) for chunk in chunks]
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `farflung.load`. An existing file is replaced whole or not at all."""
        write_model(path, ModelFile(**{name: getattr(self, name) for name in ModelFile.model_fields}))

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.stored)

    def __getstate__(self) -> dict[str, Any]:
        """For scikit-learn and Spark, which send models to other processes. The scorer is built again."""
        return {name: value for name, value in vars(self).items() if name != "scorer"}

    @property
    def alert_rate(self) -> float | None:
        """The share that it flags of rows like the training rows, from samples or noisy counts."""
        return self._over_sites(lambda each: each.alert_rate or each.rough_rate) if self.sites else None

    @property
    def alert_range(self) -> tuple[float, float] | None:
        """What that share can be, given the sites that flag too few rows to say how many."""
        if not self.sites:
            return None
        sure = self._over_sites(
            lambda each: 0 if each.alert_rate_at_most else each.alert_rate or each.rough_rate
        )
        return sure, sure + self._over_sites(lambda each: each.alert_rate_at_most)

    def _over_sites(self, rate: Callable[[SiteSummary], float | None]) -> float:
        sites = [each for each in self.sites if each.detector]
        return sum((rate(each) or 0) * each.rows for each in sites) / sum(each.rows for each in sites)

    @property
    def notes(self) -> list[str]:
        """Which sites the model does not speak for."""
        return [
            *(f"The job went on without site {name}." for name in self.left_out),
            *(
                f"Site {each.site} has {'too few' if each.rows else 'no'} rows, and took no part."
                for each in self.sites
                if not each.detector
            ),
        ]

    def column_names(self, kind: str) -> list[str]:
        """The columns that it needs: those of kind "number", or of kind "category"."""
        return [column.name for column in self.stored.space.columns if column.kind == kind]

    def reading_options(self, given: TableOptions) -> TableOptions:
        """The options for a table to score: those given, with what the model knows about its cells."""
        categories = tuple(self.column_names("category"))
        needed = set(map(match_key, categories))
        text = [name for name in self.options.text if match_key(name) in needed]
        columns = {match_key(column.name) for column in self.stored.space.columns}
        usual = [
            each
            for each in self.options.missing
            if match_key(column_and_token(each)[0] or "") in {"", *columns}
        ]
        missing = dict.fromkeys([*usual, *given.missing])
        known = {"missing": tuple(missing), "text": (*text, *given.text), "categories": categories}
        return given.model_copy(update=known | {"optional": (*self.options.optional, *given.optional)})

    def chunks(self, source: Any, given: TableOptions, name: str = "the table") -> Iterator[Table]:
        """A table's rows, a chunk at a time. The training tables' id column is used if this one has it."""
        needed = {"numbers": self.column_names("number"), "texts": self.column_names("category")}
        for chunk in read_chunks(source, self.reading_options(given), name, **needed, usual=self.options):
            if chunk.from_array:
                self._check_no_extra_column(chunk)
            yield chunk

    def _check_no_extra_column(self, array: Table) -> None:
        """An array's columns go by place, so one too many may have shifted all the others."""
        needed = {match_key(column.name) for column in self.stored.space.columns}
        known = needed | set(map(match_key, self.options.ignore))
        extra = [name for name in array.number_names if name not in known]
        if extra and needed <= set(array.names):
            raise InputError(
                f"{array.source} has {len(array.names)} columns, but the model has no {extra[0]}. "
                f"Give the same columns as in fitting, or ignore {extra[0]!r}."
            )

    def caption(self) -> str:
        stored = self.stored
        if isinstance(stored, SolvingSet):
            definition = stored.definition
            return f"Solving set of {len(stored.points):,} rows (k={definition.k}, {definition.weight})."
        rows, sites = sum(each.rows for each in self.sites if each.detector), len(stored.members)
        scope = f"{rows:,} rows at {sites} site{'s' * (sites != 1)}"
        return f"Federated model ({stored.combine}) of {scope}. {self.rate_sentence('It', 'them')}".rstrip()

    def rate_sentence(self, subject: str, training_rows: str) -> str:
        """How many of the training rows it flags, as exactly as the sites have told."""
        if not self.alert_range:
            return ""
        low, high = self.alert_range
        if self.plan and self.plan.alert_rate and any(each.counted for each in self.sites):
            return (
                f"{subject} aims to flag {percent(self.plan.alert_rate)} of {training_rows}. "
                f"The sites' noisy counts, which are rough for few alerts, give {percent(low, rough=True)}."
            )
        if high <= 1.5 * low:
            return f"{subject} flags {percent(self.alert_rate or 0, rough=True)} of {training_rows}."
        aim = f", aiming at {self.plan.alert_rate:.2%}" if self.plan and self.plan.alert_rate else ""
        return f"{subject} flags from {low:.2%} to {high:.2%} of {training_rows}{aim}."

    def remarks(self) -> list[str]:
        return self.notes + self.level_notes + (self.agreement.remarks() if self.agreement else [])

    @property
    def level_notes(self) -> list[str]:
        notes = []
        if spent := [each.site for each in self.sites if each.counted is False]:
            rest = (
                "the other sites' rows" if any(each.counted for each in self.sites) else "made-up rows alone"
            )
            notes.append(
                f"No noisy count came from {some_of(spent)}, so the alert level was set on {rest}. "
                "A release file gives none, and a daemon only a few for each row."
            )
        if any(each.drowned for each in self.sites):
            notes.append(
                "The sites have too few rows, or persons, to set this alert rate through the noise. The "
                "model may flag several times more or fewer. Worklists still put the worst rows first."
            )
        return notes

    @property
    def least_alike(self) -> str:
        """Which site is least like the others, or that none is, as a sentence. Empty for one site."""
        return least_alike(self.sites)

    def __repr__(self) -> str:
        return f"<Model: {' '.join([self.caption(), *self.remarks()])}>"

    def records(self) -> list[dict[str, Any]]:
        return [
            each.model_dump(include=set(self.fields)) | {"rows": "few" if each.rows == FEW else each.rows}
            for each in self.sites
        ]

    def as_dict(self) -> dict[str, Any]:
        published = self.agreement.published if self.agreement else {}
        return {
            "kind": self.stored.kind,
            "settings": self.plan and self.plan.model_dump(mode="json"),
            "level": self.stored.level,
            "alert_rate": self.alert_rate,
            "alert_range": self.alert_range and list(self.alert_range),
            "sites": [each.model_dump(exclude={"rough_rate"}) for each in self.sites],
            "left_out": list(self.left_out),
            "notes": self.notes + self.level_notes,
            "least_alike": self.least_alike,
            "columns": [role.as_dict() for role in self.agreement.roles] if self.agreement else [],
            "published": {name: each.model_dump() for name, each in published.items()},
            "bytes_sent": sum(each.bytes_sent for each in self.traffic.values()),
            "traffic": {name: each.as_dict() for name, each in self.traffic.items()},
        }


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `fit`, `top --save-model` or `Model.save` wrote."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected a model or its file's path, not a {type(path).__name__}. Models come from "
            "farflung.fit, or from farflung.top(..., solving_set=True).model."
        )
    return Model(**dict(read_model(path)))
