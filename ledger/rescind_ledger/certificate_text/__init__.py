"""The one view of a certificate. The terminal, console, report and receipt only lay it out.

- `record`: its facts.
- `meaning`: what its guarantee means, and what it rests on.
- `faults`: a missed deadline, and its flags.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from rescind_core import clock
from rescind_ledger import wording
from rescind_ledger.certificate_text import faults, meaning, record
from rescind_ledger.certificate_text.faults import remedy
from rescind_ledger.certificate_text.statement import Statement
from rescind_ledger.entries.certificate import Certificate, Guarantee
from rescind_ledger.entries.silo import Ending

__all__ = ["CertificateView", "Statement", "ending_in", "remedy", "view"]


@dataclass(frozen=True, kw_only=True)
class CertificateView:
    title: str
    state: str
    guarantee: Guarantee
    requests: tuple[str, ...]
    """The ids of the requests, as their silos know them."""
    facts: tuple[Statement, ...]
    explanations: tuple[Statement, ...]
    missed: Statement | None
    """The deadline, if it was missed."""
    flags: tuple[Statement, ...]
    """What is still wrong. The names are `flagged`, `overdue` and `unconfirmed`."""

    @property
    def warnings(self) -> tuple[Statement, ...]:
        return (self.missed, *self.flags) if self.missed else self.flags

    @property
    def statements(self) -> tuple[Statement, ...]:
        return (*self.facts, *self.warnings, *self.explanations)


def view(
    one: Certificate,
    *others: Certificate,
    firsts: Sequence[Certificate] = (),
    trained: bool = True,
    ending: Ending | None = None,
    now: datetime | None = None,
    training_upload: int = 0,
) -> CertificateView:
    """Return the view of a certificate, or of a group from `wording.by_run`.

    The rest is what a certificate cannot know, and a caller may: the `firsts` that it supersedes,
    whether its job `trained` a model, and that job's `ending` since. `training_upload` is the bytes
    of a round of training, to compare the repair's with.
    """
    group, now = (one, *others), now or clock.now()
    ending = ending if one.model_after else None  # Without a model, it has nothing to add.
    return CertificateView(
        title=f"Erasure of {wording.subject_of_all(group)}",
        state=one.state,
        guarantee=one.guarantee,
        requests=tuple(each.request for each in group),
        facts=(
            record.guarantee(one),
            *(record.repair(one, firsts, training_upload) if trained else [record.NO_MODEL]),
            *record.filing(group, is_due=not ending),
            *record.copies(group),
        ),
        explanations=tuple(meaning.explanations(one, firsts, trained=trained, ending=ending)),
        missed=faults.missed(one),
        flags=tuple(faults.flags(one, now, has_model=trained and not ending)),
    )


def ending_in(state: str) -> Ending | None:
    """Return a job's state if it is an ending, for `view`."""
    return next((ending for ending in get_args(Ending) if ending == state), None)
