"""Real PostgreSQL and MariaDB servers on loopback, and SQLite beside them."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest
import sqlalchemy

from tests.daemons import reserved_port

PASSWORD = "s3cr@t/pa:ss#word"


class Database:
    """`url` has no password. The user may write, so only farflung keeps a query from doing so."""

    def __init__(self, url, driver=None):
        self.url, self.kind = url, url.partition(":")[0]
        known = sqlalchemy.make_url(url).set(drivername=driver, password=PASSWORD) if driver else url
        self._engine = sqlalchemy.create_engine(known, poolclass=sqlalchemy.NullPool)

    @property
    def url_with_password(self):
        return self.url.replace("@", f":{quote(PASSWORD, safe='')}@")

    def run(self, *statements):
        """The last statement's rows, if it has any."""
        with self._engine.begin() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            return result.all() if result.returns_rows else None

    def insert(self, table, records):
        names = list(records[0])
        statement = f"INSERT INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        with self._engine.begin() as connection:
            connection.execute(sqlalchemy.text(statement), records)


class Server(Database):
    def __init__(self, url, driver, command, user, folder):
        super().__init__(url, driver)
        self._command, self._user, self._log = command, user, folder / "log"

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, user=self._user, cwd="/", stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while True:
            try:
                return self.run("SELECT 1")
            except sqlalchemy.exc.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, self._log.read_text()
                time.sleep(0.1)

    def stop(self):
        self._process.send_signal(signal.SIGINT if self.kind == "postgresql" else signal.SIGTERM)
        self._process.wait(120)


def program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    return (pytest.fail if os.environ.get("FARFLUNG_REQUIRE_ALL") == "1" else pytest.skip)(f"needs {name}")


def _postgresql(folder, port, user):
    (folder / "password").write_text(PASSWORD)
    data, options = folder / "data", ["-U", "clerk", "-A", "scram-sha-256", "-E", "UTF8", "--locale=C", "-N"]
    setup = [program("initdb"), "-D", data, *options, "--pwfile", folder / "password"]
    subprocess.run(setup, user=user, cwd="/", check=True, capture_output=True)
    serve = [program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
    return f"postgresql://clerk@127.0.0.1:{port}/postgres", "postgresql+psycopg", [*serve, "--timezone=UTC"]


def _mariadb(folder, port, user):
    (folder / "start.sql").write_text(
        "CREATE DATABASE IF NOT EXISTS trial CHARACTER SET utf8mb4;\n"
        f"CREATE USER IF NOT EXISTS clerk@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
        "GRANT ALL ON trial.* TO clerk@'127.0.0.1';\n"
    )
    options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
    setup = [program("mariadb-install-db"), *options, "--skip-test-db"]
    subprocess.run(setup, user=user, cwd="/", check=True, capture_output=True)
    options += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
    options += ["--skip-name-resolve", "--default-time-zone=+00:00", f"--init-file={folder}/start.sql"]
    return f"mariadb://clerk@127.0.0.1:{port}/trial", "mariadb+pymysql", [program("mariadbd"), *options]


@contextmanager
def start_database(kind):
    with tempfile.TemporaryDirectory() as name:
        if kind == "sqlite":
            yield Database(f"sqlite:///{name}/trial.db")
            return
        user = "nobody" if os.geteuid() == 0 else None  # neither server runs as root
        if user:
            shutil.chown(name, user)
        with reserved_port() as port:
            prepare = _postgresql if kind == "postgresql" else _mariadb
            server = Server(*prepare(Path(name), port, user), user, Path(name))
            try:
                server.start()
                yield server
            finally:
                server.stop()
