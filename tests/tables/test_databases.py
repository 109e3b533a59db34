"""A query gives what the same table gives as CSV, never writes, and shows no password."""

import csv
import json
import sqlite3
import sys
import time
import traceback
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

import farflung
from protocol.messages.columns import TableOptions
from site_node.tables import batch
from site_node.tables.formats.database import PASSWORD_VARIABLE, queried
from site_node.tables.read import read_chunks, read_table
from tests.daemons import Cluster
from tests.databases import PASSWORD, start_database
from tests.tables.contents import ids, read, refusal
from tests.test_manual import blocks

VISITS = "SELECT * FROM visits ORDER BY patient"


def visits(kind):
    """Every cell as a CSV file would hold it. Only MariaDB writes no offset."""
    random, offset = np.random.default_rng(0), "" if kind == "mariadb" else "+00:00"
    return [
        {
            "patient": str(9007199254740993 + row),
            "fee": None if row % 7 == 0 else f"{random.normal(100, 20):.2f}",
            "trace": f"0.{random.integers(1, 99):013}",
            "mass": repr(random.normal(70, 9)),
            "late": None if row < 150 else str(row % 5),
            "town": ["Köln", "100%", "O'Hare", None][row % 4],
            "day": None if row % 11 == 0 else f"2024-02-{row % 29 + 1:02}",
            "seen": f"2024-03-31 {row % 24:02}:30:00{offset}",
        }
        for row in range(300)
    ]


SERVERS = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("postgresql", "mariadb")]


@pytest.fixture(scope="module")
def started():
    """Each kind is started once, by the first test that needs it."""
    with ExitStack() as stack:

        @cache
        def start(kind):
            database = stack.enter_context(start_database(kind))
            moment = "timestamptz" if kind == "postgresql" else "timestamp"
            database.run(
                "CREATE TABLE visits (patient bigint, fee decimal(10, 2), trace decimal(20, 13), "
                f"mass double precision, late integer, town varchar(20), day date, seen {moment})"
            )
            database.insert("visits", visits(kind))
            return database

        yield start


@pytest.fixture(params=["sqlite", *SERVERS])
def database(request, started):
    return started(request.param)


@pytest.fixture(params=SERVERS)
def server(request, started):
    return started(request.param)


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)


@pytest.fixture
def export(database, tmp_path):
    records = visits(database.kind)
    with open(tmp_path / "export.csv", "w", newline="") as file:
        csv.writer(file).writerows([records[0], *(each.values() for each in records)])
    return tmp_path / "export.csv"


def test_the_same_cells_as_csv(database, export, monkeypatch):
    monkeypatch.setattr(batch, "BATCH_CELLS", 10_000)
    query = queried(database.url, VISITS)
    assert len(list(read_chunks(query, TableOptions()))) > 3
    assert read(query, id="patient") == read(export, id="patient")
    assert ids(query, id="patient") == [each["patient"] for each in visits(database.kind)]
    texts = read_table(query, TableOptions()).texts
    assert [name for name, text in texts.items() if text.is_date] == ["day", "seen"]


def test_the_same_answers_as_csv(database, export, command):
    found = json.loads(command("top", database.url, "--query", VISITS, "--id", "patient", "--json").stdout)
    (name,) = found["rows"]
    assert name == database.url.rpartition("/")[2].removesuffix(".db")
    expected = farflung.top({name: export}, id="patient").as_dict()
    assert found["outliers"] == json.loads(json.dumps(expected["outliers"]))
    model = farflung.fit(database.url, query=VISITS, id="patient")
    assert model.score(database.url, query=VISITS).tolist() == model.score(export).tolist()


def test_a_query_is_split_into_sites(database):
    result = farflung.top(
        database.url, query="SELECT late, mass FROM visits WHERE late > 2", site="late", k=3
    )
    assert result.agreement.rows == {"3": 30, "4": 30}


@pytest.mark.slow
def test_an_offset_is_converted_to_the_sessions_time_zone(started):
    query = queried(
        started("postgresql").url, "SELECT timestamptz '2024-03-31 03:30:00+02' AS seen, true AS ok"
    )
    assert read(query) == {"seen": ["2024-03-31 01:30:00+00:00"], "ok": [1]}


def test_the_query_is_sent_as_typed(database):
    query = queried(database.url, "SELECT count(*) AS n, ':a ? %s' AS t FROM visits WHERE town LIKE '10%';")
    assert read(query) == {"n": [75], "t": [":a ? %s"]}


def test_no_rows_keep_their_columns(database):
    assert read(queried(database.url, "SELECT fee, town FROM visits WHERE 1 = 0")) == {"fee": [], "town": []}


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM visits",
        "DELETE FROM visits RETURNING fee",
        "DROP TABLE visits",
        "SELECT 1; COMMIT; DELETE FROM visits; COMMIT",
        "WITH gone AS (DELETE FROM visits RETURNING fee) SELECT * FROM gone",
    ],
)
def test_it_never_writes(sql, database):
    assert "the query" in str(refusal(queried(database.url, sql)))
    assert database.run("SELECT count(*) FROM visits") == [(300,)]


def test_a_mistake_in_the_query_stays_at_the_site(database):
    error = refusal(queried(database.url, "SELECT wieght FROM visits"))
    assert "the query failed" in str(error) and "wieght" in str(error)
    assert "wieght" not in error.public


def test_each_way_to_give_the_password(server, monkeypatch, tmp_path):
    monkeypatch.delenv(PASSWORD_VARIABLE)
    sql, file = "SELECT 1 AS one", tmp_path / "password"
    assert "cannot be reached" in str(refusal(queried(server.url, sql)))
    for url in (server.url_with_password, server.url.replace("@", f":{PASSWORD}@")):
        assert read(queried(url, sql)) == {"one": [1]}
    file.write_text(PASSWORD + "\r\n")
    file.chmod(0o644)
    assert "chmod 600" in str(refusal(queried(server.url, sql, file)))
    file.chmod(0o600)
    assert read(queried(server.url, sql, file)) == {"one": [1]}


@pytest.mark.parametrize("query", [None, VISITS])
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://clerk:hunter@two/x#y@127.0.0.1:1/trial",
        "mariadb://clerk:hunter@127.0.0.1:1/trial",
        "postgresql://clerk@127.0.0.1:1/trial?password=hunter&sslmode=disable",
        "postgresql://clerk:hunter@127.0.0.1:port/trial",
        "mysql+absent://clerk:hunter@127.0.0.1:1/trial",
    ],
)
def test_no_error_shows_the_password(url, query):
    with pytest.raises(farflung.InputError, match=r"127\.0\.0\.1") as caught:
        farflung.top(url, query=query)
    assert "hunter" not in "".join(traceback.format_exception(caught.value))
    assert "two" not in str(caught.value)


def test_a_daemon_waits_for_its_database_and_never_shows_the_password(server, command, tmp_path, monkeypatch):
    monkeypatch.delenv(PASSWORD_VARIABLE)
    options = ["--query", VISITS, "--id", "patient", "--allow-rows", 1000, "--base-port", 0]
    runs = [command("cluster", "init", "trial", server.url_with_password, *options)]
    cluster = Cluster(tmp_path / "trial" / "cluster.toml")
    (name,), asked = cluster.names, ["--cluster", cluster.path]
    with ExitStack() as stack:
        stack.callback(cluster.stop)
        server.stop()
        try:
            cluster.start(name)
            while "cannot be reached" not in cluster.log(name):
                cluster.check_running()
                time.sleep(0.1)
            runs += [command("top", *asked, code=3), command("status", *asked, code=3)]
            assert "cannot reach its database" in runs[1].stderr
        finally:
            server.start()
        runs.append(command("top", *asked, "--json", "--report", "daemon.html"))
        cluster.wait_until_ready()
    runs.append(command("top", server.url_with_password, *options[:4], "--json", "--report", "own.html"))
    at_daemon, own = ([each["id"] for each in json.loads(run.stdout)["outliers"]] for run in runs[-2:])
    assert at_daemon == own
    runs.append(command("fit", server.url_with_password, *options[:4], "-o", "m.ffm", "--report", "fit.html"))
    secret = PASSWORD[:4]  # the same in any escaping
    assert not [run for run in runs if secret in run.stdout + run.stderr]
    (holder,) = [
        each for each in tmp_path.rglob("*") if each.is_file() and secret.encode() in each.read_bytes()
    ]
    assert holder.read_text().strip() == PASSWORD and holder.stat().st_mode & 0o077 == 0


def test_a_sqlite_file(tmp_path, monkeypatch):
    with pytest.raises(farflung.InputError, match="cannot be reached"):
        farflung.top(f"sqlite:///{tmp_path}/misspelt.db", query=VISITS)
    assert not list(tmp_path.iterdir())
    path = tmp_path / "50% of a?b #1.db"
    sqlite3.connect(path).executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1), (2.5), (NULL)").close()
    assert read(queried(path, "SELECT x FROM t")) == {"x": [1, 2.5, None]}
    assert "--query" in str(refusal(path))
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    assert "pip install 'farflung[sql]'" in str(refusal(queried(path, "SELECT x FROM t")))


def test_a_query_needs_a_database(tmp_path):
    (tmp_path / "t.csv").write_text("x\n1\n2\n")
    with pytest.raises(farflung.InputError, match="--query needs a database"):
        farflung.top(tmp_path / "t.csv", query=VISITS)


DERIVED = blocks("docs/routine.md", "sh")[0][1].split('"')[1]


def test_a_query_derives_the_hour_and_the_amount_beside_the_usual_one(database):
    database.run(
        "CREATE TABLE payments (payment int, customer int, amount decimal(10, 2), paid_at timestamp)"
    )
    database.run(
        "INSERT INTO payments VALUES (1, 1, 10, '2024-01-01 09:15:00'), (2, 2, 0, '2024-01-01 10:00:00'), "
        "(3, 1, 30, '2024-01-02 23:59:59'), (4, 2, 5, '2024-01-03 00:00:00'), "
        "(5, 1, 250, '2024-01-04 03:10:00')"
    )
    sql = DERIVED
    if database.kind == "sqlite":
        sql = sql.replace("EXTRACT(HOUR FROM paid_at)", "strftime('%H', paid_at) + 0")
    assert read(queried(database.url, sql), id="payment", ignore=("customer", "paid_at")) == {
        "amount": [10, 0, 30, 5, 250],
        "hour_of_day": [9, 10, 23, 0, 3],
        "times_usual": [None, None, 3, None, 12.5],
    }
