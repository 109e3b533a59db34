"""Brute force over the pooled rows. It shares no code with the product."""

import math

import numpy as np
import pytest


def standardised(rows):
    deviation = rows.std(axis=0)
    return (rows - rows.mean(axis=0)) / np.where(np.ptp(rows, axis=0) > 0, deviation, 1)


def distances_to(rows, point):
    differences = rows - point
    largest = np.abs(differences).max(initial=0)
    if largest > 1e100 or 0 < np.abs(differences[differences != 0]).min(initial=1) < 1e-100:
        return np.array([math.hypot(*each) for each in differences])
    return np.sqrt((differences**2).sum(axis=1))


def weight_against(rows, point, k, weight="sum"):
    nearest = np.sort(distances_to(rows, point))[:k].tolist()
    total = 0.0
    for distance in nearest:
        total += distance
    return {"sum": total, "mean": total / k, "kth": nearest[-1]}[weight]


def weights(rows, k, weight="sum"):
    return np.array(
        [weight_against(np.delete(rows, at, axis=0), row, k, weight) for at, row in enumerate(rows)]
    )


def ranking(parts, k, weight="sum", scale="none"):
    """(site number, row, weight) of every row, heaviest first."""
    rows = np.concatenate(parts)
    found = weights(standardised(rows) if scale == "standard" else rows, k, weight)
    places = [(site, row) for site, part in enumerate(parts) for row in range(len(part))]
    return sorted(
        ((*place, each) for place, each in zip(places, found, strict=True)), key=lambda each: -each[2]
    )


def assert_same_top(result, expected, n, *, exact_ties=True):
    """Where rounding may decide a tie, any of the tied rows will do."""
    sites = list(result.agreement.rows)
    found = [(sites.index(each.site), each.row) for each in result.outliers]
    found_weights = [each.weight for each in result.outliers]
    assert result.exact
    assert found_weights == pytest.approx([each[2] for each in expected[:n]], rel=1e-9, abs=0)
    if exact_ties:
        assert found == [each[:2] for each in expected[:n]]
    else:
        true_weights = {each[:2]: each[2] for each in expected}
        assert len(set(found)) == len(found)
        assert [true_weights[place] for place in found] == pytest.approx(found_weights, rel=1e-9, abs=0)
