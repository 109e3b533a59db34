"""`farflung.top`: agree on columns, search, and explain the rows found."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack

from coordinator.columns.agreement import Agreement, agree
from coordinator.columns.roles import Scale
from coordinator.sites import Job, Progress, Sites, check_progress, silent
from coordinator.top.every_row import every_row
from coordinator.top.explain import explain
from coordinator.top.loop import solving_set as solving_set_loop
from coordinator.top.plan import Method, TopPlan
from coordinator.top.standings import Standings
from farflung.api.checked import CheckedRows, checked_at, top_unchecked
from farflung.api.sources import as_sites, table_options
from farflung.api.table_arguments import TableArguments
from farflung.api.top_result import TopResult
from farflung.backends.embedded import EmbeddedSites
from farflung.backends.spark import on_spark
from protocol.errors import InputError, SiteRefused
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.top import Weight
from site_node.jobs.memory import check_room_for_results

if TYPE_CHECKING:
    from farflung.api.model import Model

SearchMethod = Callable[[Job, Standings], bool]


class CapReached(SiteRefused):
    """A site refused in the middle of `top`. `partial` is what was found until then, and is not exact."""

    def __init__(self, refusal: SiteRefused, partial: TopResult) -> None:
        super().__init__(str(refusal), refusal.sites)
        self.partial = partial


def top(
    sources: Any,
    n: int | None = None,
    k: int = 50,
    *,
    weight: Weight = "sum",
    threshold: float | None = None,
    method: Method = "solving-set",
    scale: Scale = "standard",
    solving_set: bool = False,
    max_rounds: int | None = None,
    seed: int = 0,
    min_group: int = DEFAULT_MIN_GROUP,
    spark: str | None = None,
    buckets: int | None = None,
    checked: CheckedRows = None,
    progress: Progress = silent,
    **table: Unpack[TableArguments],
) -> TopResult:
    """Find exactly the rows that are farthest from their k nearest neighbours, over all sites.

    Parameters
    ----------
    sources
        An array of shape (rows, columns), a data frame or a path; a list of them, one a site; a dict of
        them by site name; or the sites of `farflung.connect`. A Spark DataFrame is searched on Spark.
    n, threshold
        How many rows to report (10 by default), or else the weight that a row must exceed.
    k, weight
        A row weighs the "sum", the "mean" or the "kth" of the distances to its k nearest other rows.
    method
        "solving-set", "published", "nested-loop", "index" or "cell". All give the same answer.
    scale
        "standard" scales numbers by their mean and standard deviation over all sites; "none" does not.
    solving_set
        Also build `result.model`, which scores new rows. It holds raw rows.
    max_rounds
        Stop after this many rounds, with `exact` false if more were needed.
    spark, buckets
        The master that reads and searches the paths, and the count of hash buckets in its nested loop.
    checked
        Ids to leave out of the list, or the path of a file of them or of an earlier list.
    **table
        `id`, `ignore`, `missing` and the other Table options of the command line.

    Examples
    --------
    >>> result = top([np.array([0.0, 1.0]), np.array([3.0, 10.0])], n=1, k=2, scale="none")
    >>> result.outliers[0].site, result.outliers[0].row, result.outliers[0].weight
    ('site2', 1, 16.0)
    """
    check_progress(progress)
    n = 10 if n is None and threshold is None else n
    plan = TopPlan(
        n, threshold, k, weight, method, scale, table_options(**table), solving_set, max_rounds, seed
    )
    with as_sites(sources, min_group, spark, table) as sites:
        search = _search_for(plan.method, sites, buckets)

        def run(plan: TopPlan) -> TopResult:
            return sites.run(lambda job: _run(job, plan, search, list(sites.left_out), progress))

        return top_unchecked(run, plan, checked_at(sites, checked, plan.options.id))


def _search_for(method: Method, sites: Sites, buckets: int | None) -> SearchMethod:
    if method == "nested-loop" and on_spark(sites):
        from farflung.backends.spark.nested_loop import nested_loop

        return nested_loop(buckets)
    if buckets is not None:
        raise InputError("--buckets serves only --method nested-loop on Spark.")
    if method in ("index", "cell") and not isinstance(sites, EmbeddedSites):
        raise InputError(
            f"--method {method} needs all rows on this machine. The default gives the same answer."
        )
    return solving_set_loop if method in ("solving-set", "published") else every_row


def _run(job: Job, plan: TopPlan, search: SearchMethod, left_out: list[str], progress: Progress) -> TopResult:
    progress("reading tables")
    agreement = agree(job, "top", plan.options, plan.scale)
    rows = sum(agreement.rows.values())
    if plan.k >= rows:
        raise InputError(f"k is {plan.k}, but the sites hold only {rows} rows in all. Choose k under {rows}.")
    check_room_for_results(min(plan.n or 0, rows), len(agreement.space.columns))
    progress(f"searching {rows:,} rows")
    standings = Standings(plan, agreement, progress)
    caveats = [f"The job went on without site {', '.join(left_out)}."] if left_out else []
    refusal, finished = None, False
    try:
        finished = search(job.regrouped(), standings)
    except SiteRefused as error:
        if plan.method == "nested-loop" and not any(each.rows for each in job.traffic.values()):
            raise  # it is refused whole, before it starts
        refusal = error
    if not finished:
        caveats.append(str(refusal or f"The search stopped after round {plan.max_rounds}, its limit."))
    if standings.leaders.unsettled.any():
        caveats.append("The weights are estimates, since exact ones would expose more rows.")
    keys, points, weights = standings.answer()
    result = TopResult(
        outliers=explain(job, plan.definition, keys, weights),
        caveats=caveats,
        left_out=left_out,
        plan=plan,
        agreement=agreement,
        history=standings.rounds,
        traffic=dict(job.traffic),
        one_owner=job.one_owner,
        points=points,
        candidate_points=standings.members()[0],
        model=_model(standings, agreement) if plan.solving_set and finished else None,
    )
    if refusal:
        raise CapReached(refusal, result)
    return result


def _model(standings: Standings, agreement: Agreement) -> "Model":
    from farflung.api.model import Model
    from protocol.messages.model import SolvingSet

    plan = standings.plan
    # Scores above 1 are flagged, and the n-th row must be, so the level sits just under its weight.
    level = standings.answer()[2][-1] * (1 - 1e-12) if plan.threshold is None else plan.threshold
    points, weights = standings.members()
    stored = SolvingSet(
        space=agreement.space,
        definition=plan.definition,
        points=points,
        weights=weights,
        level=level or 1e-12 * (weights.max() or 1.0),
    )
    return Model(stored, options=plan.options.model_copy(update={"id": plan.options.id or agreement.id}))
