"""A coordinator and its agents as processes that report each point, and come back if killed."""

import asyncio
import multiprocessing
import signal
from collections import defaultdict
from contextlib import suppress

from rescind.simulation.parties import enrol
from rescind_coordinator.auth.ca import CertificateAuthority, Role
from rescind_coordinator.planning import planner
from rescind_coordinator.rpc.client import Operator
from rescind_coordinator.storage.state_dir import StateDir as CoordinatorDir
from rescind_core.errors import RescindError
from rescind_proto.channel import dial
from rescind_silo.admin.actions import Administrator
from rescind_silo.client.rpc import announce
from rescind_silo.data.inspection import describe_file
from rescind_silo.storage.state_dir import StateDir
from tests.chaos import tripwire
from tests.support.relay import Relay

_CONTEXT = multiprocessing.get_context("forkserver")
_AT_REST = ("in service", "withdrawn", "awaiting choice", "retired")


class Daemons:
    """The base of a trial. A process that passes a point waits until `_at` has returned."""

    absent_s, answer_s = 2, 4
    """How long the coordinator waits for a silo that is absent, and for an answer."""

    def __init__(self, ground, scratch, spec, silos, wire):
        self.ground, self.scratch, self.spec, self.silos = ground, scratch, spec, silos
        self.stops, self.last_seen, self.last_error = [], None, None
        self._wire, self._releases = wire, defaultdict(list)
        self._processes, self._pending, self._damaged = {}, set(), {}
        self._broken, self._over = [], False

    @property
    def state(self):
        """What was last seen of the job, to explain a failure."""
        job = self.last_seen
        return job and (job.state, job.why, job.stage, self.last_error)

    def _at(self, party, point):
        raise NotImplementedError

    def _make_disks(self, stack):
        self._disks = {p: self.ground.disk(p, self.scratch) for p in ("coordinator", *self.silos)}
        for disk in self._disks.values():
            stack.callback(self.ground.clear, disk)

    def _found(self, files):
        """Bring each silo to where it can approve a job."""
        silos = {}
        with CoordinatorDir.open_or_create(self._disks["coordinator"] / "state") as coordinator:
            for name in self.silos:
                disk = self._disks[name]
                silos[name] = StateDir.open_or_create(disk / "state", name, disk / "anchor")
                enrol(silos[name], coordinator)
        for name, state_dir in silos.items():
            silo, registration = (
                Administrator(state_dir),
                describe_file(files[name], self.spec.data),
            )
            silo.register(self.spec.name, registration, cap=planner.bound_of(self.spec))
            for peer in self._peers_of(name):
                silo.pin(peer, silos[peer].identity.public.fingerprint)

    def _peers_of(self, silo):
        """Return the silos whose keys this one has pinned from the start."""
        return set(self.silos) - {silo}

    async def _start_all(self, stack):
        _CONTEXT.set_forkserver_preload(["tests.chaos.preload"])
        self._address, self._relays, self._administrators = self.ground.address(), {}, {}
        for name in self.silos:
            state_dir = StateDir.open(self._disks[name] / "state")
            relay = await stack.enter_async_context(Relay(self._address).listening(self.ground.hub))
            state_dir.set_connection(
                state_dir.connection().model_copy(update={"address": relay.address})
            )
            self._relays[name], self._administrators[name] = relay, Administrator(state_dir)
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
            waits = ["--wait-for-absent", self.absent_s, "--wait-for-answer", self.answer_s]
            addresses = ["--address", f"{self.ground.hub}:1", "--listen", self._address]
            arguments = ["coordinator", "run", *addresses, *waits, "--console", "off"]

        def ended(code):  # It comes back, as under systemd.
            if code != -signal.SIGKILL:
                self._broken.append(f"{party} ended by itself")
            self._later(0.2, lambda: self._start(party))

        self._launch(party, party, arguments, ended)

    def _launch(self, name, party, arguments, ended):
        """Run a command in a party's folder, as the process `name`. `ended` gets its exit code."""
        ours, theirs = _CONTEXT.Pipe()
        arguments = [*arguments, "--dir", self._disks[party] / "state"]
        log, namespace = self.scratch / f"{party}.log", self.ground.namespace(party)
        process = _CONTEXT.Process(
            target=tripwire.run, args=(arguments, log, namespace, theirs, self._wire)
        )
        process.start()
        theirs.close()
        self._processes[name] = process, ours
        asyncio.get_running_loop().add_reader(ours, self._tripped, name, ended)

    def _stop_all(self):
        self._over = True
        for process, pipe in self._processes.values():
            asyncio.get_running_loop().remove_reader(pipe)
            process.kill()
            process.join()

    def _tripped(self, name, ended):
        process, pipe = self._processes[name]
        try:
            point = pipe.recv()
        except (EOFError, ConnectionError):
            asyncio.get_running_loop().remove_reader(pipe)
            process.join()
            ended(process.exitcode)
            return
        if isinstance(point, tripwire.Release):
            self._releases[name].append(point.signature.encode())
            if point.signature.encode() not in self._ledger(name):
                self._broken.append(f"{name} released a vector before its charge was on disk")
        else:
            self._at(name, point)
        with suppress(ConnectionError):
            pipe.send(None)

    def _later(self, seconds, action):
        def act():
            self._pending.discard(handle)
            action()

        self._pending.add(handle := asyncio.get_running_loop().call_later(seconds, act))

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
            if calm and is_done(job) and job.state in _AT_REST:
                return job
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

    def _check_releases(self, audit):
        assert not self._broken
        for silo, releases in self._releases.items():
            exported = {r.head.signature.encode() for r in audit.evidence.ledgers[silo].records}
            assert set(releases) <= exported, f"{silo} has lost a charge"
