"""What an export is called, so that two of them can be told apart without opening either."""

import unicodedata
from datetime import date

from rescind_ledger.entries.coordinator import Selection

_MOST_BYTES = 64  # For each of two names, within the 255 bytes that file systems allow.


def export_name(
    selection: Selection, job_name: str | None, today: date, *, silo: str | None = None
) -> str:
    """Return a file name without suffix, such as `rescind-heart-2030-01-01-to-2030-03-31`.

    `job_name` is that of the selected job, and `silo` is set for a silo's own export.
    """
    job = "all-jobs"
    if job_name is not None or selection.job_digest:
        job = _safe(job_name or "") or f"job-{(selection.job_digest or '')[:8]}"
    last = last_day(selection, today)
    period = f"{selection.since}-to-{last}" if selection.since else f"until-{last}"
    return _joined("rescind", _safe(silo or ""), *job.split("-"), period)


def last_day(selection: Selection, today: date) -> date:
    """Return the period's last day. An export cannot cover days that have yet to come."""
    return max(min(selection.until or today, today), selection.since or date.min)


def _safe(name: str) -> str:
    """Keep the letters and digits of any script, and put hyphens for all else."""
    letters = unicodedata.normalize("NFC", name)
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in letters)
    return _joined(*kept.split()).encode()[:_MOST_BYTES].decode(errors="ignore").rstrip("-")


def _joined(*parts: str) -> str:
    return "-".join(filter(None, parts))
