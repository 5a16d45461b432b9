"""The overview, and the silos."""

from fastapi import APIRouter
from google.protobuf.json_format import MessageToJson
from starlette.responses import Response

from rescind_coordinator.console.access import AsAdministrator, AsAuditor, RefusedError, attachment
from rescind_coordinator.enrolment import USUAL_HOURS

router = APIRouter()


@router.get("/")
async def overview(visit: AsAuditor) -> Response:
    return visit.page("overview", federation=await visit.operations.look())


@router.get("/silos")
async def silos(visit: AsAuditor) -> Response:
    return visit.page("silos", federation=await visit.operations.look(), hours=USUAL_HOURS)


@router.get("/silos/intakes")
async def intakes(visit: AsAuditor, silo: str = "") -> Response:
    """Show the budgets by intake: of one silo, or else of all."""
    shown = [one for one in (await visit.operations.look()).silos if silo in ("", one.name)]
    if silo and not shown:
        raise RefusedError(404, "There is no such silo.", "Choose one from the list of silos.")
    return visit.page("intakes", silos=shown)


@router.post("/silos/invite")
async def invite(visit: AsAdministrator) -> Response:
    invitation = visit.operations.invite(visit.text("silo").strip(), visit.number("hours"))
    return attachment(f"{invitation.silo}.invitation", MessageToJson(invitation).encode())


@router.post("/silos/revoke")
async def revoke(visit: AsAdministrator) -> Response:
    silo = visit.text("silo")
    warning = (
        "It is cut off at once, and needs a new invitation to return. What it has added to a model "
        "stays there until the silo is erased."
    )
    if question := visit.ask_first(f"Revoke {silo}?", warning, "Revoke", "/silos"):
        return question
    visit.operations.revoke(silo)
    return visit.done(f"{silo} is revoked.", "/silos")
