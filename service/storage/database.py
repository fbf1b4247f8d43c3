"""Connections and transactions. The differences between SQLite and PostgreSQL end here."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from service.problems import Problem, try_later
from service.settings import Settings

SCHEMA_REVISION = "0001"
WRITE_LOCK = 0x626179657364  # "bayesd", as the key of PostgreSQL's advisory lock

SQLITE_PRAGMAS = (
    "busy_timeout=30000",
    "synchronous=FULL",  # an accepted job survives a power cut
    "foreign_keys=ON",  # DBOS's tables cascade
    "journal_size_limit=67108864",
)
# A frozen process must not hold its locks for ever.
POSTGRESQL_OPTIONS = "-c idle_in_transaction_session_timeout=5s"
# A server that vanishes without closing its connections is noticed in seconds, and not in TCP's usual hours.
POSTGRESQL_TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 5, "tcp_user_timeout": 20_000}


class Database:
    def __init__(self, settings: Settings) -> None:
        self._file = None if settings.database_url else settings.data_dir.expanduser().absolute() / "bayesd.sqlite"
        pool: dict[str, Any] = {"pool_size": 8, "max_overflow": 24, "pool_use_lifo": True, "hide_parameters": True}
        if settings.database_url:
            url = sa.make_url(settings.database_url.get_secret_value()).set(drivername="postgresql+psycopg")
            arguments = {**POSTGRESQL_TIMEOUTS, "options": f"{POSTGRESQL_OPTIONS} {url.query.get('options', '')}"}
            self.engine = sa.create_engine(url, connect_args=arguments, pool_pre_ping=True, **pool)
            # One clock for all machines.
            self.now = sa.literal_column("extract(epoch from clock_timestamp())::float8", sa.Double)
        else:
            self.engine = sa.create_engine(sa.URL.create("sqlite", database=str(self._file)), **pool)
            sa.event.listen(self.engine, "connect", _configure_sqlite)
            self.now = sa.literal_column("(julianday('now') - 2440587.5) * 86400", sa.Double)
        self._writer = threading.Lock()  # threads queue here, since SQLite would make them sleep and try again

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError) as error:
            raise _outage(error) from error

    @contextmanager
    def write(self, alone: bool = True) -> Iterator[sa.Connection]:
        """A transaction. Those that write `alone` take turns, on either database, so nothing changes under them."""
        with self._writer if alone or self._file else nullcontext(), self.read() as connection:
            if self._file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif alone:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(WRITE_LOCK)))
            yield connection
            connection.commit()

    def upsert(self, table: sa.Table, row: Mapping[str, Any], update: Mapping[str, Any]) -> sa.Insert:
        """Insert `row`, or apply `update` to the row that has its primary key."""
        insert = sqlite.insert(table) if self._file else postgresql.insert(table)
        return insert.values(**row).on_conflict_do_update(index_elements=list(table.primary_key), set_=dict(update))

    def migrate(self) -> None:
        """Create the tables or bring them up to date. Any number of processes may do so at once."""
        if self._file:
            self._create_file(self._file)
        with self.write() as connection:
            if sa.inspect(connection).has_table("alembic_version"):
                revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
                if revision == SCHEMA_REVISION:  # spares a restart the quarter second that importing Alembic takes
                    return
            if not self._file:
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            from alembic import command, config

            configuration = config.Config(attributes={"connection": connection})
            configuration.set_main_option("script_location", "service.storage:migrations")
            command.upgrade(configuration, "head")

    def _create_file(self, file: Path) -> None:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if file.parent.stat().st_uid == os.getuid() and all(file.name in other.name for other in file.parent.iterdir()):
            file.parent.chmod(0o700)  # a folder that holds other things, such as /tmp, is not ours to close
        if not file.exists():  # closing a file would drop the locks that this process holds on it
            file.touch(mode=0o600)  # SQLite gives its other files the same mode
        with self.read() as connection:
            connection.exec_driver_sql("PRAGMA auto_vacuum=FULL")  # deleting gives the space back
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")


def _configure_sqlite(connection: sqlite3.Connection, record: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _outage(error: sa.exc.SQLAlchemyError) -> Problem:
    cause = getattr(error, "orig", None)
    is_full = getattr(cause, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
    if is_full or getattr(cause, "sqlstate", "") == "53100":
        return Problem(507, "storage-full", "The database's disk is full. Delete jobs or datasets, or add space.")
    return try_later(503, "database-unavailable", "The database does not answer.")
