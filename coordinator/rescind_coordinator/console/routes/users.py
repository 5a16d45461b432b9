"""Users, and one's own password."""

import asyncio

from fastapi import APIRouter
from pydantic import TypeAdapter
from starlette.responses import RedirectResponse, Response

from rescind_coordinator.auth import users
from rescind_coordinator.auth.users import UserRole
from rescind_coordinator.console.access import (
    AsAdministrator,
    AsAuditor,
    RefusedError,
    Visit,
    site_of,
)
from rescind_core.errors import InputError

router = APIRouter()


@router.get("/users")
async def everyone(visit: AsAdministrator) -> Response:
    return visit.page("users", users=(await visit.operations.look()).users)


@router.post("/users")
async def set_user(visit: AsAdministrator) -> Response:
    name, role = _another(visit), TypeAdapter(UserRole).validate_python(visit.text("role"))
    password, single_sign_on = visit.text("password") or None, bool(visit.text("single_sign_on"))
    await visit.operations.set_user(name, role, password, single_sign_on=single_sign_on)
    return visit.done(f"{name} is saved, as {role}.", "/users")


@router.post("/users/remove")
async def remove(visit: AsAdministrator) -> Response:
    name, warning = _another(visit), "They are signed out at once. What they did stays in the log."
    if question := visit.ask_first(f"Remove {name}?", warning, "Remove", "/users"):
        return question
    visit.operations.remove_user(name)
    return visit.done(f"{name} is removed.", "/users")


@router.get("/account")
async def account(visit: AsAuditor) -> Response:
    return visit.page("account")


@router.post("/account")
async def change_password(visit: AsAuditor) -> Response:
    user, site = visit.session.user, site_of(visit.request)
    if visit.text("new") != visit.text("again"):
        raise InputError("The two new passwords differ.", "Go back, and type them again.")
    if not site.guesses.admits(user.name):
        raise RefusedError(429, "Too many attempts.", "Wait a few minutes, and try again.")
    if not await asyncio.to_thread(users.is_password, visit.text("current"), user.password):
        raise InputError("The current password is wrong.", "Go back, and type it again.")
    site.guesses.refund(user.name)
    await visit.operations.set_own_password(visit.text("new"))
    return RedirectResponse("/sign-in", 303)


def _another(visit: Visit) -> str:
    """Return the user that the form names. Refuse oneself, so that an administrator remains."""
    if (name := users.normal_name(visit.text("name"))) == visit.session.user.name:
        raise InputError("You cannot change or remove yourself here.", "Ask another administrator.")
    return name
