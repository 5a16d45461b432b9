"""The gate. All that derives from a silo's data leaves through `Gate.release`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rescind_crypto.errors import InputError, ProtocolError
from rescind_crypto.fixed_point import OutOfRangeError
from rescind_crypto.identity import PublicIdentity
from rescind_crypto.mechanism import Purpose
from rescind_learning.cells import fold
from rescind_learning.job import Job
from rescind_learning.persons import Persons
from rescind_ledger.books import Books
from rescind_ledger.chain import Record
from rescind_ledger.head import Head
from rescind_ledger.silo_entries import Approved, ErasedClass, Spend
from rescind_proto import pb
from rescind_silo.assignment import Assignment
from rescind_silo.authorisation import approved_job, require_unused, signed_requests
from rescind_silo.dataset import Dataset
from rescind_silo.home import Home
from rescind_silo.policy import objection
from rescind_silo.queries import ModelTask, Query, SizeQuery, Vector, model_query
from rescind_silo.refusal import RefusalError


@dataclass(frozen=True)
class Release:
    charge: Record
    words: NDArray[np.uint32]
    """To be masked or encrypted. Empty for a size, which is public and stands in its charge."""


@dataclass(frozen=True, kw_only=True)
class _Permit:
    job: Job
    approval: Approved
    own_size: int | None
    """As released. None for the task that releases it."""
    coordinator_head: Head
    suppressed: list[str]
    erased: list[ErasedClass]
    forgetting: list[ErasedClass]


class Gate:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._journal = home.journal
        self._loaded: dict[str, tuple[object, Dataset]] = {}

    def admit(self, assignment: Assignment) -> int:
        """Refuse now what `release` would refuse, and return the vector's length. It is free."""
        with self._journal.open() as books:
            permit = self._check(assignment, books)
        query = _query(assignment, permit)
        self._persons(assignment, permit)
        return query.length

    def release(self, assignment: Assignment) -> Release:
        """Check the task, compute its noised answer, write the charge durably, then return."""
        purpose = assignment.purpose
        with self._journal.open() as books:
            if purpose is Purpose.SIZE:
                approval, _ = approved_job(self._home, books, assignment.job_digest)
                if released := books.sizes.get(approval.dataset):
                    return Release(released[1], np.empty(0, np.uint32))  # Saying it again is free.
            permit = self._check(assignment, books)

        while True:
            # The ledger is not held meanwhile, so that filing an erasure never waits on training.
            vector = _query(assignment, permit).answer(self._persons(assignment, permit))
            with self._journal.open() as books:
                used, permit = permit, self._check(assignment, books)
                if (used.suppressed, used.erased) == (permit.suppressed, permit.erased):
                    charge = self._journal.append(_charge(assignment, permit, vector))
                    break
            # An erasure was filed in between. That answer never leaves, so it costs nothing.

        if purpose is Purpose.SIZE:
            return Release(charge, np.empty(0, np.uint32))
        try:
            return Release(
                charge, permit.job.grid(purpose, assignment.task.total_size).encode(vector)
            )
        except OutOfRangeError:  # After the noise and the charge, so this refusal is paid for.
            raise RefusalError(pb.OUT_OF_RANGE) from None

    def _check(self, assignment: Assignment, books: Books) -> _Permit:
        """Hold the task against the approved job, the policy and the budget. It reads no data."""
        purpose, task = assignment.purpose, assignment.task
        approval, job = approved_job(self._home, books, assignment.job_digest)
        if objection(job, self._home, books):
            raise RefusalError(pb.POLICY_FORBIDS)
        if assignment.digest.hex() in books.tasks:
            raise ProtocolError("this task was already answered")
        forgetting = []
        if (erasure := assignment.erasure) is not None:
            requests = signed_requests(erasure.requests, job, approval, books)
            require_unused(requests, approval, books)
            forgetting = [request.erased_class for request in requests if request.erased_class]
        if not books.affords(approval, purpose):
            raise RefusalError(pb.BUDGET_SPENT)
        released = books.sizes.get(approval.dataset)
        own_size = released[0].size if released else None
        if (own_size is None) != (purpose is Purpose.SIZE):
            raise ProtocolError("the size comes before all else, and once")
        return _Permit(
            job=job,
            approval=approval,
            own_size=own_size,
            coordinator_head=Head.from_message(
                task.coordinator_head, PublicIdentity(job.coordinator)
            ),
            suppressed=list(self._home.settings().suppressed.get(approval.dataset, ())),
            erased=books.erased_classes(approval.dataset),
            forgetting=forgetting,
        )

    def _persons(self, assignment: Assignment, permit: _Permit) -> Persons:
        name = permit.approval.dataset
        registration = self._home.settings().datasets[name]
        columns = {erased.column for erased in permit.erased} | {permit.job.spec.data.label_column}
        try:
            status = registration.path.stat()
            version = (registration, columns, status.st_mtime_ns, status.st_size)
            loaded = self._loaded.get(assignment.job_digest)
            if loaded is None or loaded[0] != version:
                pseudonyms = self._home.pseudonyms(name)
                loaded = version, Dataset(registration, permit.job.spec.data, pseudonyms, columns)
                self._loaded[assignment.job_digest] = loaded
        except (OSError, InputError):  # Their text may quote a cell.
            raise RefusalError(pb.DATA_UNREADABLE) from None
        return loaded[1].persons(
            permit.job.mechanism(assignment.purpose).cohort,
            suppressed=permit.suppressed,
            erased=permit.erased,
            forgetting=permit.forgetting,
        )


def _query(assignment: Assignment, permit: _Permit) -> Query:
    """Parse the weights that the task names. It reads no data."""
    if permit.own_size is None:
        return SizeQuery(permit.job)
    return model_query(
        ModelTask(
            permit.job,
            assignment.purpose,
            assignment.task,
            assignment.weights,
            own_size=permit.own_size,
            erased_classes=_outputs_of(permit.erased, permit.job),
            forgetting=bool(permit.forgetting),
        )
    )


def _charge(assignment: Assignment, permit: _Permit, vector: Vector) -> Spend:
    purpose = assignment.purpose
    return Spend(
        **dict(permit.job.mechanism(purpose)),
        dataset=permit.approval.dataset,
        job=permit.approval.job,
        job_digest=assignment.job_digest,
        purpose=purpose,
        task=assignment.digest.hex(),
        coordinator_head=permit.coordinator_head,
        size=int(vector[0]) if purpose is Purpose.SIZE else None,
    )


def _outputs_of(erased: list[ErasedClass], job: Job) -> list[int]:
    column = fold(job.spec.data.label_column)
    return job.outputs_of([one.name for one in erased if fold(one.column) == column])
