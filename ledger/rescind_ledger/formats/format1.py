"""What differs in a ledger or an export of format 1."""

from rescind_core.kinds.tasks import Purpose
from rescind_ledger.entries.coordinator import Exported, ModelMade, Summed

EXPORT_FILES = ("coordinator.jsonl", "ledgers/*.jsonl", "jobs/*.json", "certificates/*.json")
"""The files of a format 1 export, which has no manifest, tables or report."""


def has_no_manifest(exported: Exported | None) -> bool:
    return exported is not None and exported.format == 1


def is_of_an_unnamed_run(summed: Summed) -> bool:
    """Return whether a sum served an erasure, although it names no run."""
    return not summed.run and summed.purpose in (Purpose.REPAIR, Purpose.CHECK)


def counts_abandoned_rounds(made: ModelMade) -> bool:
    """Return whether the sums before a repair may include those of a run that was given up."""
    return made.run is None
