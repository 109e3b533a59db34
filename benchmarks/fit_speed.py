"""Time `fit` and then `score` of all rows, on six embedded sites, beside IsolationForest on all cores.

python -m benchmarks.fit_speed [--rows 1000000] [--columns 10] [--no-peer]
"""

import argparse
import resource
import time

import farflung
from benchmarks import tables


def best_of(repeats, work):
    """The least wall time, and the CPU time of that run."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return min(runs)


def isolation_forest(table):
    import joblib
    from sklearn.ensemble import IsolationForest

    with joblib.parallel_config("threading", n_jobs=-1):  # or it scores on one core
        IsolationForest(n_jobs=-1, random_state=0).fit(table).score_samples(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    table = tables.cover_like(arguments.rows, arguments.columns)
    sites = tables.split(table, 6)
    model = farflung.fit(sites)
    times = {
        "fit": best_of(arguments.repeats, lambda: farflung.fit(sites)),
        "score": best_of(arguments.repeats, lambda: model.score(table)),
    }
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if not arguments.no_peer:
        times["IsolationForest"] = best_of(arguments.repeats, lambda: isolation_forest(table))
    for name, (wall, cpu) in times.items():
        print(f"{name}: {wall:.2f} s ({cpu:.2f} CPU-seconds)")
    print(f"peak memory {peak:,.0f} MB, with a table of {table.nbytes / 2**20:,.0f} MB")
    if not arguments.no_peer:
        print(f"{times['IsolationForest'][0] / (times['fit'][0] + times['score'][0]):.1f} times faster")


if __name__ == "__main__":
    main()
