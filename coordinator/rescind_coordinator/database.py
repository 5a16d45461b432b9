"""Reaching SQLite or PostgreSQL, and bringing its tables up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, OperationalError

from rescind_crypto.errors import InputError, RescindError

_LOCK = 0x72657363


def engine_for(database: Path | str) -> Engine:
    """Take SQLite's file, or PostgreSQL's URL."""
    if isinstance(database, Path):
        engine = create_engine(URL.create("sqlite", database=str(database)))
        event.listen(engine, "begin", _begin)
        return engine
    try:
        url = make_url(database)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(
            "--database is no PostgreSQL URL.",
            "Write postgresql://USER@HOST/NAME, with the password in PGPASSWORD or ~/.pgpass.",
        )
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        pool_pre_ping=True,
        connect_args={"connect_timeout": 10, "client_encoding": "utf8"},
    )


def claim(engine: Engine) -> Connection | None:
    """Keep other coordinators off a server's database while the returned connection is open."""
    if engine.name == "sqlite":
        return None  # It lies in the state folder, which has a lock of its own.
    try:
        connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
    except OperationalError as error:
        raise RescindError(
            f"Cannot connect to the database: {error.orig}", "Check --database, and the server."
        ) from None
    if not connection.scalar(select(func.pg_try_advisory_lock(_LOCK))):
        connection.close()
        raise RescindError("Another coordinator is using this database.", "Stop it first.")
    return connection


def migrate(engine: Engine) -> None:
    config = Config()
    config.set_main_option("script_location", f"{__package__}:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def _begin(connection: Connection) -> None:
    """Python's sqlite3 starts no transaction for a schema change, so a crash could halve one."""
    connection.exec_driver_sql("BEGIN")
