"""Find anomalies in tables held at several sites that cannot pool them.

`top` finds exactly the most isolated rows. `fit` builds, from summaries alone, a model that scores new rows.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from farflung.cluster import connect as connect
    from farflung.estimators import FederatedDetector as FederatedDetector
    from farflung.estimators import SolvingSetDetector as SolvingSetDetector
    from farflung.evaluation import evaluate as evaluate
    from farflung.fitting import fit as fit
    from farflung.isolation import CapReached as CapReached
    from farflung.isolation import top as top
    from farflung.model import Model as Model
    from farflung.model import load as load
    from farflung.report import write_report as write_report
    from farflung.scoring import score as score
    from farflung.top_result import TopResult as TopResult
    from protocol.errors import FarflungError as FarflungError
    from protocol.errors import InputError as InputError
    from protocol.errors import SiteFailed as SiteFailed
    from protocol.errors import SiteRefused as SiteRefused

__version__ = "0.1.0"

# Loaded on first use, so that `farflung --help` imports no numeric library.
_HOMES = {
    "connect": "farflung.cluster",
    "FederatedDetector": "farflung.estimators",
    "SolvingSetDetector": "farflung.estimators",
    "evaluate": "farflung.evaluation",
    "fit": "farflung.fitting",
    "CapReached": "farflung.isolation",
    "top": "farflung.isolation",
    "Model": "farflung.model",
    "load": "farflung.model",
    "write_report": "farflung.report",
    "score": "farflung.scoring",
    "TopResult": "farflung.top_result",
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
