"""The groups: noisy sums about how the columns go together."""

import math

import numpy as np

from protocol.messages.release import Mixture
from site_node.privacy.cells import Cells
from site_node.privacy.noise import Budget


def mixture_of(cells: Cells, budget: Budget, weight: float) -> Mixture:
    points = np.arcsinh(cells.scaled())
    bound = 1.3 * math.sqrt(max(points.shape[1], 1))
    mean = budget.sum("mean", 0.2, np.nan_to_num(points), bound).values[0] / weight
    residuals = np.nan_to_num(points - mean)
    products = budget.sum("covariance", 0.8, residuals, bound, by=residuals / bound)
    covariance = (products.values + products.values.T) * bound / (2 * weight)
    noise = np.full(covariance.shape, products.noise * bound / weight / math.sqrt(2))
    return Mixture(mean=mean, covariance=covariance, noise=noise)
