"""How well scores find known anomalies."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats

_CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class Measures:
    """On the anomaly class, but for `normal_f`, the figure that Zhou et al. appear to report."""

    model: str
    precision: float
    recall: float
    f: float
    roc_auc: float
    average_precision: float
    normal_f: float
    flagged: float  # the share of the test rows
    roc: Floats = field(repr=False)  # points of (false-alarm rate, recall)
    precision_recall: Floats = field(repr=False)  # points of (recall, precision)

    def record(self) -> dict[str, str | float]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, np.ndarray)}


def measure(model: str, anomalous: NDArray[np.bool_], scores: Floats, threshold: float = 1.0) -> Measures:
    from sklearn import metrics

    flags = scores > threshold
    precision, recall, f, _ = metrics.precision_recall_fscore_support(anomalous, flags, zero_division=0)
    false_alarms, recalls, _ = metrics.roc_curve(anomalous, scores)
    precisions, at_recalls, _ = metrics.precision_recall_curve(anomalous, scores, drop_intermediate=True)
    return Measures(
        model=model,
        precision=float(precision[1]),
        recall=float(recall[1]),
        f=float(f[1]),
        roc_auc=float(metrics.auc(false_alarms, recalls)),
        average_precision=float(metrics.average_precision_score(anomalous, scores)),
        normal_f=float(f[0]),
        flagged=float(flags.mean()),
        roc=_thinned(false_alarms, recalls),
        precision_recall=_thinned(at_recalls[::-1], precisions[::-1]),
    )


def _thinned(x: Floats, y: Floats) -> Floats:
    """Enough of a curve to draw it."""
    kept = np.unique(np.linspace(0, len(x) - 1, _CURVE_POINTS).round().astype(int))
    return np.column_stack([x[kept], y[kept]])
