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


@contextmanager
def running_server():
    """Yield the URL of its database `postgres`."""
    pg_ctl = shutil.which("pg_ctl", path=os.pathsep.join([os.environ["PATH"], *map(str, _DEBIAN)]))
    if pg_ctl is None:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.

        def control(*arguments):
            command = [pg_ctl, "--silent", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True)

        if user:
            shutil.chown(folder, user)
        control("init", "-o", "--no-sync --auth=trust --username=test --encoding=UTF8 --no-locale")
        control("start", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -F")
        try:
            yield f"postgresql://test@/postgres?host={folder}"
        finally:
            control("stop", "-m", "immediate")


def new_database(url):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    return url.replace("/postgres?", f"/{name}?")
