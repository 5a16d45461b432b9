"""`rescind.Operator`. Its methods are in a module for each concept."""

from rescind.api.operator.erasures import Erasures
from rescind.api.operator.evidence import Evidence
from rescind.api.operator.jobs import Jobs
from rescind.api.operator.members import Members


class Operator(Jobs, Evidence, Erasures, Members):
    """A user of a running coordinator.

    `dir` is the file of a personal credential or, on the coordinator's machine, its state folder.
    A `job` is a job's name or its digest. Nothing asks for confirmation.
    """
