"""Filing erasures and restrictions, lifting a restriction, and signing the operator's proposals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

from rescind.api.blocking import wait
from rescind.api.silo.base import Base, Confirm, Result, listing, require_consent
from rescind.api.silo.subjects import Ids, find_class, read_ids, require_known
from rescind.old_models import testing_the_old_models
from rescind.targets import read_method
from rescind_core.errors import InputError
from rescind_core.file_errors import explaining
from rescind_core.kinds.methods import Method, Scope
from rescind_ledger.figures.table import Table
from rescind_silo.admin import inbox
from rescind_silo.erasure.references import Reference
from rescind_silo.erasure.requests import Filing
from rescind_silo.persons.ids import canonical

_FINAL = "An erasure cannot be undone."


@dataclass(frozen=True, kw_only=True, repr=False)
class Filed(Result):
    action: Literal["erase", "restrict", "lift"]
    dataset: str
    reference: str | None = None
    requests: tuple[str, ...]
    """The requests' ids, by which ledgers, certificates and the console know them."""
    new: int
    unchanged: int
    """The persons, or the class or silo, for whom it was so already."""

    def tables(self) -> Iterator[Table]:
        old = f" It was so already for {self.unchanged}." * bool(self.unchanged)
        new = " This silo applies that at once." * bool(self.new)
        yield listing(f"Filed: {self.new}.{old}{new} `rescind silo status` shows the progress.")


@dataclass(frozen=True, kw_only=True)
class _Draft:
    """A request before it is filed."""

    scope: Scope
    subjects: list[str]
    """The persons' ids, or what names the class or the silo."""
    question: str
    file: Callable[[Filing], list[bool]]
    count: int = 1


class Requests(Base):
    @explaining()
    def erase(
        self,
        person: Ids | None = None,
        *,
        label: str | int | None = None,
        silo: str | None = None,
        reference: str | int | None = None,
        method: str = "auto",
        dataset: str | None = None,
        job: str | None = None,
        even_if_absent: bool = False,
        membership_test: bool = True,
        confirm: Confirm = True,
    ) -> Filed:
        """Erase persons, the class `label` or a silo from a dataset's models. It cannot be undone.

        Repeating a call with its `reference` files nothing new. The reference stays at this silo.
        """
        if sum(one is not None for one in (person, label, silo)) != 1:
            raise InputError(
                "It is not clear what to erase.", "Give one of --person, --class and --silo."
            )
        chosen, dataset = read_method(method), self._dataset(dataset)
        if silo is not None:
            draft = _Draft(
                scope="silo",
                subjects=[silo],
                question=f"{_FINAL} {silo} leaves every job on {dataset} for good.",
                file=lambda filing: [filing.erase_silo(silo, chosen)],
            )
        else:
            draft = self._draft("erase", dataset, person, label, job, chosen)
        tested = [self._state_dir] if draft.scope == "person" and membership_test else []
        with testing_the_old_models(tested, dataset, self._note):
            return self._file("erase", dataset, draft, reference, even_if_absent, chosen, confirm)

    @explaining()
    def restrict(
        self,
        person: Ids | None = None,
        *,
        label: str | int | None = None,
        reference: str | int | None = None,
        dataset: str | None = None,
        job: str | None = None,
        even_if_absent: bool = False,
    ) -> Filed:
        """Take persons or the class `label` out of use, until `lift` or `erase`."""
        draft = self._draft("restrict", dataset := self._dataset(dataset), person, label, job)
        return self._file("restrict", dataset, draft, reference, even_if_absent)

    @explaining()
    def lift(
        self,
        person: Ids | None = None,
        *,
        label: str | int | None = None,
        dataset: str | None = None,
        job: str | None = None,
    ) -> Filed:
        """Undo a restriction, so that the rows are used again."""
        draft = self._draft("lift", dataset := self._dataset(dataset), person, label, job)
        requests: list[str] = []
        new = draft.file(Filing(self._state_dir, dataset, requests.extend))
        return self._filed("lift", dataset, requests, new)

    @explaining()
    def accept(self, proposal: str, *, confirm: Confirm = True) -> Filed:
        """Sign a request that the operator has proposed, by its id in `status().proposals`."""
        state_dir = self._state_dir
        if (proposed := wait(inbox.fetch(state_dir)).proposals.get(proposal)) is None:
            raise InputError(
                f"No open proposal has the id {proposal}.",
                "Take it from `rescind silo status` here, and not from the operator's list.",
            )
        for text in inbox.consequences_of(state_dir, proposed):
            self._note(text)
        final = f" {_FINAL}" * (proposed.action == "erase")
        require_consent(confirm, f"This will {inbox.describe(state_dir, proposed)}.{final}")
        requests: list[str] = []
        new = inbox.accept(state_dir, proposed, requests.extend)
        dataset = state_dir.job(proposed.job_digest).dataset
        return self._filed(proposed.action, dataset, requests, [new])

    def _draft(
        self,
        action: Literal["erase", "restrict", "lift"],
        dataset: str,
        person: Ids | None,
        label: str | int | None,
        job: str | None,
        method: Method | None = None,
    ) -> _Draft:
        if (person is None) == (label is None):
            raise InputError(
                f"It is not clear what to {action}.", "Give either --person or --class."
            )
        if person is None:
            data, name = find_class(self._state_dir, dataset, str(label), job)
            by_class: dict[str, Callable[[Filing], bool]] = {
                "erase": lambda filing: filing.erase_class(data, name, method),
                "restrict": lambda filing: filing.restrict_class(data, name),
                "lift": lambda filing: filing.lift_class(data, name),
            }
            return _Draft(
                scope="class",
                subjects=[data.label_column, name, *data.label.classes[name]],
                question=f"{_FINAL} It takes the class {name!r} out once every silo has filed it.",
                file=lambda filing: [by_class[action](filing)],
            )
        ids, unit = read_ids(person), self._state_dir.registration(dataset).unit
        by_person: dict[str, Callable[[Filing], list[bool]]] = {
            "erase": lambda filing: filing.erase_persons(ids, method),
            "restrict": lambda filing: filing.restrict_persons(ids),
            "lift": lambda filing: filing.lift_persons(ids),
        }
        question = f"{_FINAL} {unit.title()}s to be erased: {len(ids)}."
        return _Draft(
            scope="person", subjects=ids, question=question, file=by_person[action], count=len(ids)
        )

    def _file(
        self,
        action: Literal["erase", "restrict"],
        dataset: str,
        draft: _Draft,
        given: str | int | None,
        even_if_absent: bool,
        method: Method | None = None,
        confirm: Confirm = True,
    ) -> Filed:
        text = None if given is None else str(given)
        subjects = sorted(set(map(canonical, draft.subjects)))
        content = [draft.scope, method or "auto", *subjects]
        reference = None if text is None else Reference(self._state_dir, dataset, text)
        requests: list[str] = []

        def filed_before() -> tuple[str, ...] | None:
            return reference.filed_before(action, content) if reference else None

        def before_writing(ids: Sequence[str]) -> None:
            requests.extend(ids)
            if reference:
                reference.write(action, content, ids)

        if not filed_before():
            # A reference that is on record has passed this once, and the rows may be gone by now.
            if draft.scope == "person" and not (even_if_absent or (reference and reference.read())):
                require_known(self._admin, dataset, draft.subjects)
            by = method if draft.scope == "person" else None
            for sentence in inbox.consequences(
                self._state_dir, dataset, draft.scope, restricts=action == "restrict", method=by
            ):
                self._note(sentence)
            require_consent(confirm, draft.question)
        with reference.filing() if reference else nullcontext():
            if earlier := filed_before():  # Also if another caller has just done so.
                requests, new = list(earlier), [False] * draft.count
            else:
                new = draft.file(Filing(self._state_dir, dataset, before_writing))
        return self._filed(action, dataset, requests, new, text)

    def _filed(
        self,
        action: Literal["erase", "restrict", "lift"],
        dataset: str,
        requests: Sequence[str],
        new: Sequence[bool],
        reference: str | None = None,
    ) -> Filed:
        self._sync()
        return Filed(
            action=action,
            dataset=dataset,
            reference=reference,
            requests=tuple(requests),
            new=sum(new),
            unchanged=new.count(False),
        )
