from datetime import date

import pytest

from rescind_ledger.entries.coordinator import Selection
from rescind_ledger.export.naming import export_name

TODAY, DIGEST = date(2030, 6, 15), "ab" * 32


@pytest.mark.parametrize(
    ("period", "named"),
    [
        ({}, "until-2030-06-15"),
        ({"until": "2030-03-31"}, "until-2030-03-31"),
        ({"since": "2030-01-01"}, "2030-01-01-to-2030-06-15"),
        ({"since": "2030-01-01", "until": "2030-12-31"}, "2030-01-01-to-2030-06-15"),
        ({"since": "2030-07-01"}, "2030-07-01-to-2030-07-01"),
    ],
)
def test_the_name_has_the_days_that_the_export_covers(period, named):
    assert export_name(Selection(**period), None, TODAY) == f"rescind-all-jobs-{named}"


@pytest.mark.parametrize(
    ("job", "named"),
    [
        ("heart v1.2", "heart-v1-2"),
        ('../..\\"a"\r\n\u202e; $(b)', "a-b"),
        ("अपोलो Zu\u0308rich", "अपोलो-Zürich"),
        ("***", "job-abababab"),
        (None, "job-abababab"),
        ("北" * 200, "北" * 21),
    ],
)
def test_any_jobs_name_gives_a_safe_file_name(job, named):
    name = export_name(Selection(job_digest=DIGEST), job, TODAY)
    assert name == f"rescind-{named}-until-2030-06-15"


def test_a_silos_own_export_has_its_name():
    name = export_name(Selection(), None, TODAY, silo="St. Gallen")
    assert name == "rescind-St-Gallen-all-jobs-until-2030-06-15"
