"""The receipt that a steward passes on: what was done for one request, in plain words."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from rescind_crypto.errors import ProtocolError
from rescind_crypto.identity import PublicIdentity
from rescind_crypto.private_files import make_private_folder, write_private
from rescind_ledger.books import Books
from rescind_ledger.certificate import Certificate, guarantee_for
from rescind_ledger.chain import read_record
from rescind_ledger.silo_entries import Approved, Requested
from rescind_silo.authorisation import approved_job
from rescind_silo.home import Home

_DONE = {
    "fused": "Part of the model was overwritten, by training on the remaining data.",
    "fedquit": "The model was trained to unlearn the data, and then on the remaining data.",
    "scrub": "The model was trained to unlearn the data, and to keep the rest.",
    "bad-teacher": "The model was trained to unlearn the data, and to keep the rest.",
    "newton": "The estimated influence of the data was taken out of the model.",
    "subtract": "All that this organisation had added to the model was subtracted from it.",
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


def path_of(home: Home, request: str) -> Path:
    return home.folder / "receipts" / f"{request}.txt"


def take_certificate(home: Home, job_digest: str, line: str) -> None:
    """Hold a certificate against this silo's own ledger, keep it, and write the receipt anew."""
    with home.journal.open() as books:
        approval, job = approved_job(home, books, job_digest)
        coordinator = PublicIdentity(job.coordinator)
        certificate = read_record(line, coordinator).entry
        if not isinstance(certificate, Certificate) or not _holds(certificate, approval, books):
            raise ProtocolError("the certificate is not what this silo asked for and sealed")
        request, path = books.requests[certificate.request], path_of(home, certificate.request)
        make_private_folder(path.parent)
        write_private(path.with_suffix(f".{job_digest}.json"), line.encode())
        kept = path.parent.glob(f"{request.request}.*.json")
        entries = (read_record(file.read_bytes(), coordinator).entry for file in kept)
        certificates = {c.job_digest: c for c in entries if isinstance(c, Certificate)}
        paragraphs = _paragraphs(home.name, request, certificates, books)
        write_private(path, ("\n\n".join(map(textwrap.fill, paragraphs)) + "\n").encode())


def _holds(certificate: Certificate, approval: Approved, books: Books) -> bool:
    request = books.requests.get(certificate.request)
    seals = [seal for seal, _ in books.seals[approval.job_digest]]
    return (
        request is not None
        and (certificate.job_digest, certificate.scope) == (approval.job_digest, request.scope)
        and any(
            request.request in s.requests and s.model in (None, certificate.model_after)
            for s in seals
        )
        and certificate.guarantee
        == guarantee_for(
            request.scope,
            certificate.method,
            private=approval.bound is not None,
            withdrawn=certificate.model_after is None,
        )
    )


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
        else:
            yield f"The model {approval.job!r}: the erasure is not finished yet."
    yield "What this does not cover: " + _NOT_COVERED.format(silo=silo)


def _of_one_model(certificate: Certificate, approval: Approved) -> Iterator[str]:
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
