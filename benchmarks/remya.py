"""Remya and Mohan's experiment on Poker: a nested loop on one node, against SolvingSet on 1 to 6 sites.

    python -m benchmarks.remya [ROWS]

The sites take turns in this process and exchange the daemons' messages, so each one's CPU time is known.
"""

import sys
import time
from contextlib import contextmanager

import farflung
from benchmarks import tables
from farflung.backends.embedded import EmbeddedJob, EmbeddedSites
from site_node.jobs.top import Search


class TimedJob(EmbeddedJob):
    slowest = 0.0  # the slowest site's CPU time, summed over exchanges

    def ask(self, requests):
        replies, seconds = {}, [0.0]
        for name, request in requests.items():
            start = time.process_time()
            replies[name] = self.ask_one(name, request)
            seconds.append(time.process_time() - start)
        self.slowest += max(seconds)
        return replies

    def distances(self):
        searches = [site.states[Search] for site in self.sites.values() if Search in site.states]
        return sum(site.pairs for site in self.sites.values()) + sum(each.bounds.pairs for each in searches)


class TimedSites(EmbeddedSites):
    @contextmanager
    def job(self):
        with super().job() as job:
            self.last = TimedJob(job.sites, one_owner=False)
            yield self.last


def run(table, method, count):
    sites = TimedSites({f"site{number}": part for number, part in enumerate(tables.split(table, count))})
    start = time.perf_counter()
    result = farflung.top(sites, method=method, scale="none")
    seconds, job = time.perf_counter() - start, sites.last
    line = (
        f"| {method} | {count} | {seconds:.2f} | {job.slowest:.2f} | {job.distances() / 1e6:,.0f} "
        f"| {result.rounds:,} | {result.rows_sent:,} | {result.bytes_sent / 1e6:.2f} |"
    )
    return [each.weight for each in result.outliers], line


def main(rows):
    methods = ("nested-loop", "published", "solving-set")
    for method in methods:  # loads the kernels
        run(tables.poker(500), method, 1)
    print("| Method | Sites | Time, s | Slowest site's CPU, s | Million distances ", end="")
    print("| Rounds | Rows sent | MB sent |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    table, answers = tables.poker(rows), []
    for method in methods:
        if method == "nested-loop" and rows > 200_000:
            continue
        for count in (1,) if method == "nested-loop" else (1, 2, 4, 6):
            weights, line = run(table, method, count)
            answers.append(weights)
            assert weights == answers[0]
            print(line, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
