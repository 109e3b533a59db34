"""Times each job through each interface, beside its peer in the same run.

    python -m benchmarks.speed [CASE ...]

Part of a name, such as `fit` or `daemons`, selects every case that has it. Each case runs in a process of
its own, so that its peak memory is its own.
"""

import multiprocessing
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import spark
from benchmarks.cases import files, model, top
from benchmarks.timing import HEADING

CASES = {
    "top-poker": (top.poker,),
    "top-poker-daemons": (top.over_daemons, "Poker 1M", "poker"),
    "top-poker-spark": (spark.poker_line,),
    "top-clusters-daemons": (top.over_daemons, "1M rows", "cover_like"),
    "top-shapes": (top.shapes,),
    "top-tiny": (top.tiny,),
    "top-growth": (top.growth,),
    "top-k-2000": (top.large_k, 6_000, 1_000, 2_000),
    "top-k-5000": (top.large_k, 12_000, 5_000, 5_000),
    "top-csv-small": (files.small_csv,),
    "top-csv-first-run": (files.first_run,),
    "top-csv-large": (files.large_csv,),
    "top-csv-category": (files.category,),
    "top-csv-yes-no": (files.yes_no,),
    "top-json-lines": (files.sparse_json_lines,),
    "top-query": (files.query,),
    "top-stata": (files.stata,),
    "fit-small": (model.fit_and_score, 3_000, None),
    "fit-large": (model.fit_and_score, 1_000_000, None),
    "fit-epsilon": (model.fit_and_score, 1_000_000, 8),
    "fit-daemons": (model.over_daemons,),
    "fit-csv-large": (files.fit_and_score, False),
    "fit-csv-category": (files.fit_and_score, True),
    "fit-sites": (model.many_sites,),
    "compare": (model.compare,),
}


def run(name):
    function, *arguments = CASES[name]
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, context) as process:
        return process.submit(function, Path(folder), *arguments).result()


def main(wanted):
    if unknown := [each for each in wanted if not any(each in name for name in CASES)]:
        sys.exit(f"No case is named {', '.join(unknown)}.\n{__doc__}\nCases: {', '.join(CASES)}.")
    print(HEADING)
    failed = []
    for name in CASES:
        if not wanted or any(each == name or (each in name and each not in CASES) for each in wanted):
            try:
                print(run(name), flush=True)
            except Exception:  # the other cases are still worth their minutes
                traceback.print_exc()
                failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
