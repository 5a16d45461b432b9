"""One federation that trains and erases through its faults, and what must hold afterwards."""

import asyncio
import multiprocessing
import os
import random
import signal
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from rescind.simulation.parties import enrol
from rescind_coordinator.auth.ca import CertificateAuthority, Role
from rescind_coordinator.planning import planner
from rescind_coordinator.rpc.client import Operator
from rescind_coordinator.storage.state_dir import StateDir as CoordinatorDir
from rescind_core.errors import RescindError
from rescind_crypto.hashing import content_digest
from rescind_ledger.entries.coordinator import ModelMade, Summed
from rescind_ledger.verify.verifier import verify
from rescind_proto.channel import dial
from rescind_silo.admin.actions import Administrator
from rescind_silo.client.rpc import announce
from rescind_silo.data.inspection import describe_file
from rescind_silo.storage.state_dir import StateDir
from tests.chaos import tripwire
from tests.support.data import SILOS, person_id, write_tables
from tests.support.relay import Relay

_CONTEXT = multiprocessing.get_context("forkserver")
_ANSWER_S, _SHORT_S, _LONG_S = 4, 1, 5  # A long fault outlasts the coordinator's patience.


@dataclass(frozen=True)
class Fault:
    kind: str
    """kill, cut, partition, slow, full or damage."""
    phase: str
    role: str
    point: str
    seed: int = 0


class Trial:
    def __init__(self, ground, scratch, scheme, scope, silos, faults):
        self.ground, self.scratch, self.scope = ground, scratch, scope
        self.spec, self.silos = tripwire.spec_for(scheme), SILOS[:silos]
        self.waiting, self.struck, self.stops = list(faults), [], []
        self.points = {}
        """All that were passed, in order."""
        self._passes, self._releases = Counter(), defaultdict(list)
        self._phase, self._processes, self._pending, self._damaged = None, {}, set(), {}
        self._broken, self._over = [], False

    async def run(self):
        async with AsyncExitStack() as stack, asyncio.timeout(100):
            await self._set_up(stack)
            document = await self._surely(
                lambda: self._operator.submit(self.spec, self.silos, self.spec.name)
            )
            self._phase = "training"
            for silo in self._administrators.values():
                await self._surely(
                    self._in_a_thread(silo.approve, document, digest=content_digest(document))
                )
            await self._settle(lambda job: job.state == "in service")
            self._phase = "erasure"
            await self._file()
            await self._settle(
                lambda job: (
                    job.requests
                    and all(r.certificate and not r.certificate.pending for r in job.requests)
                )
            )
            self._phase = None
            await self._settle(lambda job: True)
            self._check(verify(await self._surely(self._operator.export_audit)))
        return self

    async def _set_up(self, stack):
        _CONTEXT.set_forkserver_preload(["tests.chaos.tripwire"])
        self._disks = {p: self.ground.disk(p, self.scratch) for p in ("coordinator", *self.silos)}
        for disk in self._disks.values():
            stack.callback(self.ground.clear, disk)
        self._address, files = self.ground.address(), write_tables(self.scratch, self.silos, 30)
        self._relays, self._administrators = {}, {}
        with CoordinatorDir.open_or_create(self._disks["coordinator"] / "state") as coordinator:
            for name in self.silos:
                disk = self._disks[name]
                enrol(
                    state_dir := StateDir.open_or_create(disk / "state", name, disk / "anchor"),
                    coordinator,
                )
                relay = await stack.enter_async_context(
                    Relay(self._address).listening(self.ground.hub)
                )
                state_dir.set_connection(
                    state_dir.connection().model_copy(update={"address": relay.address})
                )
                self._relays[name], self._administrators[name] = relay, Administrator(state_dir)
        for name, silo in self._administrators.items():
            silo.register(
                self.spec.name,
                describe_file(files[name], self.spec.data),
                cap=planner.bound_of(self.spec),
            )
            for peer in set(self.silos) - {name}:
                silo.pin(peer, self._administrators[peer].state_dir.identity.public.fingerprint)
        stack.callback(self._stop_all)
        for party in self._disks:
            self._start(party)
        self._credentials = CertificateAuthority(self._disks["coordinator"] / "state").credentials(
            Role.OPERATOR, "chaos"
        )
        self._stack = stack
        await self._redial()

    async def _redial(self):
        self._operator = Operator(
            await self._stack.enter_async_context(
                dial(self._address, self._credentials, direct=True)
            )
        )

    def _start(self, party):
        if self._over:
            return
        arguments = ["silo", "run"]
        if party == "coordinator":
            waits = ["--wait-for-absent", 2, "--wait-for-answer", _ANSWER_S, "--console", "off"]
            arguments = [
                "coordinator",
                "run",
                "--address",
                f"{self.ground.hub}:1",
                "--listen",
                self._address,
                *waits,
            ]
        ours, theirs = _CONTEXT.Pipe()
        arguments += ["--dir", self._disks[party] / "state"]
        log, namespace = self.scratch / f"{party}.log", self.ground.namespace(party)
        process = _CONTEXT.Process(target=tripwire.run, args=(arguments, log, namespace, theirs))
        process.start()
        theirs.close()
        self._processes[party] = process, ours
        asyncio.get_running_loop().add_reader(ours, self._tripped, party, ours)

    def _stop_all(self):
        self._over = True
        for process, pipe in self._processes.values():
            asyncio.get_running_loop().remove_reader(pipe)
            process.kill()
            process.join()

    def _tripped(self, party, pipe):
        try:
            point = pipe.recv()
        except (EOFError, ConnectionError):  # It has died, and comes back as under systemd.
            asyncio.get_running_loop().remove_reader(pipe)
            self._processes[party][0].join()
            if self._processes[party][0].exitcode != -signal.SIGKILL:
                self._broken.append(f"{party} ended by itself")
            self._later(0.2, lambda: self._start(party))
            return
        if isinstance(point, tuple):
            self._releases[party].append(point[1].encode())
            if point[1].encode() not in self._ledger(party):
                self._broken.append(f"{party} released a vector before its charge was on disk")
        elif self._phase:
            self._at(
                party, (self._phase, "coordinator" if party == "coordinator" else "agent", point)
            )
        with suppress(ConnectionError):
            pipe.send(None)

    def _at(self, party, place):
        self._passes[place] += 1
        self.points[place] = self._passes[place]
        for fault in self.waiting:
            if (fault.phase, fault.role, fault.point) == place and self._passes[
                place
            ] > fault.seed % 100:
                self.waiting.remove(fault)
                self._strike(fault, party)
                return

    def _strike(self, fault, party):
        draw, pid = random.Random(fault.seed), self._processes[party][0].pid
        seconds, disk = draw.choice([_SHORT_S, _LONG_S]), self._disks[party]

        def in_mid_transfer():
            self.struck.append(fault)
            if fault.kind == "cut":
                self._relays[party].cut()
            else:
                self._later(seconds, self.ground.part(party, self._relays[party]))

        if fault.kind in ("cut", "partition"):
            self._relays[party].after(draw.randrange(10_000, 60_000), in_mid_transfer)
            return
        if fault.kind == "kill":
            os.kill(pid, signal.SIGKILL)
        elif fault.kind == "slow":
            os.kill(pid, signal.SIGSTOP)
            self._later(seconds, lambda: os.kill(pid, signal.SIGCONT))
        elif fault.kind == "full":
            self._later(seconds / 2, self.ground.fill(disk, pid))
        elif not (files := sorted(disk.glob("state/jobs/**/*.safetensors"))):
            self.waiting.append(fault)
            return
        else:
            path = draw.choice(files)
            self._damaged[path] = data = path.read_bytes()
            path.write_bytes(data[: draw.randrange(len(data))] + b"damage")
        self.struck.append(fault)

    def _later(self, seconds, action):
        def act():
            self._pending.discard(handle)
            action()

        self._pending.add(handle := asyncio.get_running_loop().call_later(seconds, act))

    async def _file(self):
        for name, silo in self._administrators.items():
            filing = silo.requests(self.spec.name)
            if self.scope == "class":
                await self._surely(self._in_a_thread(filing.erase_class, self.spec.data, "red"))
            elif name == "bern":
                act = {
                    "person": (filing.erase_person, person_id(name, 1)),
                    "silo": (filing.erase_silo, name),
                }
                await self._surely(self._in_a_thread(*act[self.scope]))

    def _in_a_thread(self, action, *arguments, **options):
        """An administrator's command may wait for the ledger, which a tripped agent holds."""

        async def act():
            await asyncio.to_thread(action, *arguments, **options)
            state_dir = (
                action.__self__.state_dir
                if hasattr(action.__self__, "state_dir")
                else action.__self__._state_dir
            )
            await asyncio.to_thread(asyncio.run, announce(state_dir))

        return act

    async def _surely(self, action):
        """Do as a person does when a command fails: try it again."""
        while True:
            assert not self._broken
            try:
                return await action()
            except (RescindError, OSError) as error:
                self.last_error = error
                await asyncio.sleep(0.1)
                await self._redial()

    async def _settle(self, is_done):
        """Help only a job that has stopped with a reason, and only once the fault is over."""
        stalled = 0
        while True:
            standing = await self._surely(lambda: self._operator.look())
            (job,) = standing.jobs
            self.last_seen = job
            calm = not self._pending and all(silo.state == "connected" for silo in standing.silos)
            if calm and is_done(job) and job.state in ("in service", "withdrawn"):
                return
            stalled = stalled + 1 if calm and job.state == "stalled" else 0
            if stalled > 40:
                assert "The coordinator failed" not in job.why, job.why
                self.stops.append(job.why)
                for path, data in self._damaged.items():
                    if path.stem in job.why:
                        path.write_bytes(data)
                await self._surely(lambda job=job: self._operator.steer(job.digest, "resume"))
                stalled = 0
            await asyncio.sleep(0.1)

    def _ledger(self, party):
        return (self._disks[party] / "state" / "ledger" / "ledger.jsonl").read_bytes()

    def _check(self, audit):
        """The verifier has checked the chains, the caps, and a charge for each part of each sum."""
        assert not self._broken
        for silo, releases in self._releases.items():
            exported = {r.head.signature.encode() for r in audit.evidence.ledgers[silo].records}
            assert set(releases) <= exported, f"{silo} has lost a charge"
        rounds = sum(summed.purpose == "training" for _, summed in audit.evidence.logged(Summed))
        assert next(audit.evidence.logged(ModelMade))[1].rounds == rounds
        (certificate,) = audit.certificates.values()
        assert audit.open_requests == 0
        self.guarantee = certificate.guarantee
        if certificate.model_after != certificate.model_before:
            for disk in self._disks.values():
                assert not list(disk.rglob(f"{certificate.model_before}*")), "old weights remain"
