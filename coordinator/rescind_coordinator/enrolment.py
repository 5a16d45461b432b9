"""Enrolling silos: invitations, TLS certificates and their renewal, and revocation."""

from datetime import timedelta

from rescind_coordinator.auth.ca import Holder, Role, digest_of
from rescind_coordinator.storage.state_dir import StateDir
from rescind_coordinator.storage.store import Removal, Store
from rescind_coordinator.storage.tables import InvitationRow, Row, SiloRow
from rescind_core import clock
from rescind_core.errors import InputError, ProtocolError
from rescind_crypto import tls_keys
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.entries.coordinator import Acted, Enrolled
from rescind_ledger.export.layout import require_silo_names
from rescind_proto import pb

USUAL_HOURS, _MOST_HOURS = 72, 14 * 24


def invite(state_dir: StateDir, silo: str, hours: int, address: str, *, by: str) -> pb.Invitation:
    """Issue a one-time invitation. For an enrolled silo, only its own identity can use it."""
    store = state_dir.store
    names = {row.name for row in store.rows(SiloRow)} | {r.silo for r in store.rows(InvitationRow)}
    require_silo_names(names | {silo})
    if not 1 <= hours <= _MOST_HOURS:
        raise InputError(
            f"An invitation cannot last {hours} hours.", f"Set --hours between 1 and {_MOST_HOURS}."
        )
    credentials = state_dir.authority.credentials(Role.INVITEE, silo, timedelta(hours=hours))
    _, expires = tls_keys.validity(credentials.certificate)
    digest = digest_of(credentials.certificate)
    store.save(
        InvitationRow(silo=silo, certificate=digest, expires=expires, used_by=None),
        Acted(by=by, action="invite", subject=silo),
    )
    return pb.Invitation(
        silo=silo,
        address=address,
        coordinator=state_dir.identity.public.key,
        **{name: pem.decode() for name, pem in vars(credentials).items()},
    )


def open_invitations(store: Store) -> dict[str, InvitationRow]:
    """Return the invitations that could still be used, by silo."""
    unused = store.rows(InvitationRow, used_by=None)
    return {one.silo: one for one in unused if one.expires >= clock.time()}


def join(state_dir: StateDir, invitee: Holder, request: pb.CertificateRequest) -> bytes:
    """Use up an invitation, and return the silo's first TLS certificate."""
    found = state_dir.store.rows(InvitationRow, silo=invitee.name, certificate=invitee.certificate)
    use = request.identity
    if not found or found[0].expires < clock.time() or found[0].used_by not in (None, use):
        raise InputError(
            "The invitation was used, replaced or revoked, or has expired.",
            "Ask the operator for a new one, from `rescind operator invite`. If you did not use "
            "this one, tell them so.",
        )
    found[0].used_by = use
    return enrol(state_dir, invitee.name, request, found[0])


def enrol(state_dir: StateDir, silo: str, request: pb.CertificateRequest, *also: Row) -> bytes:
    """Bind a name to an identity for good, and return a fresh TLS certificate for it."""
    _require_signed(request)
    known = {row.name: row for row in state_dir.store.rows(SiloRow)}
    row, entries = known.get(silo), []
    if row is None:
        require_silo_names([*known, silo])
        row = SiloRow(name=silo, key=request.identity)
        entries = [Enrolled(silo=silo, key=request.identity)]
    if row.key != request.identity or any(r.key == row.key for r in known.values() if r is not row):
        raise InputError(
            f"{silo} is enrolled with another identity, or this identity under another name.",
            "Restore that silo's folder with `rescind silo restore`. It holds the silo's identity, "
            "and the ledger of what its data has spent.",
        )
    certificate = state_dir.authority.sign_request(request.request, silo, row.generation)
    row.revoked, row.certified_until = False, tls_keys.validity(certificate)[1]
    state_dir.store.save(row, *also, *entries)
    return certificate


def revoke(state_dir: StateDir, silo: str, *, by: str) -> None:
    """Revoke a silo's certificates and invitation. It stays in its jobs until it is erased."""
    rows, invitations = (
        state_dir.store.rows(SiloRow, name=silo),
        state_dir.store.rows(InvitationRow, silo=silo),
    )
    if not rows and not invitations:
        raise InputError(
            f"No silo is named {silo!r}.", "`rescind operator status` lists the silos."
        )
    for row in rows:
        row.revoked, row.generation = True, row.generation + 1
    state_dir.store.save(
        *rows, *map(Removal, invitations), Acted(by=by, action="revoke", subject=silo)
    )


def _require_signed(request: pb.CertificateRequest) -> None:
    """Require the silo's identity key to have signed, so a stolen TLS key cannot be renewed."""
    try:
        if bytes.fromhex(request.identity).hex() != request.identity:
            raise ValueError
        identity = PublicIdentity(request.identity)
        identity.verify(request.signature, "certificate request", request.request)
    except ValueError:
        raise ProtocolError("the identity is malformed") from None
