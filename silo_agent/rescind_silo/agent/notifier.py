"""Running the administrator's command once for each new thing that awaits them."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

from rescind_core import clock
from rescind_core.errors import InputError, RescindError
from rescind_core.version import VersionError
from rescind_crypto import tls_keys
from rescind_crypto.hashing import content_digest
from rescind_silo.admin import events, inbox, notify_command, standing
from rescind_silo.admin.actions import Administrator
from rescind_silo.admin.events import Event, Fault
from rescind_silo.admin.notify_command import Told
from rescind_silo.client.rpc import CallError
from rescind_silo.data.extracts import Version
from rescind_silo.rules.row_filter import unmatched
from rescind_silo.storage.settings import NotifyCommand
from rescind_silo.storage.state_dir import StateDir

_MOST_AT_ONCE, _MOST_REMEMBERED = 10, 10_000  # The coordinator decides how many there are.
_FIRST_RETRY_S, _LONGEST_RETRY_S = 10.0, 3600.0

log = logging.getLogger(__name__)

_Faults = dict[str, Event | None]
"""By subject: its fault, or None if it has none. A subject that cannot be judged now is absent."""


@dataclass
class _Retry:
    delay: float = 0
    due: float = 0


class Notifier:
    def __init__(self, state_dir: StateDir, address: str | None) -> None:
        self._state_dir, self._address = state_dir, address
        self._retries: dict[tuple[NotifyCommand, str], _Retry] = {}
        self._sources: dict[str, object] = {}
        self._refused: dict[str, tuple[Version, bool]] = {}
        """By dataset: the version of the extract that was last read, and whether it is refused."""

    async def tell_what_is_new(self) -> None:
        if (command := (await asyncio.to_thread(self._state_dir.settings)).notify) is None:
            return
        offers, faults = await self._ask_the_coordinator()
        faults |= await asyncio.to_thread(self._own_faults)
        told = Told.read(self._state_dir)
        lasting = {s: id for s, id in told.faults.items() if s not in faults or faults[s]}
        new = [(s, one) for s, one in faults.items() if one and one.id != lasting.get(s)]
        new += [("", one) for one in offers if one.id not in told.offers]
        told = self._keep(told, faults=lasting, failure=told.failure if new else None)
        due = [(subject, one) for subject, one in new if self._is_due(command, one)]
        for subject, event in due[:_MOST_AT_ONCE]:
            if failure := await self._run(command, event):
                told = self._keep(told, failure=failure)
            elif subject:
                told = self._keep(told, faults=told.faults | {subject: event.id})
            else:
                told = self._keep(told, offers=(*told.offers, event.id)[-_MOST_REMEMBERED:])

    def _keep(self, told: Told, **changes: object) -> Told:
        if (changed := told.model_copy(update=changes)) != told:
            changed.write(self._state_dir)
        return changed

    def _is_due(self, command: NotifyCommand, event: Event) -> bool:
        return self._retries.get((command, event.id), _Retry()).due <= clock.monotonic()

    async def _run(self, command: NotifyCommand, event: Event) -> str | None:
        """Run the command. If it fails, set the time of the next try, and return the cause."""
        retry = self._retries.pop((command, event.id), _Retry())
        try:
            await notify_command.run(command, event)
        except RescindError as error:
            delay = min(max(2 * retry.delay, _FIRST_RETRY_S), _LONGEST_RETRY_S)
            self._retries[command, event.id] = _Retry(delay, clock.monotonic() + delay)
            log.warning("the notify command failed: `rescind silo status` says why")
            return error.cause
        log.info("told the notify command of the %s %s", event.event, event.id)
        return None

    async def _ask_the_coordinator(self) -> tuple[list[Event], _Faults]:
        """Return the offers that no standing approval covers, and whether this silo is let in."""
        state_dir = self._state_dir
        try:
            waiting = await inbox.fetch(state_dir, self._address)
            obstacles = await standing.obstacles(state_dir, waiting.jobs, self._address)
            offers = await asyncio.to_thread(events.offers, state_dir, waiting)
        except RescindError as error:
            certificate = state_dir.connection().certificate
            expired = tls_keys.validity(certificate)[1] < clock.time()
            denied = isinstance(error, CallError) and error.denied
            if expired or denied or isinstance(error, VersionError):
                return [], {"coordinator": self._fault("refused-by-coordinator", certificate)}
            return [], {}
        if obstacles is not None:  # A job that could not be judged is left for the next look.
            offers = [one for one in offers if one.event != "job" or obstacles.get(one.id)]
        return offers, {"coordinator": None}

    def _own_faults(self) -> _Faults:
        state_dir = self._state_dir
        try:
            with state_dir.journal.open() as ledger:
                settings = state_dir.settings()
                lost = {name: unmatched(settings, ledger, name) for name in settings.datasets}
        except RescindError:
            file = state_dir.folder / "ledger" / "ledger.jsonl"
            written = file.exists() and file.stat().st_mtime_ns
            return {"ledger": self._fault("frozen-ledger", written)}
        found: _Faults = {"ledger": None}
        for dataset, requests in lost.items():
            frozen = requests and self._fault("frozen-dataset", requests[-1], dataset)
            found[f"dataset {dataset}"] = frozen or None
            with suppress(RescindError):
                found |= self._of_the_extract(dataset)
        return found

    def _of_the_extract(self, dataset: str) -> _Faults:
        """Judge an extract as `rescind silo status` does, once it is no longer being written."""
        silo = Administrator(self._state_dir)
        version = silo.extracts(dataset).version()
        earlier, self._sources[dataset] = self._sources.get(dataset), version.source
        if earlier != version.source:
            return {}
        judged, was_refused = self._refused.get(dataset, (None, False))
        if judged and not was_refused:  # An erasure spoils no extract that was taken in.
            judged = version._replace(source=judged.source, hour=judged.hour)
        if judged != version:
            try:
                silo.faults(dataset)
                self._refused[dataset] = version, False
            except InputError:
                self._refused[dataset] = version, True
        refused = self._refused[dataset][1] and self._fault("extract", version.source, dataset)
        return {f"extract {dataset}": refused or None}

    def _fault(self, kind: Fault, occasion: object, dataset: str | None = None) -> Event:
        """Return a fault's event. Its id is keyed, as the occasion may hold a file's size."""
        text = content_digest(repr((kind, occasion)).encode())
        id = self._state_dir.pseudonyms(dataset or "").tag(f"event {text}")[:32]
        return Event(event=kind, id=id, silo=self._state_dir.name, dataset=dataset)
