"""Turning a job file and a list of silos into the job that they are asked to approve."""

import secrets
from collections.abc import Collection

from rescind_coordinator.jobs.control import Control
from rescind_coordinator.planning import planner, pretrained
from rescind_coordinator.planning.requirements import choose_threshold, make_model_files
from rescind_coordinator.replicas.index import Statements
from rescind_coordinator.storage.state_dir import StateDir
from rescind_coordinator.storage.tables import JobRow, SiloRow
from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_learning.job.job import Job
from rescind_learning.spec.fields import is_dataset_name
from rescind_learning.spec.job_file import Spec
from rescind_ledger.entries.coordinator import Submitted

_LARGEST_DOCUMENT = 3_000_000


def submit(
    state_dir: StateDir,
    statements: Statements,
    spec: Spec,
    silos: Collection[str],
    dataset: str,
    by: str | None = None,
    replaces: str | None = None,
) -> JobRow:
    """Plan and record a job. Submitting the same again returns it as it was planned then.

    `replaces` is the digest of the job that it is to succeed.
    """
    for row in state_dir.store.rows(JobRow, name=spec.name):
        if Control(state_dir.store, row.digest).ending:
            continue
        known = Job.model_validate_json(row.document)
        if not known.is_for(spec, silos) or (known.dataset, known.replaces) != (dataset, replaces):
            raise InputError(
                f"Another job is named {spec.name!r}.",
                "Change `name` in the job file. A name is free again once its job is cancelled or "
                "retired.",
            )
        return row

    keys = {silo.name: silo.key for silo in state_dir.store.rows(SiloRow, revoked=False)}
    if unknown := sorted(set(silos) - keys.keys()):
        raise InputError(
            f"{', '.join(unknown)}: not enrolled.",
            "Enrol each first, with `rescind operator invite` here and `rescind silo join` at the "
            "silo.",
        )
    if not is_dataset_name(dataset):
        raise InputError(
            "The dataset's name is not valid.",
            "Set --dataset to the name that the silos gave to `rescind silo register`.",
        )
    if strangers := sorted(spec.governance.silos.keys() - set(silos)):
        raise InputError(
            f"governance.silos names {strangers[0]!r}, which is not in the job.",
            f"Use the silos' own names: {', '.join(sorted(silos))}.",
        )
    roster = {name: keys[name] for name in sorted(silos)}
    noise = statements.least_size_noise(roster, dataset)
    code, weights = state_dir.plugins.code_for(spec.model), pretrained.weights_for(state_dir, spec)
    chosen = choose_threshold(spec, len(roster))
    plan = planner.plan(spec, code, released_size_noise=noise)
    start = make_model_files(spec, code, weights).start
    if start:
        pretrained.require_foreign(state_dir, start)  # A plug-in may bring weights along.
    if weights:
        state_dir.starts.put(weights)
    job = Job(
        spec=spec,
        dataset=dataset,
        coordinator=state_dir.identity.public.key,
        roster=roster,
        threshold=chosen,
        plan=plan,
        start=state_dir.starts.put(start) if start else None,
        seed=secrets.token_hex(32),
        replaces=replaces,
    )
    document = job.model_dump_json(indent=2).encode()
    if len(document) > _LARGEST_DOCUMENT:
        raise InputError(
            f"The job takes {len(document):,} bytes; the limit is {_LARGEST_DOCUMENT:,}.",
            "List fewer features, categories or tokens in the job file's `data`.",
        )
    row = JobRow(digest=content_digest(document), name=spec.name, document=document)
    state_dir.store.save(
        row,
        Submitted(
            job=spec.name, job_digest=row.digest, roster=tuple(roster), by=by, replaces=replaces
        ),
    )
    return row
