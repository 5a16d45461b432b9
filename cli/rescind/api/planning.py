"""`rescind.plan`."""

from collections.abc import Iterable, Mapping
from numbers import Integral

from rescind.api.display import Displayed
from rescind.api.inputs import JobLike, PathLike, by_silo, read_job
from rescind.output.plan import plan_tables
from rescind_coordinator.planning.estimate import Forecast, forecast
from rescind_core.errors import InputError
from rescind_learning.spec.job_file import Spec
from rescind_ledger.figures.table import Table

_MOST_PERSONS = 99_999_999


class Plan(Displayed, Forecast):
    """A job's privacy budget, noise and traffic."""

    _spec: Spec
    _silos: int

    def tables(self) -> Iterable[Table]:
        return plan_tables(self, self._spec, self._silos)


def plan(job: JobLike, silos: Mapping[str, int], *, plugin: PathLike | None = None) -> Plan:
    """Preview a job, for silos with roughly so many persons each. It reads no data.

    `job` is a job file's path, or the same keys in a dictionary. `plugin` is the file with the
    model's code, if the job names one. That code is run.
    """
    files, sizes = (
        read_job(job),
        {name: _size(name, one) for name, one in by_silo(silos, "1200").items()},
    )
    found = forecast(files.spec, sizes, code=files.code(plugin), pretrained=files.pretrained)
    shown = Plan.model_construct(**dict(found))
    shown._spec, shown._silos = files.spec, len(sizes)
    return shown


def _size(silo: str, persons: object) -> int:
    if not (isinstance(persons, Integral) and 0 < int(persons) <= _MOST_PERSONS):
        raise InputError(
            f"The silo {silo!r} is given no number of persons.",
            f"Give a whole number above 0, as in {{{silo!r}: 1200}}.",
        )
    return int(persons)
