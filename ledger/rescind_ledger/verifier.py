"""The offline verifier. It needs the export and nothing else, and makes these checks in order:

1. Each chain is whole: every line is signed, and follows the one before.
2. Each ledger is signed by the key that was enrolled for that silo. Only a silo that was erased
   from all its jobs may lack one, and then what is cited from it must bear its signature.
3. Each chain holds the heads that the other side witnessed, so none was cut or rewritten.
4. Each charge was approved, and stayed within its job's ε and its dataset's cap.
5. Each sum has the charge of every silo in it.
6. Each certificate has its signed requests, its repair and its confirmations, and claims no more.
7. The other files are the ones that the log names, and there are no more.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rescind_crypto.errors import InputError, ProtocolError
from rescind_crypto.hashing import content_digest
from rescind_crypto.identity import PublicIdentity
from rescind_crypto.mechanism import Purpose, Trust
from rescind_ledger import accounting, export
from rescind_ledger.books import Books
from rescind_ledger.certificate import Certificate
from rescind_ledger.certificate_checks import check_certificate
from rescind_ledger.chain import Entry, Record
from rescind_ledger.coordinator_entries import Enrolled, Exported, Submitted, Summed
from rescind_ledger.exported_chain import ExportedChain, VerificationError
from rescind_ledger.head import Head
from rescind_ledger.silo_entries import Approved, Recounted, Registered, Requested, Spend


@dataclass(frozen=True)
class Spending:
    """The running figure of a silo's most-spent dataset. Both are None if it is unbounded."""

    epsilon: float | None
    delta: float | None
    trusts: tuple[Trust, ...] = ()
    """Whom any of the silo's charges relied on for its noise."""


@dataclass(frozen=True, kw_only=True)
class Verified:
    log: Sequence[Record]
    spending: Mapping[str, Spending]
    certificates: Mapping[str, Certificate]
    """By file name."""
    missing_ledgers: Sequence[str]
    """Erased silos whose spending this export does not show."""
    open_requests: int
    """Erasure requests that bind a job, and have no certificate for it yet."""
    coordinator_fingerprint: str
    fingerprints: Mapping[str, str]


def verify_folder(folder: Path) -> Verified:
    paths = [path for pattern in export.PATTERNS for path in folder.glob(pattern)]
    if not paths:
        raise InputError(
            f"{folder} holds no Rescind export.",
            f"Name the folder that has {export.COORDINATOR_LOG} in it: audit/, after a simulation.",
        )
    return verify({path.relative_to(folder).as_posix(): path.read_bytes() for path in paths})


def verify(files: Mapping[str, bytes]) -> Verified:
    log = ExportedChain(files, export.COORDINATOR_LOG)
    keys = {entry.silo: entry.key for _, entry in log.entries(Enrolled)}
    rosters = _rosters(log, keys)
    missing = {s for s in export.erased_silos(log.records) if export.ledger_file(s) not in files}
    ledgers = {s: ExportedChain(files, export.ledger_file(s)) for s in keys if s not in missing}
    for silo, ledger in ledgers.items():
        if (ledger.name, ledger.signer.key) != (silo, keys[silo]):
            raise VerificationError(ledger.file, "it is not signed by the enrolled silo")
    _check_heads(log, ledgers, keys)
    books = {silo: _replay(ledger) for silo, ledger in ledgers.items()}
    _check_sums(log, ledgers, rosters)
    for head, certificate in log.entries(Certificate):
        roster = rosters.get(certificate.job_digest, set())
        check_certificate(log, head, certificate, roster, ledgers)
    _check_files(files, log, ledgers)
    return Verified(
        log=log.records,
        spending={silo: _spending(books[silo]) for silo in ledgers},
        certificates={export.certificate_file(c): c for _, c in log.entries(Certificate)},
        missing_ledgers=sorted(missing),
        open_requests=_open_requests(log, ledgers),
        coordinator_fingerprint=log.signer.fingerprint,
        fingerprints={silo: ledger.signer.fingerprint for silo, ledger in ledgers.items()},
    )


def _check_heads(
    log: ExportedChain, ledgers: Mapping[str, ExportedChain], keys: Mapping[str, str]
) -> None:
    last = log.records[-1]
    if not isinstance(last.entry, Exported) or last.entry.heads.keys() != ledgers.keys():
        raise VerificationError(log.file, "it does not end with the export's own entry")
    for silo, ledger in ledgers.items():
        ledger.witnessed(last.entry.heads[silo], object)
        end = ledger.records[-1].head
        ledger.require(end == last.entry.heads[silo], end, "it is not part of this export")
        for record in ledger.records:
            if isinstance(record.entry, Spend | Recounted):
                log.witnessed(record.entry.coordinator_head, object)
    for record in log.records:
        for silo, seen in _cited(record.entry):
            log.require(silo in keys, record.head, "it names an unknown silo")
            if silo in ledgers:
                ledgers[silo].witnessed(seen, object)
                continue
            try:
                seen.verify(PublicIdentity(keys[silo]))
            except ProtocolError:
                log.require(False, record.head, f"it cites what {silo} did not sign")


def _cited(entry: Entry) -> Iterable[tuple[str, Head]]:
    match entry:
        case Exported(heads=heads) | Summed(charges=heads):
            return heads.items()
        case Certificate():
            return [*entry.signed_requests.items(), *entry.confirmations.items()]
    return ()


def _replay(ledger: ExportedChain) -> Books:
    """Put each charge to the same test as the gate did."""
    books = Books()
    for record in ledger.records:
        entry, at = record.entry, record.head
        if isinstance(entry, Registered) and (earlier := books.datasets.get(entry.dataset)):
            ledger.require(earlier.allows(entry), at, "it changes what was fixed at registration")
        if isinstance(entry, Spend):
            approval = books.approvals.get(entry.job_digest)
            if approval is None or not approval.dataset == entry.dataset in books.datasets:
                raise VerificationError(ledger.file, f"line {at.seq}: its job was not approved")
            allowance, mechanism = approval.allowances.get(entry.purpose), entry.mechanism
            approved = allowance and mechanism.is_within(allowance.mechanism)
            ledger.require(approved, at, "it is not the approved mechanism")
            affordable = books.affords(approval, entry.purpose, mechanism)
            ledger.require(affordable, at, "it is over budget")
            again = entry.purpose is Purpose.SIZE and entry.dataset in books.sizes
            ledger.require(not again, at, "it releases the size a second time")
        books.add(record)
    return books


def _rosters(log: ExportedChain, keys: Mapping[str, str]) -> dict[str, set[str]]:
    rosters = {}
    for head, job in log.entries(Submitted):
        log.require(set(job.roster) <= keys.keys(), head, "it names an unknown silo")
        rosters[job.job_digest] = set(job.roster)
    return rosters


def _check_sums(
    log: ExportedChain, ledgers: Mapping[str, ExportedChain], rosters: Mapping[str, set[str]]
) -> None:
    for head, summed in log.entries(Summed):
        roster = rosters.get(summed.job_digest, set())
        log.require(
            summed.charges and summed.charges.keys() <= roster, head, "its silos are not the job's"
        )
        for silo in summed.charges.keys() & ledgers.keys():
            entry: Spend | Recounted
            if summed.purpose is Purpose.SUBTRACTION:
                entry = ledgers[silo].witnessed(summed.charges[silo], Recounted)
            else:
                entry = ledgers[silo].witnessed(summed.charges[silo], Spend)
            purpose = entry.purpose if isinstance(entry, Spend) else Purpose.SUBTRACTION
            log.require(
                (entry.job_digest, purpose, entry.task)
                == (summed.job_digest, summed.purpose, summed.task),
                head,
                f"{silo} was not charged for this sum",
            )


def _check_files(
    files: Mapping[str, bytes], log: ExportedChain, ledgers: Mapping[str, ExportedChain]
) -> None:
    expected = {
        file: content_digest(data) for file, data in export.certificate_files(log.records).items()
    }
    for _, job in log.entries(Submitted):
        expected[export.job_file(job.job_digest)] = job.job_digest
    chains = {log.file, *(ledger.file for ledger in ledgers.values())}
    for file in sorted((files.keys() | expected.keys()) - chains):
        if file not in files:
            raise VerificationError(file, "the file is missing")
        if content_digest(files[file]) != expected.get(file):
            raise VerificationError(file, "the file is not one that the coordinator's log names")


def _open_requests(log: ExportedChain, ledgers: Mapping[str, ExportedChain]) -> int:
    erased = {(c.job_digest, c.erased_silo) for _, c in log.entries(Certificate)}
    owed = {
        (approval.job_digest, request.request)
        for silo, ledger in ledgers.items()
        for approved, approval in ledger.entries(Approved)
        for filed, request in ledger.entries(Requested)
        if request.dataset == approval.dataset
        and filed.seq > approved.seq
        and (approval.job_digest, silo) not in erased  # Its own certificate covers all its rows.
    }
    return len(owed - {(c.job_digest, c.request) for _, c in log.entries(Certificate)})


def _spending(books: Books) -> Spending:
    figures = [
        (accounting.running_epsilon(books.spent(name), dataset.cap.delta), dataset.cap.delta)
        if dataset.cap
        else (math.inf, 0.0)
        for name, dataset in books.datasets.items()
    ]
    epsilon, delta = max(figures, default=(0.0, 0.0))
    relied_on = {mechanism.trusts for name in books.datasets for mechanism in books.spent(name)}
    trusts = tuple(sorted(relied_on - {"nobody"}))
    return Spending(None, None, trusts) if math.isinf(epsilon) else Spending(epsilon, delta, trusts)
