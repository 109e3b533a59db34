"""Spots a column that is constant but for rounding. Scaled up, that residue would outrank all else."""

import numpy as np

from site_node.tables.table import Floats

_SHARE = 1e-13  # of the value: some hundreds of roundings
_NEAR_ZERO = 1e-10  # what is left when amounts of up to a million cancel
_SAS_ZERO = 16.0**-65


def may_be_residue(mean: float, deviation: float) -> bool:
    """Spares most columns a look at their cells."""
    return 0 < deviation <= max(abs(mean) * 1e-7, _NEAR_ZERO)


def is_residue(values: Floats) -> bool:
    """Whether the values stand for one number: 0.3 and 0.1 + 0.2, or 0 and 5.6e-17. NaN is a gap."""
    values = values[~np.isnan(values)]
    low, high = float(values.min()), float(values.max())
    size = max(-low, high)
    if high - low <= size * _SHARE:
        return True
    if size < _NEAR_ZERO:  # without zeros among them, these are measurements in a large unit
        zeros = (values == 0) | np.isclose(values, _SAS_ZERO, rtol=1e-3, atol=0)
        return bool(zeros.mean() >= 0.25)
    if high - low > size * 1e-7 or size > 1e38:
        return False
    single = np.float32(low)  # some cells went through single precision: 0.3 and 0.30000001192092896
    return {low, high} == {float(single), float(str(single))} and bool(np.isin(values, [low, high]).all())


def without_residue(value: float) -> float:
    return value if abs(value) >= _NEAR_ZERO else 0.0
