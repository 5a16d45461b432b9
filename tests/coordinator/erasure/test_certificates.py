from datetime import datetime

import pytest

from rescind_core.quality import Estimate
from rescind_ledger.entries.certificate import Check, one_month_after


@pytest.mark.parametrize(
    ("request_day", "deadline"),
    [("2026-11-15", "2026-12-15"), ("2026-12-31", "2027-01-31"), ("2028-01-31", "2028-02-29")],
)
def test_the_deadline_is_one_calendar_month(request_day, deadline):
    assert one_month_after(datetime.fromisoformat(request_day)) == datetime.fromisoformat(deadline)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ((0.9, 0.05), (0.0, 0.05), "passed"),
        ((0.9, 0.05), (0.5, 0.05), "failed"),
        ((0.9, 0.2), (0.0, 0.2), "inconclusive"),
        ((0.05, 0.01), (0.0, 0.01), "inconclusive"),  # It could not flag the original model.
        (None, (0.0, 0.01), "inconclusive"),
        (None, None, "inconclusive"),
    ],
)
def test_a_check_passes_only_on_clear_evidence(before, after, verdict):
    before, after = (f and Estimate(value=f[0], margin=f[1]) for f in (before, after))
    check = Check(forgotten_classes=["3"], forgotten_before=before, forgotten_after=after)
    assert check.judged().verdict == verdict
    pooled = check.model_copy(update={"forgotten_classes": ("3", "4")})
    assert pooled.judged().verdict == "inconclusive"
    assert check.of_the_retained() == Check()
