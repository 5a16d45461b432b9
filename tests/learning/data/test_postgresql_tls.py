"""The TLS mode that is passed to libpq. No connection is made."""

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from rescind_core.errors import InputError
from rescind_learning.data.sources import read_source
from tests.support.data import table_spec


@pytest.mark.parametrize(
    ("url", "environment", "mode"),
    [
        ("reader@db.invalid/ward", {}, "verify-full"),
        ("reader@db.invalid/ward", {"PGSSLMODE": "disable"}, "verify-full"),
        ("reader@localhost,db.invalid/ward", {}, "verify-full"),
        ("reader@localhost/ward?hostaddr=192.0.2.1", {}, "verify-full"),
        ("reader@localhost/ward", {"PGHOSTADDR": "192.0.2.1"}, "verify-full"),
        ("reader@localhost/ward?service=ward", {}, "verify-full"),
        ("/ward", {"PGHOST": "db.invalid"}, "verify-full"),
        ("reader@db.invalid/ward?sslmode=disable", {}, "disable"),
        ("reader@localhost:5433/ward", {}, None),
    ],
)
def test_another_host_needs_tls_unless_the_site_file_says_otherwise(
    tmp_path, monkeypatch, url, environment, mode
):
    asked = []

    def connect(*arguments, **options):
        asked.append(conninfo_to_dict(make_conninfo(*arguments, **options)).get("sslmode"))
        raise psycopg.OperationalError("no server")

    monkeypatch.setattr(psycopg, "connect", connect)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    (site := tmp_path / "site.yaml").write_text(f"database: postgresql://{url}\nquery: SELECT 1\n")
    with pytest.raises(InputError, match="no server"):
        read_source(site, table_spec().data)
    assert asked == [mode]
