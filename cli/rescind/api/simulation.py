"""`rescind.simulate`, and the simulation that it returns."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rescind.api.display import Displayed
from rescind.api.inputs import (
    JobLike,
    PathLike,
    Rows,
    as_file,
    as_parquet,
    by_silo,
    is_path,
    listed,
    path_of,
    read_job,
)
from rescind.api.results import Certificate, Evaluation, Results
from rescind.output import summary
from rescind.simulation import frames, launcher
from rescind.simulation.model_options import ModelOptions
from rescind.targets import Class, Orders, Person, Target, read_method, read_target
from rescind_core.errors import InputError, RescindError
from rescind_learning.data.sources.typed import cell_text
from rescind_learning.spec.job_file import Spec
from rescind_ledger.entries.coordinator import Restricting
from rescind_ledger.figures.table import Table
from rescind_ledger.verify.verifier import Spending, Verified

if TYPE_CHECKING:
    from rescind_learning.bundle.model import Bundle

_UNSET: Any = object()
"""Not None, so that `erase(person=None, silo="b")` is an error and never erases the silo."""


def simulate(
    job: JobLike,
    silos: Mapping[str, Rows],
    dir: PathLike,
    *,
    erase: Iterable[str] = (),
    method: str = "auto",
    restrict: Iterable[str] = (),
    lift: Iterable[str] = (),
    public_data: Rows | None = None,
    train_to: int | None = None,
    refresh: bool = False,
    keep_old_if_worse: bool = False,
    accept_extract: Iterable[str] = (),
    plugin: PathLike | None = None,
    device: str = "auto",
    processes: int = 1,
    progress: bool = True,
) -> "Simulation":
    """Train a job with a whole federation on this machine. The same `dir` again resumes it.

    `job` is a job file's path, or the same keys in a dictionary. `silos` has each silo's rows, as a
    file's path or a data frame. The other arguments are the options of `rescind simulate`.
    """
    chosen, files, data = read_method(method), read_job(job), _data_of(silos)
    orders = Orders(
        erase=[read_target("--erase", one, files.spec, data) for one in listed(erase)],
        restrict=[read_target("--restrict", one, files.spec, data) for one in listed(restrict)],
        lift=[read_target("--lift", one, files.spec, data) for one in listed(lift)],
        method=chosen,
        train_to=train_to,
        refresh=refresh,
        if_worse="old" if keep_old_if_worse else "new",
        accept_extracts=listed(accept_extract),
    )
    options = ModelOptions(
        code=files.code(plugin), pretrained=files.pretrained, device=device, processes=processes
    )
    with nullcontext() if public_data is None else as_file(public_data) as public:
        orders = replace(orders, public_data=public)
        return Simulation(files.spec, path_of(dir), options, progress=progress)._run(data, orders)


class Simulation(Displayed):
    """A simulated federation, as it is now. No process runs between calls."""

    audit: Verified
    """The verified compliance export, which is also in `dir / "audit"`."""

    def __init__(self, spec: Spec, dir: Path, options: ModelOptions, *, progress: bool) -> None:
        self.spec, self.dir = spec, dir.absolute()
        self._options, self._progress = options, progress
        self._data: Mapping[str, Path | bytes] = {}

    @property
    def results(self) -> Results:
        """All that was measured: evaluations and statistics."""
        return Results.showing(summary.results_of(self.audit))

    @property
    def evaluation(self) -> Evaluation | None:
        """The figures on the holdout. `evaluation.model` says which weights they are of."""
        found = summary.results_of(self.audit).evaluation
        return Evaluation.showing(found) if found else None

    @property
    def spending(self) -> Mapping[str, Spending]:
        """Each silo's ε so far."""
        return self.audit.spending

    @property
    def erasures(self) -> list[Certificate]:
        """The latest certificate of each erasure."""
        return [Certificate.showing(one) for one in self.audit.certificates.values()]

    @property
    def restrictions(self) -> tuple[Restricting, ...]:
        return summary.restrictions(self.audit)

    @cached_property
    def model(self) -> "Bundle":
        """The current model. A later erasure does not change one that you still hold."""
        from rescind_learning.bundle.files import WEIGHTS, read_model
        from rescind_learning.bundle.model import Bundle

        if not (self.dir / "model" / WEIGHTS).exists():
            raise RescindError(
                "There is no model: it is withdrawn or not finished, or the job trains none.",
                "Call `rescind.simulate` again to resume. A withdrawn model needs a new `dir`.",
            )
        return Bundle(read_model(self.dir / "model"), self._options.code)

    def erase(
        self,
        *,
        person: object = _UNSET,
        silo: str = _UNSET,
        label: object = _UNSET,
        method: str = "auto",
        even_if_absent: bool = False,
    ) -> Certificate:
        """Erase a `person` at a `silo`, a class of the `label`, or a whole `silo`."""
        target = self._target("--erase", person, silo, label)
        return self._erase([target], method, even_if_absent=even_if_absent)[0]

    def erase_persons(
        self,
        persons: Iterable[object],
        *,
        silo: str,
        method: str = "auto",
        even_if_absent: bool = False,
    ) -> list[Certificate]:
        """Erase many persons at a silo in one run, and return a certificate for each."""
        ids = [persons] if isinstance(persons, str) else persons
        targets = [self._target("--erase", one, silo, _UNSET) for one in ids]
        return self._erase(targets, method, even_if_absent=even_if_absent)

    def restrict(
        self,
        *,
        person: object = _UNSET,
        silo: str = _UNSET,
        label: object = _UNSET,
        even_if_absent: bool = False,
    ) -> Self:
        """Take a `person` at a `silo`, or a class of the `label`, out of use until `lift`."""
        target = self._target("--restrict", person, silo, label)
        return self._run(self._data, Orders(restrict=[target], even_if_absent=even_if_absent))

    def lift(self, *, person: object = _UNSET, silo: str = _UNSET, label: object = _UNSET) -> Self:
        """Undo a restriction."""
        return self._run(self._data, Orders(lift=[self._target("--lift", person, silo, label)]))

    def train(self, to: int) -> Self:
        """Train the model further, to so many rounds in total."""
        return self._run(self._data, Orders(train_to=to))

    def refresh(
        self,
        silos: Mapping[str, Rows] | None = None,
        *,
        keep_old_if_worse: bool = False,
        accept_extract: Iterable[str] = (),
    ) -> Self:
        """Train the model again, which makes every erasure exact.

        `silos` has the new extracts, and the rows of any silo that joins. The others keep theirs.
        """
        orders = Orders(
            refresh=True,
            if_worse="old" if keep_old_if_worse else "new",
            accept_extracts=listed(accept_extract),
        )
        return self._run({**self._data, **_data_of(silos or {})}, orders)

    def tables(self) -> Iterator[Table]:
        return summary.tables_of(self.audit, self.spec.name)

    def _erase(
        self, targets: list[Target], method: str, *, even_if_absent: bool
    ) -> list[Certificate]:
        orders = Orders(erase=targets, method=read_method(method), even_if_absent=even_if_absent)
        return self._run(self._data, orders)._certificates(targets)

    def _run(self, data: Mapping[str, Path | bytes], orders: Orders) -> Self:
        launcher.warm_up()
        from rescind.simulation.run import run  # It imports torch, as the fork server now does.

        vars(self).pop("model", None)
        with frames.on_disk(self.dir, data) as files:
            self.audit = run(
                self.spec, files, self.dir, orders, self._options, progress=self._progress
            )
        self._data = data
        return self

    def _target(self, option: str, person: object, silo: object, label: object) -> Target:
        given = (person is not _UNSET, silo is not _UNSET, label is not _UNSET)
        forms = {
            (True, True, False): f"person:{silo}:{cell_text(person)}",
            (False, True, False): f"silo:{silo}",
            (False, False, True): f"class:{cell_text(label)}",
        }
        if given not in forms or (given[0] and not _is_an_id(person)):
            raise InputError(
                "It is not clear whom or what that is for.",
                'Give person="ID" with silo="NAME", or label="CLASS", or silo="NAME" alone.',
            )
        return read_target(option, forms[given], self.spec, self._data)

    def _certificates(self, targets: Collection[Target]) -> list[Certificate]:
        from rescind.simulation.erasures import requests_of

        issued = {one.request: one for one in self.audit.certificates.values()}
        of_classes = {one.erased_class: one for one in issued.values()}
        of_silos = {one.erased_silo: one for one in issued.values()}
        persons = [one for one in targets if isinstance(one, Person)]
        requests, found = requests_of(self.dir, self.spec.name, persons), []
        for target in targets:
            if isinstance(target, Person):  # The erasure of their silo covers them too.
                one = issued.get(requests.get(target, "")) or of_silos.get(target.silo)
            else:
                one = (of_classes if isinstance(target, Class) else of_silos).get(target.name)
            if one is None:
                raise RescindError(
                    "The erasure is filed, but has no certificate, as no model holds that data.",
                    "`erasures` lists the certificates, with the one that withdrew the model.",
                )
            found.append(Certificate.showing(one))
        return found


def _is_an_id(person: object) -> bool:
    return isinstance(person, str | Real) and bool(cell_text(person).strip())


def _data_of(silos: Mapping[str, Rows]) -> dict[str, Path | bytes]:
    """Return each silo's file, or its rows as they are now: later edits to a frame do not count."""
    return {
        name: path_of(rows).absolute() if is_path(rows) else as_parquet(rows)
        for name, rows in by_silo(silos, "frame").items()
    }
