"""The ledgers, the export, and who did what."""

import asyncio

from fastapi import APIRouter
from starlette.responses import Response

from rescind_coordinator.console.access import AsAuditor, attachment
from rescind_core import clock
from rescind_core.archive import zipped
from rescind_ledger.entries.coordinator import Selection
from rescind_ledger.export.naming import export_name

router = APIRouter()


@router.get("/compliance")
async def compliance(visit: AsAuditor) -> Response:
    return visit.page("compliance", federation=await visit.operations.look())


@router.post("/compliance/export")
async def export(visit: AsAuditor) -> Response:
    """Download the audit export. An auditor may, since it changes nothing but the log."""
    selection = Selection.model_validate({n: visit.text(n) or None for n in Selection.model_fields})
    job = (await visit.job(selection.job_digest)).label if selection.job_digest else None
    files = await visit.operations.export(selection)
    name = export_name(selection, job, clock.now().date())
    return attachment(f"{name}.zip", await asyncio.to_thread(zipped, files))
