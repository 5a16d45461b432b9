"""`rescind.Silo`: all that a silo's administrator does, from Python. The commands call it too.

Each module has the methods of one subject, with their results. `base` has what they share, `review`
puts a job in plain words, and `subjects` reads whom or what a request is for.
"""

from rescind.api.silo.datasets import Datasets
from rescind.api.silo.jobs import Jobs
from rescind.api.silo.measuring import Measuring
from rescind.api.silo.receipts import Receipts
from rescind.api.silo.records import Records
from rescind.api.silo.requests import Requests
from rescind.api.silo.setup import Setup
from rescind.api.silo.status import Reporting
from rescind.api.silo.unattended import Unattended


class Silo(Setup, Reporting, Datasets, Jobs, Unattended, Requests, Receipts, Measuring, Records):
    """A silo's state folder, as its administrator uses it. The agent may be running or not.

    `on_note` is given each remark that is no result, such as what an erasure will cost a job. By
    default they are warnings of the logger `rescind.silo`. Every failure is a `RescindError`.
    """
