"""The layout of the compliance export. Every file in it is signed, or named by a signed digest."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from rescind_crypto.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_ledger.certificate import Certificate
from rescind_ledger.chain import Record
from rescind_ledger.coordinator_entries import Submitted, Summed

COORDINATOR_LOG = "coordinator.jsonl"
PATTERNS = (COORDINATOR_LOG, "ledgers/*.jsonl", "jobs/*.json", "certificates/*.json")


def require_silo_names(names: Iterable[str]) -> None:
    """A silo's name becomes a file's, on systems that ignore letter case too."""
    seen = set()
    for name in names:
        if not re.fullmatch(r"\w[\w .-]*(?<![ .])", name) or len(name.encode()) > 64:
            raise InputError(
                f"{name!r} cannot be a silo's name.",
                "Use up to 64 letters and digits, with spaces, dots or hyphens between them.",
            )
        if name.casefold() in seen:
            raise InputError(f"Two silos are named {name!r}.", "Give each a name of its own.")
        seen.add(name.casefold())


def erased_silos(log: Sequence[Record]) -> set[str]:
    """Return those that were erased from every job of theirs that ever ran."""
    entries = [record.entry for record in log]
    begun = {e.job_digest for e in entries if isinstance(e, Summed | Certificate)}
    jobs = [e for e in entries if isinstance(e, Submitted) and e.job_digest in begun]
    places = {(job.job_digest, silo) for job in jobs for silo in job.roster}
    left = {(e.job_digest, e.erased_silo) for e in entries if isinstance(e, Certificate)}
    return {silo for _, silo in places} - {silo for _, silo in places - left}


def ledger_file(silo: str) -> str:
    return f"ledgers/{silo}.jsonl"


def job_file(digest: str) -> str:
    return f"jobs/{digest}.json"


def certificate_file(certificate: Certificate) -> str:
    return f"certificates/{certificate.job_digest[:8]}-{certificate.request}.json"


def certificate_files(log: Sequence[Record]) -> dict[str, bytes]:
    """Lay out the latest issue of each certificate for reading, with its signature."""
    return {
        certificate_file(record.entry): (
            json.dumps(json.loads(record.line), indent=2, ensure_ascii=False) + "\n"
        ).encode()
        for record in log
        if isinstance(record.entry, Certificate)
    }


def assemble(
    log: Sequence[Record], ledgers: Mapping[str, bytes], jobs: Sequence[bytes]
) -> dict[str, bytes]:
    return {
        COORDINATOR_LOG: "".join(f"{record.line}\n" for record in log).encode(),
        **{ledger_file(silo): ledger for silo, ledger in ledgers.items()},
        **{job_file(content_digest(document)): document for document in jobs},
        **certificate_files(log),
    }
