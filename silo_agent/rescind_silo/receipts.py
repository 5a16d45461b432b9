"""The receipt that a steward passes on: what was done for one request, in plain words."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from rescind_crypto.errors import ProtocolError
from rescind_crypto.identity import PublicIdentity
from rescind_crypto.mechanism import Purpose
from rescind_crypto.private_files import make_private_folder, write_private
from rescind_learning import methods
from rescind_learning.job import Job
from rescind_ledger.books import Books
from rescind_ledger.certificate import Certificate, assumption_of, guarantee_for
from rescind_ledger.chain import Record, read_record
from rescind_ledger.silo_entries import Approved, Requested, departure_id
from rescind_silo.authorisation import approved_job
from rescind_silo.home import Home

_DONE = {
    "fused": "Part of the model was overwritten, by training on the remaining data.",
    "fedquit": "The model was trained to unlearn the data, and then on the remaining data.",
    "scrub": "The model was trained to unlearn the data, and to keep the rest.",
    "bad-teacher": "The model was trained to unlearn the data, and to keep the rest.",
    "newton": "The estimated influence of the data was taken out of the model.",
    "subtract": "All that the erased organisation had added to the model was subtracted from it.",
    "sisa": "Any part of the model that had learned from the data was set back to before it did.",
    "retrain": "The model was trained again from the start, without the data.",
    "none": "The model was not changed.",
}
_GUARANTEED = {
    "exact": (
        "The model comes from training that never used the data, if the coordinator added up "
        "honestly. A rough count of all persons, made earlier, still includes it."
    ),
    "certified": (
        "The model was trained with differential privacy (ε = {epsilon:g}, δ = {delta:g}). That "
        "limits how much anyone can learn from it about any one person, but not to nothing."
    ),
    "approximate": "Nothing is proved. The model was repaired, but traces of the data may remain.",
    "withdrawn": "The model could not be repaired, so it was taken out of service and destroyed.",
}
_NOT_COVERED = (
    "The records are still in the source system of {silo}, until its data steward deletes them "
    "there. Backups are out of reach, as are copies of a model that were handed out earlier. This "
    "receipt does not say that any law has been met."
)


def take_certificate(home: Home, job_digest: str, line: str) -> None:
    """Hold a certificate against this silo's own ledger, keep it, and write the receipt anew."""
    with home.journal.open() as books:
        _, job = approved_job(home, books, job_digest)
        certificate = read_record(line, PublicIdentity(job.coordinator)).entry
        if not isinstance(certificate, Certificate) or not _holds(
            certificate, job, job_digest, books
        ):
            raise ProtocolError("the certificate is not what this silo asked for and sealed")
        make_private_folder(folder := home.folder / "receipts")
        write_private(folder / f"{certificate.request}.{job_digest}.json", line.encode())
        write(home, books.requests[certificate.request], books)


def certificates_in(home: Home, request: str = "*") -> list[Record]:
    coordinator = PublicIdentity(home.settings().coordinator or "")
    files = sorted((home.folder / "receipts").glob(f"{request}.*.json"))
    return [read_record(file.read_bytes(), coordinator) for file in files]


def write(home: Home, request: Requested, books: Books) -> Path | None:
    """Return None while no job has ended it. A certificate for this silo covers its persons."""
    folder = home.folder / "receipts"
    ids = [departure_id(request.dataset, home.name)] * (request.scope == "person") + [
        request.request
    ]
    entries = (record.entry for id in ids for record in certificates_in(home, id))
    certificates = {c.job_digest: c for c in entries if isinstance(c, Certificate)}
    cancelled = filter(books.is_cancelled, books.approvals)
    if not certificates and not any(request.request in books.filed_after(j) for j in cancelled):
        return None
    make_private_folder(folder)
    paragraphs = map(textwrap.fill, _paragraphs(home.name, request, certificates, books))
    write_private(
        path := folder / f"{request.request}.txt", "\n\n".join([*paragraphs, ""]).encode()
    )
    return path


def _holds(certificate: Certificate, job: Job, digest: str, books: Books) -> bool:
    if (request := books.requests.get(certificate.request)) is None:
        return False
    method, after = certificate.method, certificate.model_after
    sealed = any(
        request.request in s.requests and s.model in (None, after) for s, _ in books.seals[digest]
    )
    fits = method == "none" or not methods.objection(job.spec, request.scope, method)
    if method == "retrain" and after == certificate.model_before:
        return False
    guarantee = guarantee_for(
        request.scope, method, private=job.plan.bound is not None, withdrawn=after is None
    )
    claimed = (certificate.job_digest, certificate.scope, certificate.guarantee)
    return sealed and fits and claimed == (digest, request.scope, guarantee)


def _paragraphs(
    silo: str, request: Requested, certificates: dict[str, Certificate], books: Books
) -> Iterator[str]:
    subject = "your data"
    if request.erased_class:
        subject = f"the data of the class {request.erased_class.name!r}"
    elif request.erased_silo:
        subject = f"the data of {request.erased_silo}"
    earlier = []
    for record in books.statements:
        if record.entry == request:
            yield f"Erasure receipt {request.request}, from {silo}"
            yield (
                f"On {record.time:%d %B %Y} (UTC), {silo} recorded the request to erase {subject} "
                f"from all models that were trained on its dataset {request.dataset!r}. From then "
                "on, that data has not been used for ordinary training."
            )
            break
        if isinstance(record.entry, Approved) and record.entry.dataset == request.dataset:
            earlier.append(record.entry)
    for approval in earlier:
        if certificate := certificates.get(approval.job_digest):
            yield from _of_one_model(certificate, approval)
        elif books.is_cancelled(approval.job_digest):
            yield (
                f"The job {approval.job!r} was cancelled, and {silo} has destroyed its "
                "copies of it."
            )
        else:
            yield f"The model {approval.job!r}: the erasure is not finished yet."
    yield "What this does not cover: " + _NOT_COVERED.format(silo=silo)


def _of_one_model(certificate: Certificate, approval: Approved) -> Iterator[str]:
    if Purpose.TRAINING not in approval.allowances:
        yield f"The job {approval.job!r} trained no model. Its statistics stay as they are."
        return
    done = _DONE[certificate.method] if certificate.model_after else "The model was destroyed."
    if certificate.model_after not in (None, certificate.model_before):
        done += " The version before it was destroyed."
    if certificate.pending:
        done += f" Yet to confirm that they hold no old copy: {', '.join(certificate.pending)}."
    if certificate.check.verdict == "failed":
        done += " A check found that the repair did not make the model forget."
    if downloads := len(certificate.earlier_downloads):
        done += f" Copies of earlier versions that had been handed out: {downloads}."
    yield f"The model {approval.job!r}, on {certificate.sealed_at:%d %B %Y} (UTC): {done}"
    bound = dict(approval.bound) if approval.bound else {}
    yield "What is guaranteed: " + _GUARANTEED[certificate.guarantee].format(**bound)
    if assumption := assumption_of(approval.allowances, approval.start):
        yield f"What that assumes: {assumption}"
