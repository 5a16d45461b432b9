"""Reviewing a job or its amendment, and approving it, refusing it or withdrawing from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rescind.api.blocking import wait
from rescind.api.silo import review
from rescind.api.silo.base import Base, Confirm, Result, listing, require_consent
from rescind.api.silo.review import Review
from rescind_core.errors import InputError, RescindError
from rescind_core.file_errors import explaining
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.figures.table import Table
from rescind_proto import pb
from rescind_silo.admin import amendments, inbox, standing


@dataclass(frozen=True, kw_only=True, repr=False)
class Approval(Result):
    job: str
    digest: str
    is_amendment: bool
    is_new: bool

    def tables(self) -> Iterator[Table]:
        what = f"The amendment to {self.job}" if self.is_amendment else self.job
        yield listing(f"{what} is approved." if self.is_new else f"{what} was approved before.")


class _Offered(NamedTuple):
    """A job to review, or its open amendment."""

    digest: str
    job: pb.JobDocument
    amendment: Amendment | None = None


class Jobs(Base):
    @cached_property
    def _reviewed(self) -> dict[str, pb.JobDocument]:
        return {}

    @explaining()
    def review(self, job: str, *, newer_persons: bool = False) -> Review:
        """Return what a job, or its open amendment, would do. `job` is a name or a digest."""
        digest, offer, amendment = self._offered(job)
        self._reviewed[digest] = offer
        if amendment:
            return review.of_an_amendment(
                self._admin, amendment, offer, newer_persons=newer_persons
            )
        has_terms = standing.is_any_in_force(self._state_dir)
        if has_terms and (reason := standing.obstacle(self._admin, digest, offer.document)):
            self._note(f"Note: {reason}")
        return review.of_a_job(self._admin, digest, offer.document, newer_persons=newer_persons)

    @explaining()
    def approve(self, job: str, *, digest: str, newer_persons: bool = False) -> Approval:
        """Approve a job or its amendment, if it has the `digest` that the other silos told you.

        That pins their keys, and reserves the job's budget. `newer_persons` leaves out the earlier
        intakes, if they have too little of it left.
        """
        digest = (digest or "").strip().lower()
        found, offer, amendment = self._offered(job, digest)
        if len(digest) != len(found):
            raise InputError(
                "--digest does not have the length of a digest.",
                f"Give --digest all {len(found)} of its digits.",
            )
        # An amendment's digest does not cover the requests for classes that come with it.
        if amendment and self._reviewed.get(found, offer) != offer:
            raise InputError(
                "The coordinator has changed this amendment's requests since your review.",
                "Review it again.",
            )
        if amendment:
            is_new = amendments.approve(
                self._admin, amendment, offer, digest=digest, newer_persons=newer_persons
            )
        else:
            is_new = self._admin.approve(
                offer.document, digest=digest, pin=True, newer_persons=newer_persons
            )
        self._sync()
        return Approval(job=job, digest=digest, is_amendment=bool(amendment), is_new=is_new)

    @explaining()
    def refuse(self, job: str, *, confirm: Confirm = True) -> None:
        """Refuse a job that this silo has not approved, for good."""
        if (offered := self._offered(job)).amendment:
            raise InputError(
                f"What {job} awaits is an amendment, which needs every member's approval.",
                "To keep it from coming into force, do not approve it, and tell the operator.",
            )
        require_consent(confirm, f"{job} can then never run, and must be submitted anew.")
        self._admin.leave(offered.digest, "refused")
        self._sync()

    @explaining()
    def withdraw(self, job: str, *, confirm: Confirm = True) -> None:
        """Stop training for a job, for good. That also ends its dataset's standing approval."""
        digest = self._approved(job) or self._offered(job).digest
        with self._state_dir.journal.open() as ledger:
            standing = set(ledger.standing)
        require_consent(confirm, f"This silo will never train for {job} again.")
        self._admin.leave(digest, "withdrawn")
        with self._state_dir.journal.open() as ledger:
            standing -= ledger.standing.keys()
        for dataset in standing:
            self._note(f"Note: the standing approval for {dataset} has ended too.")
        self._sync()

    def _offered(self, job: str, digest: str | None = None) -> _Offered:
        """Return what awaits this silo under a name, or else the job that it has approved.

        An approved job needs no coordinator. `digest` is the one that the administrator was told.
        """
        state_dir, approved, waiting = self._state_dir, self._approved(job), inbox.Inbox({}, {}, {})
        try:
            if approved is None or approved != digest:
                waiting = wait(inbox.fetch(state_dir))
        except RescindError:
            if approved is None:
                raise
        for name, one in waiting.amendments.items():
            if job in (name, one.job_digest, one.digest):
                return _Offered(one.digest, wait(inbox.offer(state_dir, one.job_digest)), one)
        with state_dir.journal.open() as ledger:
            before = ledger.approved_amendments.get(digest or "")
        if before and (before.job_digest == approved or before.digest == job):
            document = state_dir.job_document(before.job_digest)
            return _Offered(before.digest, pb.JobDocument(document=document), before)
        found = [one for one, name in waiting.jobs.items() if job in (one, name)]
        if len(found := found or list(filter(None, [approved]))) != 1:
            raise InputError(
                f"{'Several jobs are' if found else 'No open job of this silo is'} named {job!r}.",
                "`rescind silo status` lists them, each with its digest.",
            )
        if state_dir.has_job(found[0]):
            return _Offered(found[0], pb.JobDocument(document=state_dir.job_document(found[0])))
        return _Offered(found[0], wait(inbox.offer(state_dir, found[0])))
