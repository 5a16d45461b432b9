"""Issuing and revoking personal credentials."""

from fastapi import APIRouter
from starlette.responses import Response

from rescind_coordinator.auth.credential_file import MOST_DAYS, USUAL_DAYS
from rescind_coordinator.console.access import AsAdministrator, AsAuditor, attachment

router = APIRouter()


@router.get("/credentials")
async def credentials(visit: AsAuditor) -> Response:
    return visit.page(
        "credentials",
        credentials=visit.operations.credentials(),
        federation=await visit.operations.look(),
        usual=USUAL_DAYS,
        most=MOST_DAYS,
    )


@router.post("/credentials/issue")
async def issue(visit: AsAdministrator) -> Response:
    issued = visit.operations.issue_credential(visit.text("user"), visit.number("days"))
    return attachment(issued.file_name, issued.serialise())


@router.post("/credentials/revoke")
async def revoke(visit: AsAuditor) -> Response:
    id, warning = visit.text("id"), "Whatever uses it is refused from its next call on."
    if question := visit.ask_first(f"Revoke {id}?", warning, "Revoke", "/credentials"):
        return question
    visit.operations.revoke_credential(id)
    return visit.done(f"The credential {id} is revoked.", "/credentials")
