"""Turning a job file and a list of silos into the job that they are asked to approve."""

import math
import secrets
from collections.abc import Collection

from rescind_coordinator import planner
from rescind_coordinator.home import Home
from rescind_coordinator.statements import Statements
from rescind_coordinator.tables import JobRow, SiloRow
from rescind_crypto import threshold
from rescind_crypto.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_learning.job import Job
from rescind_learning.spec import Spec
from rescind_ledger.coordinator_entries import Submitted


def choose_threshold(spec: Spec, silos: int) -> int:
    if not 2 <= silos <= threshold.LARGEST_ROSTER:
        raise InputError(
            f"A job needs 2 to {threshold.LARGEST_ROSTER} silos, and this one has {silos}.",
            "Name three or more: a sum hides a silo's update only among others.",
        )
    chosen = threshold.default_threshold(silos) if spec.threshold is None else spec.threshold
    if not threshold.is_safe(silos, chosen):
        raise InputError(
            f"A threshold of {chosen} is unsafe or impossible for {silos} silos.",
            f"Set threshold between {silos // 2 + 1} and {silos}, or leave it out.",
        )
    return chosen


def submit(
    home: Home, statements: Statements, spec: Spec, silos: Collection[str], dataset: str
) -> JobRow:
    """Plan and record a job. Submitting the same again returns it as it was planned then."""
    for row in home.store.rows(JobRow, name=spec.name):
        known = Job.model_validate_json(row.document)
        if not known.is_for(spec, silos) or known.dataset != dataset:
            raise InputError(
                f"Another job is named {spec.name!r}.", "Give this one a name of its own."
            )
        return row

    keys = {silo.name: silo.key for silo in home.store.rows(SiloRow)}
    if unknown := sorted(set(silos) - keys.keys()):
        raise InputError(f"{', '.join(unknown)}: not enrolled.", "Enrol every silo first.")
    roster = {name: keys[name] for name in sorted(silos)}
    noises = [size.noise_multiplier for size in statements.sizes(roster, dataset).values()]
    job = Job(
        spec=spec,
        dataset=dataset,
        coordinator=home.identity.public.key,
        roster=roster,
        threshold=choose_threshold(spec, len(roster)),
        plan=planner.plan(spec, released_size_noise=min(noises, default=math.inf)),
        seed=secrets.token_hex(32),
    )
    document = job.model_dump_json(indent=2).encode()
    row = JobRow(digest=content_digest(document), name=spec.name, document=document)
    home.store.save(row, Submitted(job=spec.name, job_digest=row.digest, roster=tuple(roster)))
    return row
