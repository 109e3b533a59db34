"""scikit-learn outlier estimators. They keep its signs: lower is more unusual, and -1 is an outlier."""

from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.columns.roles import Scale
from farflung.api.fit import fit
from farflung.api.model import Model
from farflung.api.top import top
from protocol.errors import InputError
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.columns import TableOptions
from protocol.messages.fit import Detector, DiversityIndex, QualityIndex
from protocol.messages.model import Combine
from protocol.messages.top import Weight
from site_node.tables.batch import column_names
from site_node.tables.frames.arrays import unmasked
from site_node.tables.read import read_table
from site_node.tables.table import Table


class _Detector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    model_: Model
    offset_: float

    def score_samples(self, X: Any) -> Floats:
        """The opposite of `model_.score`, of shape (rows,)."""
        check_is_fitted(self)
        rows = validate_data(self, unmasked(X), dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        return -self.model_.score(self._named(rows))

    def decision_function(self, X: Any) -> Floats:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Ints:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True  # a missing cell takes its column's mean
        return tags

    def _training_rows(self, X: Any) -> Any:
        return validate_data(
            self, unmasked(X), dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=2
        )

    def _named(self, rows: Floats) -> Table:
        """With a data frame's column names, so that reasons use them and `model_` can score its files."""
        table = read_table(rows, TableOptions(), "X")
        with suppress(AttributeError, InputError):  # there are none, or two differ only in spacing
            names = tuple(column_names(self.feature_names_in_))
            return replace(table, names=names, number_names=names)
        return table

    def _adopt(self, model: Model) -> Self:
        self.model_, self.offset_ = model, -1.0
        return self


class SolvingSetDetector(_Detector):
    """Flags the `n` training rows farthest from their `k` nearest neighbours, and new rows as far out.

    The parameters are those of `farflung.top`; `threshold`, if given, takes the place of `n`. With no more
    than `k` rows, `k_` is one less than the rows. `outliers_` lists the top rows with their reasons, and
    `model_` is the solving set, which holds raw rows.

    Examples
    --------
    >>> SolvingSetDetector(n=1, k=2).fit_predict([[0], [1], [3], [10]])
    array([ 1,  1,  1, -1])
    """

    def __init__(
        self,
        n: int = 10,
        k: int = 50,
        *,
        weight: Weight = "sum",
        threshold: float | None = None,
        scale: Scale = "standard",
        random_state: Any = 0,
    ) -> None:
        self.n = n
        self.k = k
        self.weight = weight
        self.threshold = threshold
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` has shape (rows, columns). `y` is not used."""
        rows = self._training_rows(X)
        self.k_ = min(self.k, len(rows) - 1) if isinstance(self.k, Integral) else self.k
        result = top(
            self._named(rows),
            self.n if self.threshold is None else None,
            self.k_,
            weight=self.weight,
            threshold=self.threshold,
            scale=self.scale,
            solving_set=True,
            seed=_seed(self.random_state),
        )
        assert result.model  # only a round limit or a daemon's cap leaves a search unfinished
        self.outliers_ = result.outliers
        return self._adopt(result.model)


class FederatedDetector(_Detector):
    """The federated model of Zhou et al. (2008), fitted on rows that each belong to a site.

    The parameters are those of `farflung.fit`, and `model_` is what that returns. If no site has `min_group`
    rows, the largest site's row count takes its place.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> FederatedDetector().fit(X, sites=["north", "south"] * 1000).predict([[0, 0, 0], [9, 9, 9]])
    array([ 1, -1])
    """

    def __init__(
        self,
        *,
        combine: Combine = "neighbours",
        alert_rate: float | None = None,
        scale: Scale = "standard",
        detectors: Detector | tuple[Detector, ...] | None = None,
        quality: QualityIndex = "silhouette",
        diversity: DiversityIndex = "adjusted-rand",
        alpha: float = 0.5,
        normal_share: float | None = None,
        groups: int | None = None,
        clusters: int | None = None,
        map_side: int | None = None,
        eps: float | None = None,
        min_points: int | None = None,
        min_group: int = DEFAULT_MIN_GROUP,
        random_state: Any = 0,
    ) -> None:
        self.combine = combine
        self.alert_rate = alert_rate
        self.scale = scale
        self.detectors = detectors
        self.quality = quality
        self.diversity = diversity
        self.alpha = alpha
        self.normal_share = normal_share
        self.groups = groups
        self.clusters = clusters
        self.map_side = map_side
        self.eps = eps
        self.min_points = min_points
        self.min_group = min_group
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sites: Any = None) -> Self:
        """`X` has shape (rows, columns). `sites` names each row's site; without it, there is one."""
        rows = self._training_rows(X)
        names = np.full(len(rows), "site1") if sites is None else np.asarray(sites).astype(str)
        if names.shape != (len(rows),):
            raise InputError(f"sites must name one site for each of the {len(rows):,} rows.")
        tables = {name: self._named(rows[names == name]) for name in dict.fromkeys(names.tolist())}
        settings = self.get_params()
        settings["seed"] = _seed(settings.pop("random_state"))
        if isinstance(self.min_group, Integral):
            settings["min_group"] = min(int(self.min_group), max(map(len, tables.values())))
        return self._adopt(fit(tables, **settings))


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(1 << 31))
