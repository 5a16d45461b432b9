"""Making the compliance export, from the log and the copies of the ledgers."""

import asyncio
from collections.abc import Iterable, Mapping

from rescind_coordinator.daemon import Coordinator
from rescind_coordinator.storage.tables import JobRow, SiloRow
from rescind_core import clock
from rescind_core.errors import InputError, RescindError
from rescind_ledger.entries.coordinator import Exported, Selection
from rescind_ledger.entries.head import Head
from rescind_ledger.export import layout
from rescind_report import completed


async def export_audit(
    coordinator: Coordinator, selection: Selection, *, to: str
) -> dict[str, bytes]:
    store = coordinator.state_dir.store
    if selection.since and selection.until and selection.since > selection.until:
        raise InputError(
            "The period ends before it begins.", "Give --since a day that is not after --until."
        )
    silos = [row.name for row in store.rows(SiloRow)]
    if selection.job_digest:
        silos = list(coordinator.runner(selection.job_digest).job.approved.roster)
    # Include a ledger that fails to verify only if a selected job depends on it.
    spare = set(silos) - layout.needed_ledgers(store.log, selection)
    accounts = await coordinator.budgets.accounts() if spare else {}
    faulty = {silo for silo, account in accounts.items() if account.problem}
    needed = layout.needed_ledgers(store.log, selection)  # The log may have gone on meanwhile.
    heads = _whole_copies(coordinator, [s for s in silos if s in needed or s not in faulty])
    if lacking := sorted(needed - heads.keys()):
        raise RescindError(
            f"The coordinator has no whole copy of the ledger of {', '.join(lacking)}.",
            "Have each of them connect once, with `rescind silo run`, and export again.",
        )
    time, ends = clock.now(), {}
    for silo in heads.keys() & coordinator.pool.connections.keys():
        if (end := coordinator.ledgers.end(silo)) and end.is_recent(time):
            ends[silo] = end
    absent = tuple(silo for silo in heads if silo not in ends)
    store.save(
        Exported(format=3, by=to, heads=heads, selection=selection, absent=absent, ends=ends),
        at=time,
    )
    chains: dict[str, Iterable[str]] = {layout.COORDINATOR_LOG: [r.line for r in store.log]}
    chains |= {layout.ledger_file(silo): coordinator.ledgers.lines(silo) for silo in heads}
    jobs = {
        layout.job_file(row.digest): row.document
        for row in store.rows(JobRow)
        if selection.has_job(row.digest)
    }
    signer = coordinator.state_dir.identity
    return await asyncio.to_thread(lambda: completed(_joined(chains) | jobs, signer, time))


def _whole_copies(coordinator: Coordinator, silos: Iterable[str]) -> dict[str, Head]:
    heads = {silo: coordinator.ledgers.head(silo) for silo in silos}
    return {
        s: head for s, head in heads.items() if head and head == coordinator.ledgers.furthest(s)
    }


def _joined(chains: Mapping[str, Iterable[str]]) -> dict[str, bytes]:
    return {name: "".join(f"{line}\n" for line in lines).encode() for name, lines in chains.items()}
