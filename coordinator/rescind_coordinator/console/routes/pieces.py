"""Taking the pieces of a file, ahead of its form."""

from fastapi import APIRouter
from starlette.datastructures import UploadFile
from starlette.responses import Response

from rescind_coordinator.console.access import LARGEST_UPLOAD, AsOperator, site_of
from rescind_core.errors import InputError

router = APIRouter()


@router.post("/pieces")
async def add_a_piece(visit: AsOperator) -> Response:
    if not isinstance(piece := visit.form.get("piece"), UploadFile):
        raise InputError("No piece of a file was sent.", "Choose the file, and send it again.")
    file, field, offset = (visit.text(name)[:100] for name in ("file", "field", "offset"))
    await visit.session.pieces.add(file, field, offset, piece, LARGEST_UPLOAD)
    # A large file would otherwise use up the requests of its user, and its form be refused.
    site_of(visit.request).throttle.refund(visit.session.user.name)
    return Response(status_code=204)
