"""Files for a job: plug-ins, pretrained weights, public data and probes."""

import asyncio
from dataclasses import replace
from functools import partial

from fastapi import APIRouter
from starlette.responses import Response

from rescind_coordinator.console.access import AsAdministrator, AsAuditor, AsOperator, Visit
from rescind_coordinator.console.job_form import Brought, JobForm
from rescind_coordinator.console.uploaded import required_upload
from rescind_coordinator.status.views import JobView
from rescind_core.errors import InputError
from rescind_learning.bundle.probes import Probe
from rescind_learning.data.public_inputs import read_inputs, serialise_inputs
from rescind_ledger.wording import counted

router = APIRouter()


@router.post("/jobs/new/plugin/upload")
async def install_plugin(visit: AsAdministrator) -> Response:
    form = JobForm.sent_with(visit)
    try:
        file = await required_upload(visit)
        digest = visit.operations.install_plugin(file.content)
    except InputError as error:
        return await form.page(visit, error)
    said = (
        f"{file.name} is installed. Name it in the job's model: kind: plugin, and plugin: "
        f"{{name: {file.stem}, sha256: {digest}}}"
    )
    return await form.page(visit, said=said)


@router.post("/jobs/new/weights/upload")
async def offer_weights(visit: AsOperator) -> Response:
    form = JobForm.sent_with(visit)
    try:
        file = await required_upload(visit)
        digest = await visit.operations.offer_weights(file.content)
    except InputError as error:
        return await form.page(visit, error)
    said = f"{file.name} is uploaded, for an hour. It stands for the job's model.pretrained."
    brought = Brought(source=file.name, sha256=digest)
    return await replace(form, brought=brought).page(visit, said=said)


@router.get("/jobs/{digest}/files")
async def files(visit: AsAuditor, digest: str) -> Response:
    return _files(visit, await visit.job(digest))


@router.post("/jobs/{digest}/public-data/upload")
async def supply_public_data(visit: AsOperator, digest: str) -> Response:
    job = await visit.job(digest)
    data = visit.operations.job_as_submitted(digest).spec.data
    try:
        file = await required_upload(visit)
        inputs, notes = await asyncio.to_thread(file.rows, data, partial(read_inputs, data))
        await visit.operations.supply_public_data(digest, serialise_inputs(inputs))
    except InputError as error:
        return _files(visit, job, error)
    return _done(visit, job, f"{job.label} has {counted(len(inputs), 'public row')}.", notes)


@router.post("/jobs/{digest}/public-data/remove")
async def remove_public_data(visit: AsOperator, digest: str) -> Response:
    job = await visit.job(digest)
    warning = "The coordinator destroys its copy. A silo's subtraction is then followed by FUSED."
    if question := visit.ask_first("Remove the public data?", warning, "Remove", _url(job)):
        return question
    visit.operations.remove_public_data(digest)
    return _done(visit, job, "The public data is removed.")


@router.post("/jobs/{digest}/probes/upload")
async def supply_probe(visit: AsOperator, digest: str) -> Response:
    job = await visit.job(digest)
    data = visit.operations.job_as_submitted(digest).spec.data
    try:
        file = await required_upload(visit)
        name = visit.text("name").strip() or file.stem[:60]
        read = partial(Probe.read, data, label=visit.text("label") or None)
        probe, notes = await asyncio.to_thread(file.rows, data, read)
        if not len(probe.inputs):
            raise InputError(
                f"No row of {file.name} has a label.", "Add them, or choose a class to look for."
            )
        await visit.operations.supply_probe(digest, name, probe.serialise())
    except InputError as error:
        return _files(visit, job, error)
    return _done(visit, job, f"The probe {name!r} has {counted(len(probe.inputs), 'row')}.", notes)


@router.post("/jobs/{digest}/probes/remove")
async def remove_probe(visit: AsOperator, digest: str) -> Response:
    job, name = await visit.job(digest), visit.text("name")
    warning = "The coordinator destroys its rows. Certificates keep the scores that they have."
    if question := visit.ask_first(f"Remove the probe {name!r}?", warning, "Remove", _url(job)):
        return question
    await visit.operations.supply_probe(digest, name, b"")
    return _done(visit, job, f"The probe {name!r} is removed.")


def _files(visit: Visit, job: JobView, error: InputError | None = None) -> Response:
    return visit.page(
        "job_files",
        400 if error else 200,
        job=job,
        submitted=visit.operations.job_as_submitted(job.digest),
        files=visit.operations.job_files(job.digest),
        error=error,
    )


def _done(visit: Visit, job: JobView, notice: str, notes: list[str] | None = None) -> Response:
    return visit.done(" Note: ".join([notice, *(notes or ())]), _url(job))


def _url(job: JobView) -> str:
    return f"/jobs/{job.digest}/files"
