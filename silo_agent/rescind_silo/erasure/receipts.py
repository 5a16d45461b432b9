"""The folder receipts/: the certificates that this silo was given, and each request's receipt."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from rescind_core.private_files import make_private_folder, write_private
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.accounting.state import Books
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Record, read_record
from rescind_ledger.entries.silo import Requested, departure_id
from rescind_silo.erasure import receipt_text
from rescind_silo.storage.state_dir import Home

_WRITERS = 16  # Each file waits for the disk, so a large batch writes several at once.


class Issued(NamedTuple):
    certificate: Certificate
    line: str
    seen: bool
    """False where this silo has only the coordinator's word that a shard was set back."""


def keep(home: Home, issued: Sequence[Issued], books: Books) -> None:
    files = {}
    for certificate, line, seen in issued:
        path = _path(home, certificate.request, certificate.job_digest)
        if not seen:
            _write_files(home, {path.with_suffix(".unseen"): ""})
        files[path] = line
    _write_files(home, files)
    write_all(home, (books.requests[one.certificate.request] for one in issued), books)


def certificates_in(home: Home) -> list[Record]:
    coordinator = PublicIdentity(home.settings().coordinator or "")
    files = sorted((home.folder / "receipts").glob("*.*.json"))
    return [read_record(file.read_bytes(), coordinator) for file in files]


def write(home: Home, request: Requested, books: Books) -> Path | None:
    """Write a request's receipt anew. Return None while no job has ended it."""
    return next(iter(write_all(home, [request], books)), None)


def write_all(home: Home, requests: Iterable[Requested], books: Books) -> list[Path]:
    coordinator, texts = PublicIdentity(home.settings().coordinator or ""), {}
    for request in requests:
        jobs = [approval.job_digest for approval in books.jobs_bound_by(request.request)]
        issued = dict(_issued_for(home, request, jobs, coordinator))
        if issued or any(map(books.is_cancelled, jobs)):
            text = receipt_text.receipt(home.name, request, issued, books)
            texts[home.folder / "receipts" / f"{request.request}.txt"] = text
    _write_files(home, texts)
    return list(texts)


def _issued_for(
    home: Home, request: Requested, jobs: Sequence[str], coordinator: PublicIdentity
) -> Iterator[tuple[str, tuple[Certificate, bool]]]:
    """A certificate for this whole silo covers its persons, unless one has their own."""
    covering = [departure_id(request.dataset, home.name)] * (request.scope == "person")
    for id in (*covering, request.request):
        for job in jobs:
            if (path := _path(home, id, job)).exists():
                certificate = read_record(path.read_bytes(), coordinator).entry
                if isinstance(certificate, Certificate):
                    yield job, (certificate, not path.with_suffix(".unseen").exists())


def _path(home: Home, request: str, job: str) -> Path:
    return home.folder / "receipts" / f"{request}.{job}.json"


def _write_files(home: Home, texts: Mapping[Path, str]) -> None:
    if texts:
        make_private_folder(home.folder / "receipts")
        with ThreadPoolExecutor(_WRITERS) as writers:
            list(writers.map(write_private, texts, map(str.encode, texts.values())))
