"""Reads the rows of a SQL query through SQLAlchemy, a batch at a time, in a session that cannot write."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from protocol.errors import InputError
from site_node.tables.batch import Batch, BatchSource, Column, Wanted, batch_rows, column_names, column_of

PASSWORD_VARIABLE = "FARFLUNG_DB_PASSWORD"
SQLITE_START = b"SQLite format 3\0"

_URL = re.compile(r"(postgres|postgresql|mysql|mariadb|sqlite|mssql|oracle|\w+(?=\+))(\+\w+)?://")
# Up to the last @, since a password that was not escaped may hold any character.
_PASSWORDS = (re.compile(r"(^[\w+]+://[^:/]*):(.*)(?=@)"), re.compile(r"([?&])(?:password|passwd)=([^&]*)&?"))
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_READ_ONLY = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
    "mariadb": "SET SESSION TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = ON",
}
_CONNECT_SECONDS = 10
_OBJECT_COST = 16  # a driver's cell takes about this many times the memory of a cell in an array


class Unreachable(InputError):
    """The database gave no connection. It may do so later."""


@dataclass(frozen=True)
class Query(BatchSource):
    """`url` holds no password, so it may be shown."""

    url: str
    sql: str
    password_file: Path | None = None
    password: str | None = field(default=None, repr=False)  # one that came in the URL

    def __str__(self) -> str:
        return unquote(self.url).removeprefix("sqlite:///")

    @property
    def path(self) -> PurePath:
        """The host and the database, which name a site as a folder and a file do."""
        return PurePath(unquote(self.url.partition("?")[0].partition("://")[2].rpartition("@")[2]))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        with self._connection() as connection, _failing("the query failed"):
            if statement := _READ_ONLY.get(connection.dialect.name):
                connection.exec_driver_sql(statement)
            as_typed = {"no_parameters": True, "stream_results": True}
            with connection.exec_driver_sql(self.sql, execution_options=as_typed) as result:
                if not result.returns_rows:
                    raise InputError("the query gives no table. Write it as one SELECT.")
                names, start = column_names(list(result.keys()), wanted), 0
                while rows := result.fetchmany(batch_rows(len(names) * _OBJECT_COST)):
                    yield _batch(names, rows, start, wanted)
                    start += len(rows)
                if not start:
                    yield _batch(names, [], 0, wanted)

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        """It is closed without a commit."""
        try:
            import sqlalchemy
        except ImportError:
            raise InputError("a database needs SQLAlchemy: pip install 'farflung[sql]'.") from None
        with _failing("the database cannot be reached", Unreachable):
            url = sqlalchemy.make_url(self.url)
            url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
            if url.get_backend_name() == "sqlite":  # or a misspelt name would make a new, empty database
                file = quote(os.path.expanduser(url.database or ""))
                url = url.set(database=f"file:{file}", query={"mode": "ro", "uri": "true"})
            else:
                url = url.set(password=self._password())
            if url.get_backend_name() == "postgresql":
                url = url.set(query={"connect_timeout": str(_CONNECT_SECONDS), **url.query})
            connection = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect()
        with connection:
            yield connection

    def _password(self) -> str | None:
        if self.password or self.password_file is None:
            return self.password or os.environ.get(PASSWORD_VARIABLE)
        path = self.password_file.expanduser()
        try:
            if os.name == "posix" and path.stat().st_mode & 0o077:
                raise InputError(f"others may read the password in {path}. Run: chmod 600 {path}")
            return path.read_text("utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            problem = getattr(error, "strerror", "it is not UTF-8")
            raise InputError(f"cannot read the password in {path}: {problem}.") from None


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(_URL.match(source))


def queried(source: Any, sql: str | None, password_file: str | os.PathLike[str] | None = None) -> Any:
    """A `Query` for a database's URL or a SQLite file. Any other source stays as it is."""
    if is_url(source):
        url, password = source, None
        for pattern in _PASSWORDS:
            if found := pattern.search(url):
                url, password = pattern.sub(r"\1", url).rstrip("?&"), unquote(found[2])
        if not sql:
            raise InputError(f'{url} is a database. Say what to read with --query "SELECT ...".')
        return Query(url, sql, Path(password_file) if password_file else None, password)
    if sql and isinstance(source, str | os.PathLike) and os.path.isfile(path := os.path.expanduser(source)):
        with suppress(OSError), open(path, "rb") as file:
            if file.read(len(SQLITE_START)) == SQLITE_START:
                return Query(f"sqlite:///{quote(path)}", sql)
    return source


@contextmanager
def _failing(what: str, kind: type[InputError] = InputError) -> Iterator[None]:
    """Only the driver's first line is kept, and no traceback, whose frames hold the password."""
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except ImportError as error:
        raise InputError(
            f"its driver {error.name} is missing. For PostgreSQL and MariaDB: pip install 'farflung[sql]'."
        ) from None
    except (SQLAlchemyError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        cause = getattr(error, "orig", None) or error
        detail = str(cause.args[-1] if cause.args else cause).strip().partition("\n")[0].rstrip(".")
        raise kind(f"{what}: {detail}.", public=f"{what}.") from None


def _batch(names: list[str], rows: Sequence[Any], start: int, wanted: Wanted) -> Batch:
    cells = zip(*rows, strict=True) if rows else [()] * len(names)
    columns = {
        name: None if wanted.skips(name) else _column(values, wanted.as_written(name))
        for name, values in zip(names, cells, strict=True)
    }
    return Batch(columns, range(start, start + len(rows)))


def _column(values: Sequence[Any], as_written: bool) -> Column:
    if not as_written and set(map(type, values)) <= {Decimal, type(None)}:
        return np.array(values, np.float64)
    return column_of(values, as_written)
