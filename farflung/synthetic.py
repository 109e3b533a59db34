"""The synthetic data of Zhou et al. (2008, section 4.1), rebuilt from their description."""

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats

COLUMNS = ("x1", "x2", "x3", "x4", "d1", "d2", "d3", "d4")


def zhou_table(normal: int = 5_000, anomalies: int = 100, seed: int = 0) -> tuple[Floats, NDArray[np.bool_]]:
    """Rows of four continuous and four discrete columns, in random order, and which are anomalies.

    Normal rows are skewed and drop off exponentially. Anomalies are uniform noise over the same range. The
    paper gives no parameters, so the scales are ours.
    """
    random = np.random.default_rng(seed)
    scales = np.array([1.0, 2.0, 5.0, 10.0, 1.0, 1.5, 2.0, 3.0])
    reach = np.log(max(normal, 2))  # about the largest of that many exponential draws
    rows = np.concatenate([random.exponential(size=(normal, 8)), random.uniform(0, reach, (anomalies, 8))])
    rows *= scales
    rows[:, 4:] = np.floor(rows[:, 4:])
    order = random.permutation(len(rows))
    return rows[order], order >= normal
