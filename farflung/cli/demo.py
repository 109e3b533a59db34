"""`farflung demo`."""

import signal
import tempfile
from pathlib import Path
from typing import Annotated

import typer

import farflung
from farflung.cli.compare import print_comparison
from farflung.cli.destinations import check_writable
from farflung.cli.fit import print_model
from farflung.cli.output import note, progress_line
from farflung.cli.top import print_top

Report = Annotated[
    Path,
    typer.Option(metavar="FILE.html", help="Where to write top's report. compare's is FILE-compare.html."),
]


def demo(report: Report = Path("farflung-demo.html")) -> None:
    """Start six site processes on made-up data with planted faults, and run compare, fit, score and top.

    Example: farflung demo
    """
    from farflung.admin.demo import SITES, WRONG_SITE, flagged_at_sites, make_sample, mend_unit
    from farflung.admin.local_cluster import run_sites

    check_writable(report)
    check_writable(sites_report := report.with_stem(f"{report.stem}-compare"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too clears up
    with tempfile.TemporaryDirectory(prefix="farflung-demo-") as folder:
        cluster, planted = make_sample(Path(folder), base_port=0)
        note(
            f"Starting {len(SITES)} clinics as processes on this machine. "
            f"One has a wrong unit, and {len(planted)} records are faulty."
        )
        with run_sites(cluster, quiet=True) as local, farflung.connect(cluster) as sites:
            with progress_line() as progress:
                progress("the sites are loading their tables")
                local.wait_until_ready()
                comparison = farflung.compare(sites, progress=progress)
            print("\n1. compare: which sites look wrong, and in which column?\n")
            print_comparison(comparison)
            print(f"\nThe operator of {WRONG_SITE} converts the column, and runs `farflung site renew`.")
            mend_unit(cluster)
            print(farflung.compare(sites).caption())

            print("\n2. fit, then score: which rows should each site check?\n")
            with progress_line() as progress:
                model = farflung.fit(sites, progress=progress)
                scored = farflung.score(model, sites, progress=progress)
            print_model(model)
            flagged = flagged_at_sites(cluster, scored)
            print(f"fit found {len(planted & flagged)} of the {len(planted)} planted rows, "
                  f"among the {len(flagged)} that score left on the sites' worklists.")  # fmt: skip

            print("\n3. top: which rows, over all sites, are exactly the most isolated?\n")
            with progress_line() as progress:
                outliers = farflung.top(sites, n=len(planted), progress=progress)
            print_top(outliers)
            found = planted & {each.id for each in outliers.outliers}
            print(f"top found {len(found)} of the {len(planted)} planted rows.")
    farflung.write_report(sites_report, comparison)
    farflung.write_report(report, outliers)
    print(f"\nReports:\n  {sites_report.absolute()}\n  {report.absolute()}")
