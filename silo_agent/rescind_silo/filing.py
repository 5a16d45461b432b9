"""The administrator's requests: erase, restrict and lift. Each can be repeated safely."""

import secrets
from collections.abc import Iterator
from pathlib import Path

from rescind_crypto.errors import InputError, RescindError
from rescind_crypto.mechanism import Method, Scope
from rescind_learning import methods
from rescind_learning.cells import trim
from rescind_learning.data_spec import Data
from rescind_learning.job import Job
from rescind_ledger.books import Books
from rescind_ledger.silo_entries import (
    ErasedClass,
    Lifted,
    Request,
    Requested,
    Restriction,
    departure_id,
)
from rescind_silo import receipts
from rescind_silo.access import unmatched
from rescind_silo.home import Home


class Filing:
    """For one dataset. Each action suppresses or frees the data, and returns whether it is new."""

    def __init__(self, home: Home, dataset: str) -> None:
        if dataset not in home.settings().datasets:
            raise InputError(f"{home.name} has no dataset {dataset!r}.", "Register it first.")
        self._home = home
        self._dataset = dataset
        self._journal = home.journal
        self._pseudonyms = home.pseudonyms(dataset)

    def erase_person(self, person: str, method: Method | None = None) -> bool:
        """The request says nothing of who they are, but for their shard and slice."""
        return self._erase(self._tag(person), self._pseudonyms.position(trim(person)), method)

    def erase_restricted(self, request: str, method: Method | None = None) -> bool:
        """Seal a person's restriction, which is known by its id."""
        return self._erase(self._tag_of(request), None, method)

    def lift_restricted(self, request: str) -> bool:
        return self._lift_tag(self._tag_of(request))

    def match(self, request: str, person: str) -> None:
        """Say again whom a request was for, after a restore has lost that. It can be corrected."""
        tag = self._tag(person)
        with self._journal.open() as books:
            settings = self._home.settings()
            if request not in (*unmatched(settings, books, self._dataset), *settings.matched):
                raise InputError(
                    f"No request {request} lacks its person.",
                    "`rescind silo status` lists those that do.",
                )
            name = "suppressed" if request in books.requests else "restricted"
            if earlier := settings.matched.get(request):
                self._list(name, earlier, None)
            if self._listed(name).get(tag) not in (None, *books.lifted - books.requests.keys()):
                tag = self._tag(f"{request} {tag}")  # A newer request already keeps them out.
            self._home.change_settings(matched=settings.matched | {request: tag})
            self._list(name, tag, request)

    def _erase(self, tag: str, position: float | None, method: Method | None) -> bool:
        with self._journal.open() as books:
            self._require_fit("person", method, books)
            sharded = {d: job for d, job in self._jobs(books) if job.spec.erasure.sharded}
            if sharded and position is None:
                raise InputError(
                    "A job in shards needs to know which shard the person is in.",
                    "Run `rescind silo erase --person` with their id.",
                )
            # With a restriction's id, the request takes its place.
            known = self._listed("suppressed").get(tag) or self._restriction_of(tag, books)
            self._list("suppressed", tag, request := known or secrets.token_hex(16))
            if len(list(self._jobs(books))) < len(self._approved(books)):
                # Without its shard, the request would say that the person was never trained on.
                raise RescindError(
                    "The person's rows are out of use, but the request cannot be filed: a restore "
                    "has lost one of this dataset's jobs.",
                    "Run `rescind silo reconcile` with the coordinator in reach, and "
                    "file it again.",
                )
            found = {digest: job.sharding.place(position or 0) for digest, job in sharded.items()}
            places = {digest: place for digest, place in found.items() if place}
            entry = Requested(request=request, dataset=self._dataset, method=method, places=places)
            return self._file(entry, books)

    def erase_class(self, data: Data, name: str, method: Method | None = None) -> bool:
        """A repair needs this request of every silo."""
        erased = _described(data, name)
        request = Requested(
            request=erased.request_id(self._dataset),
            dataset=self._dataset,
            erased_class=erased,
            method=method,
        )
        with self._journal.open() as books:
            self._require_fit("class", method, books)
            return self._file(request, books)

    def erase_silo(self, silo: str, method: Method | None = None) -> bool:
        """For this silo itself, its word is enough. For another, all who remain must file."""
        request = Requested(
            request=departure_id(self._dataset, silo),
            dataset=self._dataset,
            erased_silo=silo,
            method=method,
        )
        with self._journal.open() as books:
            if not any(silo in job.roster for _, job in self._jobs(books)):
                raise InputError(
                    f"No job on {self._dataset!r} has a silo {silo!r}.",
                    "Check the name's spelling.",
                )
            self._require_fit("silo", method, books, consented=silo == self._home.name)
            return self._file(request, books)

    def restrict_person(self, person: str) -> bool:
        tag = self._tag(person)
        with self._journal.open() as books:
            self._require_not_erased(tag in self._listed("suppressed"))
            request = self._restriction_of(tag, books) or secrets.token_hex(16)
            self._list("restricted", tag, request)
            return self._file(Restriction(request=request, dataset=self._dataset), books)

    def restrict_class(self, data: Data, name: str) -> bool:
        with self._journal.open() as books:
            return self._file(self._class_restriction(data, name, books), books)

    def lift_person(self, person: str) -> bool:
        return self._lift_tag(self._tag(person))

    def _lift_tag(self, tag: str) -> bool:
        with self._journal.open() as books:
            self._require_not_erased(tag in self._listed("suppressed"))
            lifted = self._lift(self._restriction_of(tag, books), books)
            self._list("restricted", tag, None)
            return lifted

    def lift_class(self, data: Data, name: str) -> bool:
        with self._journal.open() as books:
            return self._lift(self._class_restriction(data, name, books).request, books)

    def is_erased(self, person: str) -> bool:
        return self._tag(person) in self._listed("suppressed")

    def in_force(self) -> list[Request]:
        with self._journal.open() as books:
            return books.in_force(self._dataset)

    def receipt(self, person: str) -> Path | None:
        """Return the file to pass to an erased person, once a certificate has come."""
        with self._journal.open() as books:
            request = books.requests.get(self._listed("suppressed").get(self._tag(person), ""))
            return receipts.write(self._home, request, books) if request else None

    def _class_restriction(self, data: Data, name: str, books: Books) -> Restriction:
        """Return the one in force, or the next."""
        erased = _described(data, name)
        self._require_not_erased(erased.request_id(self._dataset) in books.requests)
        request = erased.restriction_id(self._dataset, books.lifted.__contains__)
        return Restriction(request=request, dataset=self._dataset, erased_class=erased)

    def _restriction_of(self, tag: str, books: Books) -> str | None:
        request = self._listed("restricted").get(tag)
        return None if request in books.lifted else request

    def _file(self, request: Requested | Restriction, books: Books) -> bool:
        filed = books.requests if isinstance(request, Requested) else books.restrictions
        if new := request.request not in filed:
            self._journal.append(request)
        return new

    def _lift(self, request: str | None, books: Books) -> bool:
        if request is None or request not in books.restrictions:
            return False
        self._journal.append(Lifted(request=request))
        return True

    def _require_fit(
        self, scope: Scope, method: Method | None, books: Books, *, consented: bool = True
    ) -> None:
        """A method must fit at least one job. Each of the others then takes its own."""
        if method is None:
            return
        jobs = [job for _, job in self._jobs(books)]
        objections = [methods.objection(j.spec, scope, method, consented=consented) for j in jobs]
        if objections and all(objections):
            raise objections[0]  # type: ignore[misc]
        if method in methods.SINGLING_OUT and scope != "class" and not books.policy.allow_alone:
            raise InputError(
                f"With {method}, a sum holds what {self._home.name} alone has to forget, and its "
                "policy does not allow that.",
                "Allow it in the policy, or leave the method to auto.",
            )

    def _require_not_erased(self, erased: bool) -> None:
        if erased:
            raise InputError(
                "That has been erased, which can be neither lifted nor made a restriction.",
                "Leave it out.",
            )

    def _jobs(self, books: Books) -> Iterator[tuple[str, Job]]:
        held = filter(self._home.has_job, self._approved(books))
        return ((digest, self._home.job(digest)) for digest in held)

    def _approved(self, books: Books) -> list[str]:
        own = (digest for digest, one in books.approvals.items() if one.dataset == self._dataset)
        return [digest for digest in own if not books.is_cancelled(digest)]

    def _tag(self, person: str) -> str:
        if not trim(person):
            raise InputError("The person's id is empty.", "Give it as the dataset has it.")
        return self._pseudonyms.tag(trim(person))

    def _tag_of(self, request: str) -> str:
        for tag, listed in self._listed("restricted").items():
            if listed == request:
                return tag
        raise InputError(f"No person is restricted under {request}.", "Look at the list again.")

    def _listed(self, name: str) -> dict[str, str]:
        return dict(getattr(self._home.settings(), name).get(self._dataset, {}))

    def _list(self, name: str, tag: str, request: str | None) -> None:
        listed = {t: r for t, r in (self._listed(name) | {tag: request}).items() if r}
        lists = getattr(self._home.settings(), name) | {self._dataset: listed}
        self._home.change_settings(**{name: lists})


def _described(data: Data, name: str) -> ErasedClass:
    return ErasedClass.among(data.label.classes, name, data.label_column)
