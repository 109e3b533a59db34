"""`farflung.fit`: agree on columns, then build the federated model."""

from collections.abc import Sequence
from typing import Any, Unpack

from coordinator.columns.agreement import agree
from coordinator.columns.roles import Scale
from coordinator.fit.federate import federate
from coordinator.fit.plan import fit_plan
from coordinator.sites import Job, Progress, check_progress, silent
from farflung.api.model import Model
from farflung.api.sources import as_sites, table_options
from farflung.api.table_arguments import TableArguments
from farflung.backends.published import privately
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.fit import Detector, DiversityIndex, QualityIndex
from protocol.messages.model import Combine


def fit(
    sources: Any,
    *,
    seed: int = 0,
    combine: Combine = "neighbours",
    alert_rate: float | None = None,
    scale: Scale = "standard",
    detectors: Detector | Sequence[Detector] | None = None,
    quality: QualityIndex = "silhouette",
    diversity: DiversityIndex = "adjusted-rand",
    alpha: float = 0.5,
    normal_share: float | None = None,
    groups: int | None = None,
    clusters: int | None = None,
    map_side: int | None = None,
    eps: float | None = None,
    min_points: int | None = None,
    epsilon: float | None = None,
    min_group: int = DEFAULT_MIN_GROUP,
    spark: str | None = None,
    progress: Progress = silent,
    **table: Unpack[TableArguments],
) -> Model:
    """Build a model that scores new rows, from summaries of each site's rows (Zhou et al. 2008).

    Parameters
    ----------
    sources
        An array of shape (rows, columns), a data frame or a path; a list of them, one a site; a dict of
        them by site name; or the sites of `farflung.connect`.
    combine
        "neighbours" finds a row ordinary if it is so at one site. "vote", the paper's rule, averages the
        sites' scores.
    alert_rate
        The share of the training rows that score above 1: 0.01 by default, but "vote" keeps the paper's
        threshold unless this is given.
    scale
        "standard" scales numbers by their mean and standard deviation over all sites; "none" does not.
    detectors, quality
        Each site tries "kmeans", "som" and "dbscan", and keeps the best by "silhouette", "davies-bouldin",
        "calinski-harabasz" or "dunn".
    diversity, alpha
        A site's weight is `alpha` parts its quality, and the rest its diversity by "adjusted-rand",
        "jaccard" or "fowlkes-mallows".
    normal_share, groups, clusters, map_side, eps, min_points
        The share of rows kept as normal, the most groups at a site, and the detectors' parameters. Each site
        chooses those that are not given.
    epsilon
        Publish each table with noise first, as a daemon at this privacy level would. No seed fixes it.
    min_group
        For tables on this machine, the fewest rows in a group. A daemon's own setting holds there.
    **table
        `id`, `ignore`, `missing` and the other Table options of the command line.

    Examples
    --------
    >>> import numpy as np
    >>> north, south = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> model = fit({"north": north, "south": south})
    >>> model.score([[0, 0, 0], [9, 9, 9]]) > 1
    array([False,  True])
    """
    check_progress(progress)
    plan = fit_plan(
        seed=seed,
        combine=combine,
        alert_rate=alert_rate,
        detectors=detectors,
        quality=quality,
        diversity=diversity,
        alpha=alpha,
        normal_share=normal_share,
        groups=groups,
        clusters=clusters,
        map_side=map_side,
        eps=eps,
        min_points=min_points,
    )
    options = table_options(**table)

    def run(job: Job) -> Model:
        progress("reading tables")
        agreement = agree(job, "fit", options, scale)
        stored, summaries = federate(job, agreement, plan, scale, progress)
        unused = tuple(role.name for role in agreement.roles if role.role in ("label", "ignored"))
        known = options.model_copy(update={"ignore": unused, "id": options.id or agreement.id})
        labels = tuple(role.name for role in agreement.roles if role.role == "label")
        return Model(
            stored,
            known,
            plan,
            summaries,
            sites.left_out,
            agreement,
            dict(job.traffic),
            job.one_owner,
            labels,
        )

    with as_sites(sources, min_group, spark, table) as sites:
        return privately(sites, epsilon, options).run(run)
