"""`farflung.evaluate`: how the federated model does on a labelled table, beside what it could replace."""

from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats
from coordinator.columns.agreement import Agreement, agree
from coordinator.fit.plan import DEFAULT_ALERT_RATE, fit_plan
from coordinator.sites import Progress, check_progress, silent
from farflung.api.fit import fit
from farflung.api.model import Model
from farflung.api.sources import as_sites, table_options, with_query
from farflung.api.tabular import Tabular
from farflung.evaluation.labelled import Labelled, read_labelled, with_sites
from farflung.evaluation.measures import Measures, measure
from farflung.evaluation.splitting import Split, deal, hold_out
from farflung.evaluation.verdict import verdict
from protocol.errors import InputError
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.columns import TableOptions, match_key
from protocol.messages.model import MAX_MODEL_SITES
from site_node.scoring.features import encode_rows
from site_node.tables.sampling import take_rows
from site_node.tables.table import Table

COMBINED, GLOBAL, FOREST = "combined", "global model", "IsolationForest"


@dataclass(frozen=True, eq=False)
class Evaluation(Tabular):
    """One record a model: the combined one, each site alone, and two that see the pooled rows."""

    measures: list[Measures]
    split: Split | Literal["given"]  # by a column
    marks: list[str]  # the labels that mean an anomaly
    test_rows: int
    test_anomalies: int
    verdict: str  # whether the combined model beats a site alone
    model: Model = field(repr=False)  # the combined one
    agreement: Agreement = field(repr=False)

    def __getitem__(self, model: str) -> Measures:
        return {each.model: each for each in self.measures}[model]

    def caption(self) -> str:
        return (
            f"{len(self.model.sites)} sites, {self.split} split. Of {self.test_rows:,} test rows, "
            f"{self.test_anomalies:,} are anomalies (label {', '.join(self.marks)})."
        )

    def remarks(self) -> list[str]:
        return self.agreement.remarks()

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}<p>{escape(self.verdict)}</p>"

    def records(self) -> list[dict[str, Any]]:
        return [each.record() for each in self.measures]

    def as_dict(self) -> dict[str, Any]:
        plain = {
            name: getattr(self, name) for name in ("split", "marks", "test_rows", "test_anomalies", "verdict")
        }
        return {**plain, "measures": self.records(), "model": self.model.as_dict()}


@dataclass(frozen=True)
class Experiment:
    """A labelled table, dealt out. Its tables hold only the columns that are measured."""

    sites: dict[str, Table]
    pooled: Table
    test: Table
    anomalous: NDArray[np.bool_]  # of the test rows
    agreement: Agreement

    def forest_scores(self, seed: int, alert_rate: float) -> tuple[Floats, float]:
        """IsolationForest's test scores, and the threshold that flags `alert_rate` in training."""
        from sklearn.ensemble import IsolationForest

        largest = float(np.finfo(np.float32).max)
        pooled, test = (
            encode_rows(table, self.agreement.space).clip(-largest, largest)
            for table in (self.pooled, self.test)
        )
        forest = IsolationForest(random_state=seed % (1 << 32)).fit(pooled)
        training = -forest.score_samples(pooled[: round(1_000 / alert_rate)])
        return -forest.score_samples(test), float(np.quantile(training, 1 - alert_rate))


def prepare(
    data: Labelled,
    sites: int,
    split: Split,
    test_share: float,
    seed: int,
    options: TableOptions,
    min_group: int = DEFAULT_MIN_GROUP,
) -> Experiment:
    if split not in ("random", "skewed"):
        raise InputError(f"split must be 'random' or 'skewed', not {split!r}.")
    if not isinstance(sites, int) or not 1 <= sites <= MAX_MODEL_SITES:
        raise InputError(f"sites must be from 1 to {MAX_MODEL_SITES}, not {sites!r}.")
    if not 0 < test_share < 1:
        raise InputError(f"test_share must be between 0 and 1, not {test_share!r}.")
    # Roles are settled on the whole table, where a column that counts rows still looks like one.
    with as_sites(data.table, min_group) as whole:
        agreement = whole.run(lambda job: agree(job, "fit", options, "standard"))
    measured = {match_key(column.name) for column in agreement.space.columns}
    table = data.table.narrowed(name for name in data.table.names if match_key(name) in measured)
    table = replace(table, from_array=True, ignored=())
    random = np.random.default_rng(seed)
    training, test = hold_out(data.anomalous, test_share, random)
    if len(training) < min_group:
        raise InputError(f"Only {len(training)} rows are left to train on. Choose a smaller test share.")
    pooled = take_rows(table, training)
    if data.sites:
        names, dealt = data.sites.levels, data.sites.codes[training].astype(np.int64)
    else:
        names = [f"site{site + 1}" for site in range(sites)]
        dealt = deal(encode_rows(pooled, agreement.space), sites, split, random)
    parts = {name: take_rows(pooled, np.flatnonzero(dealt == site)) for site, name in enumerate(names)}
    return Experiment(parts, pooled, take_rows(table, test), data.anomalous[test], agreement)


def evaluate(
    source: Any,
    label: Any,
    anomaly: Any = None,
    *,
    sites: int = 5,
    split: Split = "random",
    test_share: float = 1 / 3,
    seed: int = 0,
    progress: Progress = silent,
    **settings: Any,
) -> Evaluation:
    """Deal a labelled table out to sites and a test part, fit without the labels, and measure on the test.

    Parameters
    ----------
    source
        An array of shape (rows, columns), a data frame or a path.
    label, anomaly
        A column's name, or one label a row; and the label or labels of anomalies (the rarer of two, if None).
        A column that holds the labels is left out either way.
    split
        "random", or "skewed", which gives most of each of ten clusters to one site.
    **settings
        Those of `farflung.fit`, its reading options included. With `site`, the table's own sites serve.

    The combined model stands beside each site's alone, the paper's global model (one uniform model of the
    pooled rows), and IsolationForest on the pooled rows.
    """
    options = table_options(**{name: settings.pop(name, None) for name in TableOptions.model_fields})
    seed = fit_plan(seed=seed).local.seed
    check_progress(progress)
    progress("reading the table")
    (source,) = with_query(
        [source], {"query": settings.pop("query", None), "password_file": settings.pop("password_file", None)}
    )
    if (column := settings.pop("site", None)) is None:
        data = read_labelled(source, label, anomaly, options)
    else:
        unmeasured = options.model_copy(update={"ignore": (*options.ignore, str(column))})
        data = with_sites(read_labelled(source, label, anomaly, unmeasured), source, str(column), options)
    trial = prepare(
        data, sites, split, test_share, seed, options, settings.get("min_group", DEFAULT_MIN_GROUP)
    )

    scores: dict[str, Floats] = {}

    def fitted(name: str, tables: Any, **changes: Any) -> tuple[Model, Measures]:
        progress(f"fitting and testing: {name}")
        model = fit(tables, seed=seed, **settings | changes)
        scores[name] = model.scorer.scores(trial.test)
        return model, measure(name, trial.anomalous, scores[name])

    model, combined = fitted(COMBINED, trial.sites)
    measures = [combined]
    for site in (each.site for each in model.sites if each.detector):
        try:
            measures.append(fitted(f"{site} alone", trial.sites[site], epsilon=None)[1])
        except InputError:
            continue  # alone, it has no column to measure
    said = verdict(trial.anomalous, scores.pop(COMBINED), list(scores.values()))
    measures.append(fitted(GLOBAL, trial.pooled, combine="vote", epsilon=None)[1])
    progress(f"fitting and testing: {FOREST}")
    rate = settings.get("alert_rate") or DEFAULT_ALERT_RATE
    measures.append(measure(FOREST, trial.anomalous, *trial.forest_scores(seed, rate)))
    counts = len(trial.test), int(trial.anomalous.sum())
    return Evaluation(
        measures, "given" if data.sites else split, data.marks, *counts, said, model, trial.agreement
    )
