"""`farflung compare`."""

from typing import TYPE_CHECKING, Unpack

import farflung
from farflung.api.table_arguments import TableArguments
from farflung.cli import options
from farflung.cli.destinations import check_writable, saving
from farflung.cli.output import print_json, printable, progress_line
from protocol.limits import DEFAULT_MIN_GROUP

if TYPE_CHECKING:
    from farflung.api.compare_result import CompareResult


@options.reads_tables()
def compare(
    files: options.Files = None,
    cluster: options.Cluster = None,
    without: options.Without = None,
    spark: options.Spark = None,
    epsilon: options.Epsilon = None,
    min_group: options.MinGroup = DEFAULT_MIN_GROUP,
    as_json: options.Json = False,
    output: options.Output = None,
    report: options.Report = None,
    **table: Unpack[TableArguments],
) -> None:
    """Find which sites look wrong, and in which column. Sites send only their releases.

    Example: farflung compare trial.csv --site centre --report sites.html
    """
    check_writable(output, report, inputs=[*(files or ()), *filter(None, [cluster])])
    with (
        progress_line() as progress,
        options.open_sources(files, cluster, spark, without, min_group) as sites,
    ):
        result = farflung.compare(sites, epsilon=epsilon, progress=progress, **table)
    with saving() as save:
        save(result.to_csv, output)
        if report:  # its templates take a while to import
            save(farflung.write_report, report, result)
        if as_json:
            print_json(result.as_dict())
        else:
            print_comparison(result)


def print_comparison(result: "CompareResult") -> None:
    for line in (result.caption(), *(f"  {each}" for each in result.findings), *result.remarks()):
        print(printable(line).replace("\n", " "))
    if result.traffic:
        print(f"No rows and {result.bytes_sent:,} bytes of noisy sums left the sites.")
