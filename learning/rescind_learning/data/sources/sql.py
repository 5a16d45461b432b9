"""Reading one query's result from SQLite or PostgreSQL. The database enforces read-only access."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from rescind_core.errors import InputError
from rescind_learning.data.sources.grid import Layout, Wanted, gather
from rescind_learning.data.sources.source import Source
from rescind_learning.data.sources.typed import cell_text

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_REMEDY = "Write `query` as one SELECT that only reads, and try it in the database's own client."
_CONNECT_S = 20
_THIS_HOST = {"localhost", "127.0.0.1", "::1"}


def read_sqlite(path: Path, query: str, wanted: Wanted) -> Source:
    path.stat()  # Its error says more than SQLite's.
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            # A read-only file alone would still let ATTACH and VACUUM INTO write others.
            database.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
            )
            return _result(path, database.execute(query), wanted)
    except sqlite3.Error as error:
        raise InputError(f"The query on {path} failed: {error}.", _REMEDY) from None


def read_postgresql(site_file: Path, url: str, query: str, wanted: Wanted) -> Source:
    try:
        database = psycopg.connect(
            url, sslmode=_tls_mode(url), connect_timeout=_CONNECT_S, client_encoding="utf8"
        )
    except psycopg.Error as error:
        # The message of a malformed URL quotes it, password and all.
        why = error if isinstance(error, psycopg.OperationalError) else "its URL is malformed"
        raise InputError(
            f"Cannot connect to the database of {site_file}: {why}",
            "Correct `database`, which reads postgresql://USER@HOST/NAME, or the password in "
            "~/.pgpass or PGPASSWORD. Another host must show a certificate that "
            "~/.postgresql/root.crt vouches for, unless the URL has an sslmode "
            "(docs/reference/data.md).",
        ) from None
    database.read_only = True
    try:
        # A named cursor takes one SELECT and nothing else, and streams its rows.
        with closing(database), database.cursor("rescind") as cursor:
            cursor.itersize = 10_000
            return _result(site_file, cursor.execute(query.encode()), wanted)
    except psycopg.Error as error:
        raise InputError(f"The query of {site_file} failed: {error}", _REMEDY) from None


def _tls_mode(url: str) -> str | None:
    """Return the sslmode to force: verify-full for another host, unless the URL sets its own.

    By default libpq silently falls back to plaintext. On a Unix socket it ignores the mode.
    """
    given = conninfo_to_dict(url)
    if given.get("sslmode"):
        return None
    address = given.get("hostaddr") or os.environ.get("PGHOSTADDR") or given.get("host") or ""
    by_service = "service" in given or "PGSERVICE" in os.environ  # Its file may name any address.
    return None if set(str(address).split(",")) <= _THIS_HOST and not by_service else "verify-full"


def _result(path: Path, cursor: Any, wanted: Wanted) -> Source:
    layout = Layout(names=[column[0] for column in cursor.description or ()], first_line=1)
    rows = ((number, list(map(cell_text, row))) for number, row in enumerate(cursor, start=1))
    return gather(path, layout, rows, wanted, "row")
