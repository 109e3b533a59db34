"""The monthly routine over real daemons."""

import csv
import re
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date

import numpy as np
import pandas as pd
import pytest

import farflung
from site_node.settings import read_site
from site_node.worklists.memory import remembering
from tests.daemons import start_cluster
from tests.test_manual import blocks, run_in_shell, with_free_ports

pytestmark = pytest.mark.xdist_group("months")

SITES = ("north", "south")
FAULTS = 60  # a month, at each site: far more than the noise in a count


def admissions(site, month, rows=600):
    random = np.random.default_rng([SITES.index(site), month])
    table = pd.DataFrame(random.normal([70, 80], 8, (rows, 2)).round(1), columns=["pulse", "weight"])
    if month:
        table.loc[: FAULTS - 1, "pulse"] = 300.0 + np.arange(FAULTS)
    days = [f"2026-{month + 1:02}-{row % 28 + 1:02}" for row in range(rows)]
    return table.assign(patient=[f"{site}-{month}-{row}" for row in range(rows)], admitted=days)


@pytest.fixture
def cluster(tmp_path):
    files = [tmp_path / f"{site}.csv" for site in SITES]
    for file in files:
        admissions(file.stem, 0).to_csv(file, index=False)
    with start_cluster(tmp_path / "cluster", files, allow_rows=0, timeout=100, id="patient") as running:
        yield running


def folder(cluster, site):
    return cluster.site_file(site).with_name("worklists")


def lines(cluster, site, result):
    with (folder(cluster, site) / result.counts[site].worklist).open(newline="") as file:
        return {line["id"]: line for line in csv.DictReader(file)}


def test_each_months_new_rows_are_exactly_the_newly_flagged_ones(cluster, tmp_path, command):
    tables = {site: admissions(site, 0) for site in SITES}
    seen, dismissed, edited = set(), set(), "north-1-0"

    def play(month, model, returning=frozenset()):
        """Each export is in another order. The oracle scores the same rows as one owner."""
        for site in SITES:
            tables[site] = pd.concat([tables[site], admissions(site, month)]).sample(
                frac=1, random_state=month
            )
            tables[site].to_csv(tmp_path / f"{site}.csv", index=False)
        result = farflung.score(model, sites)
        for site, table in tables.items():
            flagged, listed = (
                set(table.patient[model.score(table, site=site) > 1]),
                lines(cluster, site, result),
            )
            assert listed.keys() == flagged - dismissed
            new = {id_ for id_, line in listed.items() if line["new"] == "1"}
            assert new == flagged - seen | returning & flagged
            assert len(new) >= FAULTS
            assert all(
                line["admitted"] and date.fromisoformat(line["first_seen"]) for line in listed.values()
            )
            page = (folder(cluster, site) / result.counts[site].worklist).with_suffix(".html").read_text()
            assert f"{len(listed)} rows to check at {site}, {len(new)} new" in page
            seen.update(flagged)

            counts, arrivals = result.counts[site], flagged & set(admissions(site, month).patient)
            assert abs(counts.flagged - len(flagged)) <= 4 * counts.margin < FAULTS
            if month > 1:
                assert counts.arrived.rows == 600
                assert abs(counts.arrived.flagged - len(arrivals)) <= 4 * counts.arrived.margin
        return result

    with cluster.connect() as sites:
        model = farflung.fit(sites, detectors="kmeans")
        first = play(1, model)
        assert first.arrived is None

        header, *done = (
            (folder(cluster, "north") / first.counts["north"].worklist).read_text().splitlines()[:6]
        )
        (tmp_path / "done.csv").write_text("\n".join([header, *done]))
        said = command("site", "dismiss", cluster.site_file("north"), edited, "--from", "done.csv").stdout
        dismissed.update([edited, *(line.split(",")[2] for line in done)])
        assert said == f"Dismissed {len(dismissed)} rows at north.\n"
        refusal = command("site", "dismiss", cluster.site_file("south"), "--from", "done.csv", code=2)
        assert "lists rows of site north, and this is south" in refusal.stderr
        cluster.kill("north")
        shutil.rmtree(folder(cluster, "north"))
        cluster.start("north")
        assert "of the 1,200 rows that arrived since the last run" in play(2, model).caption()

        tables["north"].loc[tables["north"].patient == edited, "pulse"] = 2000.0
        dismissed.remove(edited)
        third = play(3, farflung.fit(sites, detectors="kmeans", alert_rate=0.2, seed=1), {edited})
        assert lines(cluster, "north", third)[edited]["new"] == "1"


@pytest.mark.slow
def test_a_job_that_starts_again_leaves_one_worklist(cluster, tmp_path):
    admissions("north", 1).to_csv(tmp_path / "north.csv", index=False)
    model = farflung.fit(admissions("south", 0), id="patient", detectors="kmeans")
    with cluster.connect() as sites, ThreadPoolExecutor() as pool:
        with remembering(read_site(cluster.site_file("south")).memory_path):  # south waits for it, in mid-job
            job = pool.submit(farflung.score, model, sites)
            while not (job.done() or any(folder(cluster, "north").glob("*.html"))):
                time.sleep(0.05)
            cluster.kill("south")
        cluster.start("south")
        result = job.result()
    assert cluster.log("north").count("listed ") == 2
    for site in SITES:
        assert sorted(path.suffix for path in folder(cluster, site).iterdir()) == [".csv", ".html"]
    assert {line["new"] for line in lines(cluster, "north", result).values()} == {"1"}


def payments(path, seed):
    """Payment 1041 is made at night, and is many times its customer's usual one."""
    random, rows = np.random.default_rng(seed), 3000
    customers = random.integers(600, size=rows)
    hours = 24 * (np.arange(rows) // 100) + random.integers(9, 18, rows)
    amounts = ((20 + customers % 50) * random.lognormal(0, 0.1, rows)).round(2)
    customers[1041], hours[1041], amounts[1041] = customers[0], 24 * 10 + 3, 40 * amounts[0]
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(hours, "h")
    table = pd.DataFrame({"customer": customers, "amount": amounts, "paid_at": times.astype(str)})
    with closing(sqlite3.connect(path)) as database:
        table.to_sql("payments", database, index_label="payment")
    return table.assign(hour_of_day=hours % 24, times_usual=1.0).rename_axis("payment")


@pytest.mark.slow
def test_the_manuals_routine_runs(tmp_path):
    """On SQLite, as the page allows. tests/tables runs its query on the servers too."""
    site, *later = (code for _, code in blocks("docs/routine.md", "sh"))
    site = site.replace("EXTRACT(HOUR FROM paid_at)", "strftime('%H', paid_at) + 0")
    site = site.replace("postgresql://clerk@db/north", "north.db")
    site += "farflung site serve north/site.toml 2> north.log &\nfarflung cluster add study north/site.card\n"
    for seed, name in enumerate(SITES):
        payments(tmp_path / f"{name}.db", seed).to_csv(tmp_path / "may.csv")
    (tmp_path / "db.password").touch(0o600)
    (tmp_path / "checked.csv").write_text("payment\n1041\n")
    script = [
        "farflung cluster init study",
        *(site.replace("north", name) for name in SITES),
        "farflung status --cluster study/cluster.toml --wait 200",
        *later,
        "sh monthly.sh",
    ]
    printed = run_in_shell(with_free_ports("\n".join(script)), tmp_path)
    before, after = (pd.read_csv(path) for path in sorted(tmp_path.glob("north/worklists/*.csv")))
    assert (before.id[0], before.paid_at[0]) == (1041, "2026-01-11 03:00:00")
    assert re.search("times_usual|amount", before.reasons[0])
    assert (list(after.id), set(after.new) - {0}) == (list(before.id[1:]), set())
    assert "The list leaves out 1 checked row." in printed
    assert len(list(tmp_path.glob("*.html"))) == 3
