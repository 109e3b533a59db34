"""Sites on Apache Spark, for one owner's tables that outgrow a machine.

`files` and `reading` turn a source into a `spread_table`, whose pieces stay on the executors. `sites`
answers the coordinator from them: by `describe` and `explain`, or by the site halves in `site_tasks`,
on the `regions` of space for `top`. No module imports pyspark until a job starts.
"""

from typing import TYPE_CHECKING, Any, TypeGuard

if TYPE_CHECKING:
    from farflung.backends.spark.sites import SparkSites


def on_spark(sites: object) -> "TypeGuard[SparkSites]":
    """By name, so that other jobs need not import this package's modules."""
    return type(sites).__module__.startswith(__name__)


def is_frame(source: Any) -> bool:
    return type(source).__module__.startswith("pyspark.")
