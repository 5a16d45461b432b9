"""Lineage and downloads."""

import asyncio

from fastapi import APIRouter
from starlette.responses import Response

from rescind_coordinator.console.access import AsAuditor, AsOperator, attachment
from rescind_core.archive import zipped
from rescind_core.errors import RescindError

router = APIRouter()
_LATEST = 10


@router.get("/models")
async def models(visit: AsAuditor, job: str = "") -> Response:
    """Show each job's latest models, or all the models of one job."""
    jobs = [await visit.job(job)] if job else (await visit.operations.look()).jobs
    shown = [one for one in jobs if one.versions]
    return visit.page("models", jobs=shown, most=None if job else _LATEST)


@router.post("/models/{digest}")
async def download(visit: AsOperator, digest: str) -> Response:
    job = await visit.job(digest)
    if not (files := await visit.operations.download_model(digest)):
        raise RescindError(
            "The model is withdrawn.",
            "Its weights are destroyed. To get a model, submit a new job on the Jobs page.",
        )
    return attachment(f"{job.name}-model.zip", await asyncio.to_thread(zipped, files))
