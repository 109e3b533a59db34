"""`farflung demo`."""

import signal
import tempfile
from pathlib import Path
from typing import Annotated

import typer

import farflung
from farflung.cli.destinations import check_writable
from farflung.cli.fit import print_model
from farflung.cli.output import note, print_agreement, progress_line
from farflung.cli.top import print_top

Report = Annotated[Path, typer.Option(metavar="FILE.html", help="Where to write the report.")]


def demo(report: Report = Path("farflung-demo.html")) -> None:
    """Start six site processes on made-up data with planted faults, run both jobs, and write a report.

    Example: farflung demo
    """
    from farflung.admin.demo import SITES, flagged_at_sites, make_sample
    from farflung.admin.local_cluster import run_sites

    check_writable(report)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too clears up
    with tempfile.TemporaryDirectory(prefix="farflung-demo-") as folder:
        cluster, planted = make_sample(Path(folder), base_port=0)
        note(
            f"Starting {len(SITES)} clinics as processes on this machine, with {len(planted)} faulty records."
        )
        with run_sites(cluster, quiet=True) as local, farflung.connect(cluster) as sites:
            with progress_line() as progress:
                progress("the sites are loading their tables")
                local.wait_until_ready()
                outliers = farflung.top(sites, n=len(planted), progress=progress)
            print_agreement(outliers.agreement)
            print("\n1. top: which records, over all sites, are the most isolated?\n")
            print_top(outliers)
            found = planted & {each.id for each in outliers.outliers}
            print(f"top found {len(found)} of the {len(planted)} planted rows.")

            print("\n2. fit, then score: a model from summaries alone, and a worklist left at each site\n")
            with progress_line() as progress:
                model = farflung.fit(sites, progress=progress)
                scored = farflung.score(model, sites, progress=progress)
            print_model(model)
            flagged = flagged_at_sites(cluster, scored)
            print(f"fit found {len(planted & flagged)} of the {len(planted)} planted rows, "
                  f"among the {len(flagged)} that it flagged.")  # fmt: skip
    farflung.write_report(report, outliers)
    print(f"\nReport: {report.absolute()}")
