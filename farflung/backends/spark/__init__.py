"""Sites on Apache Spark, for one owner's tables that outgrow a machine.

`files` and `reading` turn a source into a `spread_table`, whose pieces stay on the executors. `sites`
answers the coordinator from them: by `describe` and `explain`, or by the site halves in `site_tasks`,
on the `regions` of space for `top`. No module imports pyspark until a job starts.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeGuard

from protocol.messages.columns import TableOptions

if TYPE_CHECKING:
    from farflung.backends.spark.sites import SparkSites


def on_spark(sites: object) -> "TypeGuard[SparkSites]":
    """By name, so that other jobs need not import this package's modules."""
    return type(sites).__module__.startswith(__name__)


def is_frame(source: Any) -> bool:
    return type(source).__module__.startswith("pyspark.")


@contextmanager
def spark_sites(
    named: Mapping[str, Any], master: str | None, min_group: int, site: str | None, options: TableOptions
) -> Iterator["SparkSites"]:
    """A source is a file, folder or glob at any URI that Spark reads, a DataFrame, or a table in memory."""
    from farflung.backends.spark.session import open_session, plain_failures
    from farflung.backends.spark.sites import SparkSites
    from farflung.backends.spark.split import SpreadSplit

    with open_session(master, named.values()) as session:
        if site is not None:
            (source,) = named.values()
            with plain_failures():
                named = SpreadSplit(source, site).sites(session, options)
        yield SparkSites(session, named, min_group)
