"""BLAS and OpenMP add up in an order that depends on their threads, so a seed would not fix a model."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[Any]:
    """For building a model. It imports scikit-learn, which takes a second."""
    limit: AbstractContextManager[Any] = _pools().limit(limits=1)
    return limit


@cache
def _pools() -> Any:
    import sklearn.cluster  # noqa: F401  (its pools must be loaded to be found)

    return ThreadpoolController()
