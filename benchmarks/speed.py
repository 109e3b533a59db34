"""Times each job through each interface, beside its peer in the same run.

    python -m benchmarks.speed [SECTION ...]

Each case runs in a process of its own, so that its peak memory is its own. Sections: {sections}.
"""

import multiprocessing
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks import cases, spark

# (table, rows, columns, n, k, skewed sites)
MATRIX = [
    ("cover_like", 1_000_000, 10, 10, 50, False),
    ("cover_like", 1_000_000, 2, 10, 50, True),
    ("cover_like", 200_000, 10, 1000, 200, True),
    ("cover_like", 100_000, 50, 10, 5, False),
    ("cover_like", 100_000, 200, 1000, 50, False),
    ("heavy_tails", 100_000, 2, 1000, 5, False),
    ("heavy_tails", 1_000_000, 10, 10, 5, True),
    ("heavy_tails", 100_000, 50, 1000, 50, False),
    ("heavy_tails", 100_000, 200, 10, 200, True),
    ("flat", 100_000, 2, 10, 5, False),
    ("flat", 1_000_000, 2, 1000, 200, False),
    ("flat", 200_000, 10, 1000, 5, True),
    ("flat", 100_000, 50, 10, 50, False),
    ("flat", 100_000, 200, 10, 50, False),
    ("flat", 100_000, 200, 1000, 200, True),
    ("duplicates", 200_000, 2, 10, 200, False),
    ("duplicates", 500_000, 10, 10, 50, True),
    ("duplicates", 100_000, 50, 1000, 5, False),
]
SMALL = [("cover_like", 1_000, 10, 10, 50, False), ("flat", 10_000, 50, 10, 5, False)]

SECTIONS = {
    "poker": [(cases.poker_embedded,), (cases.poker_daemons,)],
    "matrix": [(cases.embedded_top, *case) for case in MATRIX],
    "small": [(cases.embedded_top, *case) for case in SMALL] + [(cases.fit_and_score, 3_000)],
    "fit": [(cases.fit_and_score, 1_000_000)],
    "daemons": [(cases.top_over_daemons, skewed) for skewed in (False, True)] + [(cases.fit_over_daemons,)],
    "shell": [(cases.large_csv,), (cases.small_csv,), (cases.fit_and_score_csv,), (cases.first_run,)],
    "growth": [(cases.growth, "top"), (cases.growth, "fit")],
    "spark": [(spark.poker_line,), (spark.ten_million_line,)],
}


def main(sections):
    if unknown := set(sections) - set(SECTIONS):
        sys.exit(f"Unknown section {', '.join(unknown)}.\n" + __doc__.format(sections=", ".join(SECTIONS)))
    print("| Work | farflung, s | Peer | Peer, s | Ratio | Peak MB | Notes |\n|---|--:|---|--:|--:|--:|---|")
    for section in sections or SECTIONS:
        ratios = []
        for function, *arguments in SECTIONS[section]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                line = process.submit(function, *arguments).result()
            print(line, flush=True)
            ratios.append(line.ratio)
        if section == "matrix":
            worst, median = min(ratios), statistics.median(ratios)
            print(f"| The matrix: worst, median | | | | {worst:.1f}, {median:.1f} | | |")


if __name__ == "__main__":
    main(sys.argv[1:])
