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
    silo, hours = visit.text("silo").strip(), visit.number("hours")
    if earlier := visit.operations.open_invitation(silo):
        warning = (
            f"{silo} has an invitation that has not been used yet. That file stops working when "
            "you download a new one, so the silo will need the new file."
        )
        # The page stays open after its download, so a second click must ask again.
        if question := visit.ask_first(
            f"Replace the invitation of {silo}?",
            warning,
            "Download a new invitation",
            "/silos",
            about=earlier.certificate,
        ):
            return question
    invitation = visit.operations.invite(silo, hours)
    return attachment(f"{invitation.silo}.invitation", MessageToJson(invitation).encode())


@router.post("/silos/invitation/revoke")
async def revoke_invitation(visit: AsAdministrator) -> Response:
    silo, warning = visit.text("silo"), "Its file stops working. Nothing else changes for the silo."
    if question := visit.ask_first(
        f"Revoke the invitation of {silo}?", warning, "Revoke", "/silos"
    ):
        return question
    visit.operations.revoke_invitation(silo)
    return visit.done(f"The invitation of {silo} is revoked.", "/silos")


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
