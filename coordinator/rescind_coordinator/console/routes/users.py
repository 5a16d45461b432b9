"""Users, and one's own password."""

import asyncio
from urllib.parse import urlencode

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
from rescind_coordinator.storage.tables import UserRow
from rescind_core.errors import InputError

router = APIRouter()


@router.get("/users")
async def everyone(visit: AsAdministrator) -> Response:
    provider = site_of(visit.request).settings.provider
    return visit.page("users", users=visit.operations.users(), has_provider=provider is not None)


@router.post("/users")
async def add(visit: AsAdministrator) -> Response:
    name, role = users.normal_name(visit.text("name")), _role(visit)
    await visit.operations.add_user(name, role, _password(visit))
    return visit.done(f"{name} is added, as {role}.", "/users")


@router.get("/users/change")
async def one(visit: AsAdministrator, name: str = "") -> Response:
    site = site_of(visit.request)
    everyone = site.coordinator.state_dir.store.rows(UserRow)
    if (user := next((one for one in everyone if one.name == name), None)) is None:
        raise RefusedError(404, "There is no such user.", "Choose one from the list of users.")
    return visit.page(
        "user",
        user=user,
        link=f"{site.origin}/sign-in?{urlencode({'mark': site.guesses.mark(user)})}",
        has_provider=site.settings.provider is not None,
    )


@router.post("/users/role")
async def change_role(visit: AsAdministrator) -> Response:
    name, role = _another(visit), _role(visit)
    visit.operations.change_role(name, role)
    return visit.done(f"{name} now has the role {role}.", "/users")


@router.post("/users/reset")
async def reset(visit: AsAdministrator) -> Response:
    name, password = _another(visit), _password(visit)
    await visit.operations.reset_password(name, password)
    how = "with the new password" if password else "by single sign-on"
    return visit.done(f"{name} is signed out, and now signs in {how}.", "/users")


@router.post("/users/remove")
async def remove(visit: AsAdministrator) -> Response:
    name = _another(visit)
    warning = (
        "They are signed out at once, and their personal credentials are revoked. What they did "
        "stays in the log."
    )
    if question := visit.ask_first(f"Remove {name}?", warning, "Remove", "/users"):
        return question
    visit.operations.remove_user(name)
    return visit.done(f"{name} is removed.", "/users")


@router.get("/account")
async def account(visit: AsAuditor) -> Response:
    return visit.page("account")


@router.post("/account")
async def change_password(visit: AsAuditor) -> Response:
    user = visit.session.user
    if visit.text("new") != visit.text("again"):
        raise InputError("The two new passwords differ.", "Go back, and type them again.")
    attempt = site_of(visit.request).guesses.in_a_session(user)
    if not attempt.is_admitted():
        raise RefusedError(429, "Too many attempts.", "Wait a few minutes, and try again.")
    if not await asyncio.to_thread(users.is_password, visit.text("current"), user.password):
        raise InputError("The current password is wrong.", "Go back, and type it again.")
    attempt.was_right()
    await visit.operations.set_own_password(visit.text("new"), user)
    return RedirectResponse("/sign-in", 303)


def _another(visit: Visit) -> str:
    """Return the user that the form names. Refuse oneself, so that an administrator remains."""
    if (name := users.normal_name(visit.text("name"))) == visit.session.user.name:
        raise InputError("You cannot change or remove yourself here.", "Ask another administrator.")
    return name


def _role(visit: Visit) -> UserRole:
    role: UserRole = TypeAdapter(UserRole).validate_python(visit.text("role"))
    return role


def _password(visit: Visit) -> str | None:
    """Return the form's password, or None if it asks for single sign-on."""
    if bool(visit.text("password")) == bool(visit.text("single_sign_on")):
        raise InputError(
            "A user needs either a password or single sign-on.", "Go back, and give one of the two."
        )
    return visit.text("password") or None
