"""Says in words whether the combined model beats a site alone."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats


def verdict(anomalous: NDArray[np.bool_], combined: Floats, alone: Sequence[Floats]) -> str:
    """By ROC-AUC, against the sites' mean. The 95% margin is for the draw of test rows (DeLong 1988)."""
    from scipy.stats import t

    if len(alone) < 2:
        return "With fewer than two sites, there is nothing to combine."
    if (fewest := min(int(anomalous.sum()), int((~anomalous).sum()))) < 2:
        return "There are too few test rows to say whether the combined model beats a site alone."
    ours, theirs = _wins(anomalous, combined), np.mean([_wins(anomalous, each) for each in alone], axis=0)
    gains = ours - theirs
    error = math.sqrt(sum(gains[rows].var(ddof=1) / rows.sum() for rows in (anomalous, ~anomalous)))
    gain, margin = gains[anomalous].mean(), max(t.ppf(0.975, fewest - 1) * error, 0.0005)
    figures = (
        f"ROC-AUC {ours[anomalous].mean():.3f} against {theirs[anomalous].mean():.3f} for the average site, "
        f"a difference of {gain:+.3f} ± {margin:.3f}."
    )
    if abs(gain) <= margin:
        return f"The difference between the combined model and a site alone is within noise: {figures}"
    return f"The combined model {'beats' if gain > 0 else 'does worse than'} a site alone: {figures}"


def _wins(anomalous: NDArray[np.bool_], scores: Floats) -> Floats:
    """For each row, the share of the other class against which it is ranked rightly. Ties count half."""
    from scipy.stats import rankdata

    ranks, wins = rankdata(scores), np.empty(len(scores))
    wins[anomalous] = (ranks[anomalous] - rankdata(scores[anomalous])) / (~anomalous).sum()
    wins[~anomalous] = 1 - (ranks[~anomalous] - rankdata(scores[~anomalous])) / anomalous.sum()
    return wins
