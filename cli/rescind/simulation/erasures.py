"""Filing a simulation's erasures and restrictions at its silos. No note repeats a person's id."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from rescind.api.silo.subjects import require_known
from rescind.output.terminal import note
from rescind.targets import Class, Orders, Person, Silo, Target
from rescind_core.errors import InputError
from rescind_core.kinds.methods import Method
from rescind_learning.spec.job_file import Spec
from rescind_learning.unlearning import methods
from rescind_ledger.entries.silo import Requested
from rescind_silo.admin import inbox
from rescind_silo.admin.actions import Administrator
from rescind_silo.data.extracts import UnknownIds
from rescind_silo.erasure.requests import Filing
from rescind_silo.storage.state_dir import StateDir

_T = TypeVar("_T")
_RESPELT = "it is filed for the person who has that id in another case, format or padding."
_NO_ROWS = (
    "no file has a row of that class. The model will never predict it, but unlearning has no "
    "rows to work on. Next time, delete the rows after the erasure."
)


class Administrators:
    """The administrators of the silos that were given a file, acting together."""

    def __init__(
        self, spec: Spec, silos: Mapping[str, Administrator], joining: Collection[str] = ()
    ) -> None:
        self._spec = spec
        self._silos = silos
        self._members = [name for name in silos if name not in joining]
        self._filings = {name: silo.requests(spec.name) for name, silo in silos.items()}

    @property
    def _signers(self) -> dict[str, Filing]:
        """Those who sign for a class or a silo. A new silo files the classes when it joins."""
        return {name: self._filings[name] for name in self._members}

    def erased(self) -> dict[Class | Silo, Method | None]:
        """Return the classes and silos whose erasure any of them has filed, with the method."""
        found: dict[Class | Silo, Method | None] = {}
        for request in (
            request for filing in self._filings.values() for request in filing.in_force()
        ):
            if isinstance(request, Requested) and request.erased_class:
                found[Class(request.erased_class.name)] = request.method
            elif isinstance(request, Requested) and request.erased_silo:
                found[Silo(request.erased_silo)] = request.method
        return found

    def check_extract(self, name: str, *, accept: bool) -> None:
        """Print notes on the bad cells of a silo's file, or raise if the file is refused."""

        def overrule(cause: str) -> UnknownIds:
            note(f"Note: --accept-extract {name} takes the extract in despite this error: {cause}")
            return "new persons"

        silo = self._silos[name]
        if accept:
            silo.extracts(self._spec.name).refresh(overrule)
        for text in silo.check(self._spec.name, self._spec.data):
            note(f"Note: {text}")

    def require_possible(self, orders: Orders) -> None:
        erased = self.erased()
        for option, targets in (("--restrict", orders.restrict), ("--lift", orders.lift)):
            persons = self._by_silo(targets, Filing.are_erased)
            for position, target in enumerate(targets, start=1):
                if target in erased or (isinstance(target, Person) and persons[target]):
                    raise InputError(
                        f"{option} number {position} names what has been erased, which is final.",
                        f"Remove that {option} from the command.",
                    )
        if not orders.even_if_absent:
            is_erased = self._by_silo([*orders.erase, *orders.restrict], Filing.are_erased)
            new = [one for one in is_erased if isinstance(one, Person) and not is_erased[one]]
            for name in dict.fromkeys(one.silo for one in new):
                ids = [one.id for one in new if one.silo == name]
                require_known(self._silos[name], self._spec.name, ids)
        filed = (request for filing in self._filings.values() for request in filing.in_force())
        closed = {Class(request.erased_class.name) for request in filed if request.erased_class}
        require_a_class_to_remain(self._spec, orders, closed - set(orders.lift))

    def file(self, orders: Orders) -> bool:
        """File the erasures, restrictions and lifts, and return whether any of them is new."""
        # A crash may have left a class filed at some of the silos only.
        new = [
            self._erase(t, method) for t, method in self.erased().items() if isinstance(t, Class)
        ]
        self._say_what_follows(orders)
        doubts = dict(self._doubts([*orders.erase, *orders.restrict]))
        for option, targets, for_persons, for_another, if_old in (
            # Lifts come first, as a silo refuses to take its last class out of use.
            ("--lift", orders.lift, Filing.lift_persons, self._lift, "it is not restricted."),
            (
                "--erase",
                orders.erase,
                partial(Filing.erase_persons, method=orders.method),
                partial(self._erase, method=orders.method),
                "it was filed before.",
            ),
            (
                "--restrict",
                orders.restrict,
                Filing.restrict_persons,
                self._restrict,
                "it was filed before.",
            ),
        ):
            filed = self._by_silo(targets, for_persons)
            for position, target in enumerate(targets, start=1):
                new.append(
                    filed.pop(target, False) if isinstance(target, Person) else for_another(target)
                )
                if remark := doubts.get(target) if new[-1] else if_old:
                    note(f"Note on {option} number {position}: {remark}")
        return any(new)

    def receipts(self, orders: Orders) -> Iterator[tuple[int, Path]]:
        paths = self._by_silo(orders.erase, Filing.receipts)
        for position, target in enumerate(orders.erase, start=1):
            if path := paths.get(target):
                yield position, path

    def _say_what_follows(self, orders: Orders) -> None:
        state_dir, erased = self._silos[self._members[0]].state_dir, self.erased()
        new = (t for t in orders.erase if t not in erased)
        asked = [*((t.scope, False) for t in new), *((t.scope, True) for t in orders.restrict)]
        for scope, restricts in dict.fromkeys(asked):
            for text in inbox.consequences(
                state_dir, self._spec.name, scope, restricts=restricts, method=orders.method
            ):
                note(f"Note: {text}")

    def _by_silo(
        self, targets: Iterable[Target], act: Callable[[Filing, list[str]], list[_T]]
    ) -> dict[Target, _T]:
        """Call `act` once for each silo with all its persons, and return each person's result."""
        persons = [target for target in dict.fromkeys(targets) if isinstance(target, Person)]
        results: dict[Target, _T] = {}
        for name, filing in self._filings.items():
            if own := [person for person in persons if person.silo == name]:
                results.update(zip(own, act(filing, [person.id for person in own]), strict=True))
        return results

    def _erase(self, target: Class | Silo, method: Method | None) -> bool:
        filings = self._signers
        if isinstance(target, Class):
            new = [
                filing.erase_class(self._spec.data, target.name, method)
                for filing in filings.values()
            ]
        elif target.name in filings:
            new = [filings[target.name].erase_silo(target.name, method)]
        else:  # It is gone, so all who remain sign.
            new = [filing.erase_silo(target.name, method) for filing in filings.values()]
        return any(new)

    def _restrict(self, target: Class | Silo) -> bool:
        new = [
            filing.restrict_class(self._spec.data, target.name) for filing in self._signers.values()
        ]
        return any(new)

    def _lift(self, target: Class | Silo) -> bool:
        new = [filing.lift_class(self._spec.data, target.name) for filing in self._signers.values()]
        return any(new)

    def _doubts(self, targets: Collection[Target]) -> Iterator[tuple[Target, str]]:
        """Yield each target that no file has exactly as it is given, with the note to print."""
        spec, silos = self._spec, self._silos
        persons = [target for target in targets if isinstance(target, Person)]
        for name in {person.silo for person in persons}:
            ids = [person.id for person in persons if person.silo == name]
            remark = f"it is filed, but {name} has nobody with that id, so check its spelling."
            for id, found in zip(ids, silos[name].extracts(spec.name).look_up(ids), strict=True):
                if not found.is_present:
                    yield Person(silo=name, id=id), remark
                elif not found.is_exact:
                    yield Person(silo=name, id=id), _RESPELT
        for erased in (target for target in targets if isinstance(target, Class)):
            if not any(s.holds_class(spec.name, spec.data, erased.name) for s in silos.values()):
                yield erased, _NO_ROWS


def require_a_class_to_remain(spec: Spec, orders: Orders, earlier: Collection[Class] = ()) -> None:
    targets = (*orders.erase, *orders.restrict, *earlier)
    closed = [target.name for target in targets if isinstance(target, Class)]
    methods.require_a_class_to_remain(spec.data.label, closed)


def requests_of(folder: Path, dataset: str, persons: Collection[Person]) -> dict[Person, str]:
    """Return the id of each erased person's request."""
    found: dict[Person, str] = {}
    for silo in {person.silo for person in persons}:
        own = [person for person in persons if person.silo == silo]
        filing = Filing(StateDir(folder / "silos" / silo), dataset)
        ids = filing.requests_of([person.id for person in own])
        found |= {person: id for person, id in zip(own, ids, strict=True) if id}
    return found
