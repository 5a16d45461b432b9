"""What can await a silo's administrator, as events for their own command.

An event is built from fixed sentences, digests and names. It never holds an error's text, which
may quote a cell or count rows. A name that the coordinator chose stands in a field of its own.
"""

import json
from collections.abc import Mapping
from functools import partial
from typing import Literal

from rescind_core.schema import Document
from rescind_silo.admin.inbox import Inbox
from rescind_silo.storage.state_dir import StateDir

Fault = Literal["extract", "frozen-dataset", "frozen-ledger", "refused-by-coordinator"]
Kind = Literal["job", "amendment", "proposal", "test", Fault]

_MESSAGES: Mapping[Kind, str] = {
    "job": "A job awaits your review. `rescind silo review {id}` shows it.",
    "amendment": "New members for a job await your review. `rescind silo review {id}` shows them.",
    "proposal": "The operator asks you to sign a request. `rescind silo accept {id}` shows it.",
    "extract": "An extract is refused, or cannot be read. `rescind silo status` says why.",
    "frozen-dataset": "A dataset is frozen since a restore. `rescind silo status` says what to do.",
    "frozen-ledger": "The ledger is damaged or lacks entries, so the silo releases nothing. "
    "`rescind silo status` says what to do.",
    "refused-by-coordinator": "The coordinator refuses this silo, or its certificate has expired. "
    "`rescind silo doctor` says why.",
    "test": "This is a test. Nothing awaits you.",
}
_LONGEST_NAME = 100


class Event(Document):
    event: Kind
    id: str
    """It is the same if the event is passed again."""
    silo: str
    job: str | None = None
    dataset: str | None = None
    action: str | None = None
    """A proposal's: erase, restrict or lift."""

    def as_json(self) -> str:
        """Return one line of ASCII, in which any other character is escaped."""
        return json.dumps(self.model_dump() | {"message": _MESSAGES[self.event].format(id=self.id)})


def offers(state_dir: StateDir, waiting: Inbox) -> list[Event]:
    """Return an event for each job, amendment and proposal in the inbox."""
    event, found = partial(Event, silo=state_dir.name), []
    for digest, name in waiting.jobs.items():
        found.append(event(event="job", id=digest, job=_printable(name)))
    for name, amendment in waiting.amendments.items():
        found.append(event(event="amendment", id=amendment.digest, job=_printable(name)))
    with state_dir.journal.open() as ledger:
        for id, proposal in waiting.proposals.items():
            job = ledger.approvals[proposal.job_digest]
            name, action = _printable(job.job), proposal.action
            found.append(
                event(event="proposal", id=id, job=name, dataset=job.dataset, action=action)
            )
    return found


def _printable(name: str) -> str:
    """Replace line breaks and control characters, which could add a header to a mail."""
    return "".join(c if c.isprintable() else "?" for c in name[:_LONGEST_NAME])
