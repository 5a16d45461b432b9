"""The file names of the audit export, and which silos' ledgers it must hold."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from rescind_core.errors import InputError
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Entry, Record
from rescind_ledger.entries.coordinator import (
    AmendmentAdopted,
    Arrived,
    Exported,
    Selection,
    Submitted,
    Summed,
)
from rescind_ledger.entries.head import Head

COORDINATOR_LOG = "coordinator.jsonl"
REPORT = "report.pdf"


def require_silo_names(names: Iterable[str]) -> None:
    """Refuse names that cannot serve as file names, also on systems that ignore letter case."""
    seen = set()
    for name in names:
        letters = "".join(c for c in name if unicodedata.category(c) not in ("Mn", "Mc"))
        fits = re.fullmatch(r"\w[\w .-]*(?<![ .])", letters) and len(name.encode()) <= 64
        if not fits or not unicodedata.is_normalized("NFC", name):
            raise InputError(
                f"{name!r} cannot be a silo's name.",
                "Use up to 64 bytes of letters and digits, with spaces, dots or hyphens "
                "between them.",
            )
        if name.casefold() in seen:
            raise InputError(
                f"Two silos are named {name!r}.",
                "Give each a name of its own. Letter case does not count, and an invitation holds "
                "its name until `rescind operator revoke` ends it.",
            )
        seen.add(name.casefold())


def rosters(log: Sequence[Record]) -> dict[str, list[str]]:
    """Return, by job, every silo that was ever in it."""
    found = {}
    for entry in (record.entry for record in log):
        if isinstance(entry, Submitted):
            found[entry.job_digest] = list(entry.roster)
        elif isinstance(entry, AmendmentAdopted):
            found[entry.job_digest] = list(entry.amendment.roster)
    return found


def erased_silos(log: Sequence[Record]) -> set[str]:
    """Return the silos that were erased from every job of theirs that ever ran."""
    entries = [record.entry for record in log]
    begun = {e.job_digest for e in entries if isinstance(e, Summed | Certificate)}
    places = {
        (job, silo) for job, roster in rosters(log).items() if job in begun for silo in roster
    }
    left = {(e.job_digest, e.erased_silo) for e in entries if isinstance(e, Certificate)}
    return {silo for _, silo in places} - {silo for _, silo in places - left}


def cited(entry: Entry) -> Iterable[tuple[str, Head]]:
    """Return (silo, head) for each ledger entry that an entry of the coordinator cites."""
    match entry:
        case Exported(heads=heads) | Summed(charges=heads) | AmendmentAdopted(approvals=heads):
            return heads.items()
        case Arrived():
            return [(entry.silo, entry.head)]
        case Certificate():
            return [*entry.signed_requests.items(), *entry.confirmations.items()]
    return ()


def needed_ledgers(log: Sequence[Record], selection: Selection) -> set[str]:
    """Return the silos that the selected jobs cite, except those erased from all their jobs."""
    entries = (record.entry for record in log)
    own = (e for e in entries if isinstance(e, Summed | Certificate))
    silos = {silo for e in own if selection.has_job(e.job_digest) for silo, _ in cited(e)}
    return silos - erased_silos(log)


def ledger_file(silo: str) -> str:
    return f"ledgers/{silo}.jsonl"


def job_file(digest: str) -> str:
    return f"jobs/{digest}.json"


def certificate_file(certificate: Certificate) -> str:
    return f"certificates/{certificate.job_digest[:8]}-{certificate.request}.json"
