"""The figures that a report draws."""

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.compare.figures import Figures
from coordinator.compare.finding import Picture
from coordinator.compare.units import SD_PER_SPREAD
from coordinator.compare.wording import quoted
from protocol.messages.profile import CODES


def level_picture(figures: Figures, column: int) -> Picture:
    level, spread = figures.level.value[:, column], figures.spread.value[:, column]
    return Picture("Mean, give or take a standard deviation", figures.sites, level, SD_PER_SPREAD * spread)


def share_picture(figures: Figures, what: str, shares: Floats) -> Picture:
    return Picture(f"Values that are {what}", figures.sites, np.clip(shares, 0, 1), is_share=True)


def overview(figures: Figures, column: int) -> Picture:
    """The one figure that says most about a column. Its title is a word or two."""
    shares, title = figures.filled.value[:, column], "filled"
    if column in figures.values and not figures.describes_site[column]:
        labels, values = figures.values[column]
        at, is_number = int(np.argmax(figures.usual_shares[column].value)), figures.is_number[column]
        if not is_number or (column not in figures.measurements and at < len(CODES)):
            shares, title = (
                values.value[:, at],
                f"are {CODES[at]:g}" if is_number else quoted(str(labels[at])),
            )
    if title == "filled" and figures.is_number[column]:
        return Picture("mean", figures.sites, figures.level.value[:, column], figures.spread.value[:, column])
    return Picture(title, figures.sites, np.clip(shares, 0, 1), is_share=True)
