"""A real PostgreSQL server of the tests' own, reached by a socket in a folder of its own."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

_DEBIAN = sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1:]
_PG_CTL = shutil.which("pg_ctl", path=os.pathsep.join([os.environ["PATH"], *map(str, _DEBIAN)]))
_USER = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.


@contextmanager
def running_server():
    """Yield the URL of its database `postgres`."""
    if _PG_CTL is None:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        if _USER:
            shutil.chown(folder, _USER)
        options = "--no-sync --auth=trust --username=test --encoding=UTF8 --no-locale"
        _control(folder, "init", "-o", options)
        _control(folder, "start", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -F")
        try:
            yield f"postgresql://test@/postgres?host={folder}"
        finally:
            _control(folder, "stop", "-m", "immediate")


def restart(url):
    folder = url.partition("?host=")[2]
    _control(folder, "restart", "-m", "fast", "-l", f"{folder}/log")


def new_database(url):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    return url.replace("/postgres?", f"/{name}?")


def _control(folder, *arguments):
    command = [_PG_CTL, "--silent", "-D", f"{folder}/data", *arguments]
    subprocess.run(command, user=_USER, cwd=folder, check=True)
