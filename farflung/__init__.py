"""Find anomalies in tables held at several sites that cannot pool them.

`compare` finds the sites that look wrong. `fit` builds, from summaries alone, a model that scores new rows.
`top` finds exactly the most isolated rows.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from farflung.api.compare import compare as compare
    from farflung.api.compare_result import CompareResult as CompareResult
    from farflung.api.estimators import FederatedDetector as FederatedDetector
    from farflung.api.estimators import SolvingSetDetector as SolvingSetDetector
    from farflung.api.fit import fit as fit
    from farflung.api.model import Model as Model
    from farflung.api.model import load as load
    from farflung.api.score import score as score
    from farflung.api.top import CapReached as CapReached
    from farflung.api.top import top as top
    from farflung.api.top_result import TopResult as TopResult
    from farflung.backends.cluster import connect as connect
    from farflung.evaluation.experiment import evaluate as evaluate
    from farflung.report import write_report as write_report
    from protocol.errors import FarflungError as FarflungError
    from protocol.errors import InputError as InputError
    from protocol.errors import SiteFailed as SiteFailed
    from protocol.errors import SiteRefused as SiteRefused

__version__ = "0.2.0"

# Loaded on first use, so that `farflung --help` imports no numeric library.
_HOMES = {
    "compare": "farflung.api.compare",
    "CompareResult": "farflung.api.compare_result",
    "connect": "farflung.backends.cluster",
    "FederatedDetector": "farflung.api.estimators",
    "SolvingSetDetector": "farflung.api.estimators",
    "evaluate": "farflung.evaluation.experiment",
    "fit": "farflung.api.fit",
    "CapReached": "farflung.api.top",
    "top": "farflung.api.top",
    "Model": "farflung.api.model",
    "load": "farflung.api.model",
    "write_report": "farflung.report",
    "score": "farflung.api.score",
    "TopResult": "farflung.api.top_result",
    "FarflungError": "protocol.errors",
    "InputError": "protocol.errors",
    "SiteFailed": "protocol.errors",
    "SiteRefused": "protocol.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'farflung' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
