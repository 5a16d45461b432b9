"""Joining a coordinator, finding out why it cannot be reached, the policy, and pinning peers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rescind.api.blocking import wait
from rescind.api.inputs import PathLike, listed
from rescind.api.silo.base import Base, OnNote, Result, as_path, listing
from rescind_core.errors import InputError
from rescind_core.file_errors import explained, explaining
from rescind_core.kinds.risks import RISKS, Risk
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.figures.table import Table
from rescind_silo.client import doctor, enrolment
from rescind_silo.storage.state_dir import StateDir


@dataclass(frozen=True, kw_only=True, repr=False)
class Enrolment(Result):
    silo: str
    address: str | None
    fingerprint: str
    coordinator: str
    """The coordinator's fingerprint."""
    dir: Path
    anchor: Path | None

    def tables(self) -> Iterator[Table]:
        rows = [
            ("this silo's fingerprint", self.fingerprint),
            ("the coordinator's", self.coordinator),
            ("state", str(self.dir)),
            ("anchor, to keep out of backups", str(self.anchor)),
        ]
        yield listing(f"{self.silo} has joined the coordinator at {self.address}.", rows)


@dataclass(frozen=True, kw_only=True, repr=False)
class Policy(Result):
    allowed: tuple[Risk, ...]
    plugins: Mapping[str, str]
    """The digest of each allowed plug-in, by its name."""
    days_between_refreshes: float
    device: str

    def tables(self) -> Iterator[Table]:
        rows = [
            *(
                (risk, "allowed" if risk in self.allowed else "forbidden", facts.warning)
                for risk, facts in RISKS.items()
            ),
            *((f"plug-in {name}", "allowed", digest) for name, digest in self.plugins.items()),
            ("days between refreshes", f"at least {self.days_between_refreshes:g}", ""),
            ("device", self.device, ""),
        ]
        yield listing("", rows)


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis(Result):
    findings: tuple[str, ...]
    """A sentence for each check that passed."""
    fault: doctor.Fault | None
    """The first that failed, with its `kind`, `cause` and `remedy`."""

    def tables(self) -> Iterator[Table]:
        title = f"Fault: {self.fault.kind}" if self.fault else "No fault"
        yield listing(title, (), *self.findings, str(self.fault or ""))


async def enrol(
    invitation: PathLike, dir: PathLike, proxy: str | None, anchor: PathLike | None
) -> StateDir:
    invited, folder = enrolment.read_invitation(as_path(invitation)), as_path(dir).resolve()
    beside = folder.with_name(f"{folder.name}-anchor")
    return await enrolment.join(folder, invited, proxy, as_path(anchor) if anchor else beside)


class Setup(Base):
    @classmethod
    @explaining()
    def join(
        cls,
        invitation: PathLike,
        dir: PathLike,
        *,
        proxy: str | None = None,
        anchor: PathLike | None = None,
        on_note: OnNote | None = None,
    ) -> Self:
        """Join a coordinator with its invitation file, and return the silo, whose state is `dir`.

        A silo that has joined before gets a new certificate, and keeps all else.
        """
        silo = cls(wait(enrol(invitation, dir, proxy, anchor)).folder, on_note=on_note)
        silo._sync()
        return silo

    @explaining()
    def enrolment(self) -> Enrolment:
        """Return the coordinator that this silo has joined, and both their fingerprints."""
        address, settings = self._state_dir.connection().address, self._state_dir.settings()
        return Enrolment(
            silo=self.name,
            address=address,
            fingerprint=self.fingerprint,
            coordinator=PublicIdentity(settings.coordinator or "").fingerprint,
            dir=self.dir,
            anchor=settings.anchor,
        )

    @explaining()
    def doctor(self, on_finding: OnNote = lambda _: None) -> Diagnosis:
        """Test the way to the coordinator step by step, up to the first fault.

        `on_finding` is given each finding at once, as the next step may take long.
        """

        async def examine() -> Diagnosis:
            findings = []
            try:
                async for finding in doctor.examine(self._state_dir):
                    findings.append(finding)
                    on_finding(finding)
            except doctor.Fault as fault:
                return Diagnosis(findings=tuple(findings), fault=fault)
            return Diagnosis(findings=tuple(findings), fault=None)

        return wait(examine())

    @explaining()
    def policy(
        self,
        *,
        allow: str | Iterable[str] = (),
        forbid: str | Iterable[str] = (),
        allow_plugins: Mapping[str, PathLike] | None = None,
        forbid_plugins: str | Iterable[str] = (),
        days_between_refreshes: float | None = None,
        device: str | None = None,
    ) -> Policy:
        """Change which risks and plug-ins this silo accepts, and return its whole policy."""
        changes = dict.fromkeys(listed(allow), True) | dict.fromkeys(listed(forbid), False)
        if unknown := changes.keys() - set(RISKS):
            raise InputError(
                f"There is no setting {min(unknown)!r}.", f"Choose from {', '.join(RISKS)}."
            )
        if not 0 <= (days_between_refreshes or 0) <= 3650:
            raise InputError(
                f"A refresh cannot wait {days_between_refreshes:g} days.",
                "Give --days-between-refreshes a number from 0 to 3650.",
            )
        earlier = self._admin.policy()
        plugins = dict(earlier.plugins)
        for name in listed(forbid_plugins):
            if plugins.pop(name, None) is None:
                raise InputError(
                    f"No plug-in {name!r} is allowed.",
                    "`rescind silo policy` lists the plug-ins that are allowed.",
                )
        code = {name: _read(as_path(path)) for name, path in (allow_plugins or {}).items()}
        if device:
            self._admin.set_device(device)
        update: dict[str, object] = {"plugins": plugins}
        if days_between_refreshes is not None:
            update["days_between_refreshes"] = float(days_between_refreshes)
        changed = earlier.changed({risk: changes[risk] for risk in RISKS if risk in changes})
        self._admin.set_policy(changed.model_copy(update=update))
        for name, text in code.items():
            self._admin.allow_plugin(name, text)
        if days_between_refreshes is not None:  # The coordinator plans its refreshes by it.
            self._sync()
        now = self._admin.policy()
        return Policy(
            allowed=tuple(filter(now.allows, RISKS)),
            plugins=now.plugins,
            days_between_refreshes=now.days_between_refreshes,
            device=self._state_dir.settings().device,
        )

    @explaining()
    def pin(self, silo: str, fingerprint: str) -> None:
        """Trust another silo's key. Get its fingerprint from that silo, not from the operator."""
        if not re.fullmatch("[0-9a-f]{64}", fingerprint := "".join(fingerprint.lower().split())):
            raise InputError(
                "FINGERPRINT is no fingerprint.",
                "Give the 64 hexadecimal digits that `rescind silo status` shows at that silo.",
            )
        self._admin.pin(silo, fingerprint)


def _read(file: Path) -> bytes:
    with explained(file):
        return file.read_bytes()
