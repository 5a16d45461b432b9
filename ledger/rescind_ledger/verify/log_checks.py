"""Checking the coordinator's log and the silos' ledgers against each other."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from rescind_core.errors import ProtocolError
from rescind_core.kinds.tasks import TASKS, Purpose
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.entries.coordinator import (
    AmendmentAdopted,
    Exported,
    ModelMade,
    Restored,
    Submitted,
    Summed,
)
from rescind_ledger.entries.head import Head, LedgerEnd
from rescind_ledger.entries.silo import AmendmentApproved, RunningTotal, Spend
from rescind_ledger.export import layout
from rescind_ledger.export.exported_chain import ExportedChain
from rescind_ledger.formats import format2

Ledgers = Mapping[str, ExportedChain]


def check_heads(
    log: ExportedChain, exported: Exported, ledgers: Ledgers, keys: Mapping[str, str]
) -> int:
    """Make check 3: each chain holds every head that another party cites.

    Return the number of orphaned charges, which cite entries that the coordinator lost in a
    restore.
    """
    for silo, ledger in ledgers.items():
        ledger.witnessed(exported.heads[silo], object)
        end = ledger.records[-1].head
        ledger.require(end == exported.heads[silo], end, "it is not part of this export")
        if not format2.lacks_signed_ends(exported) and silo not in exported.absent:
            ends = _ends_there(ledger, exported.ends.get(silo), log.records[-1].time)
            ledger.require(ends, end, "the silo did not sign that its ledger ended there")
    orphans = sum(_check_tasks(log, ledger) for ledger in ledgers.values())
    for record in log.records:
        for silo, seen in layout.cited(record.entry):
            log.require(silo in keys, record.head, "it names an unknown silo")
            if silo in ledgers:
                ledgers[silo].witnessed(seen, object)
            else:
                signed = _is_signed(seen, PublicIdentity(keys[silo]))
                log.require(signed, record.head, f"it cites what {silo} did not sign")
    return orphans


def _ends_there(ledger: ExportedChain, end: LedgerEnd | None, time: datetime) -> bool:
    if end is None or not end.is_recent(time):
        return False
    try:
        end.verify(ledger.records[-1].head, ledger.signer)
    except ProtocolError:
        return False
    return True


def _check_tasks(log: ExportedChain, ledger: ExportedChain) -> int:
    """Check the log heads that a silo's charges cite, and return how many were lost in a restore.

    A restore excuses a lost head only until the silo has seen the log entry that records it.
    """
    restores, furthest, orphans = list(log.entries(Restored)), 0, 0
    for record in ledger.records:
        if isinstance(record.entry, Spend | RunningTotal):
            seen = record.entry.coordinator_head
            admitted = any(furthest < at.seq and r.lost_from <= seen.seq for at, r in restores)
            if admitted and not log.holds(seen) and _is_signed(seen, log.signer):
                orphans += 1
            else:
                log.witnessed(seen, object)
                furthest = max(furthest, seen.seq)
    return orphans


def check_rosters(log: ExportedChain, ledgers: Ledgers, keys: Mapping[str, str]) -> None:
    """Require each job's silos to be enrolled, and each amendment to have every approval."""
    rosters: dict[str, set[str]] = {}
    for record in log.records:
        entry, at = record.entry, record.head
        if isinstance(entry, Submitted):
            log.require(set(entry.roster) <= keys.keys(), at, "it names an unknown silo")
            rosters[entry.job_digest] = set(entry.roster)
        elif isinstance(entry, AmendmentAdopted):
            new, before = entry.amendment, rosters.get(entry.job_digest, set())
            log.require(new.roster.items() <= keys.items(), at, "it names an unknown silo")
            follows = new.job_digest == entry.job_digest and before.isdisjoint(new.joining)
            follows &= new.roster.keys() == before | set(new.joining)
            log.require(follows, at, "its roster does not follow from the one before")
            log.require(sorted(entry.approvals) == new.members, at, "it lacks a member's approval")
            for silo in entry.approvals.keys() & ledgers.keys():
                approved = ledgers[silo].witnessed(entry.approvals[silo], AmendmentApproved)
                log.require(approved.amendment == new, at, f"{silo} approved another amendment")
            rosters[entry.job_digest] = set(new.roster)
        elif isinstance(entry, Summed):
            within = entry.charges.keys() <= rosters.get(entry.job_digest, set())
            log.require(entry.charges and within, at, "its silos are not the job's")


def check_sums(log: ExportedChain, ledgers: Ledgers) -> None:
    """Make check 5: each round has a sum, and each sum a charge of its own at every silo in it."""
    tasks: set[str] = set()
    # By job and run: the rounds that were summed, and are in no model yet.
    rounds: Counter[tuple[str, str | None]] = Counter()
    for record in log.records:
        entry, at = record.entry, record.head
        if isinstance(entry, ModelMade) and (entry.refresh or not entry.requests):
            training = entry.job_digest, entry.run
            rounds[training] -= entry.rounds
            log.require(rounds[training] >= 0, at, "it claims rounds that have no sum")
        if not isinstance(entry, Summed):
            continue
        log.require(entry.task not in tasks, at, "its charges have paid for an earlier sum")
        tasks.add(entry.task)
        rounds[entry.job_digest, entry.run] += TASKS[entry.purpose].trains
        for silo in entry.charges.keys() & ledgers.keys():
            charge = ledgers[silo].witnessed(entry.charges[silo], object)
            paid = pays_for(charge, entry.job_digest, entry.purpose, entry.task)
            log.require(paid, at, f"{silo} was not charged for this sum")


def pays_for(charge: object, job_digest: str, purpose: Purpose, task: str) -> bool:
    if not isinstance(charge, Spend | RunningTotal):
        return False
    paid = charge.purpose if isinstance(charge, Spend) else Purpose.SUBTRACTION
    return (charge.job_digest, paid, charge.task) == (job_digest, purpose, task)


def _is_signed(head: Head, signer: PublicIdentity) -> bool:
    try:
        head.verify(signer)
    except ProtocolError:
        return False
    return True
