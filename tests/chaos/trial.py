"""One federation that trains and erases through its faults, and what must hold afterwards."""

import asyncio
import os
import random
import signal
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass

from rescind_crypto.hashing import content_digest
from rescind_ledger.entries.coordinator import ModelMade, Summed
from rescind_ledger.verify.verifier import verify
from tests.chaos import tripwire
from tests.chaos.daemons import Daemons
from tests.support.data import SILOS, person_id, write_tables

_SHORT_S, _LONG_S = 1, 5  # A long fault outlasts the coordinator's patience.


@dataclass(frozen=True)
class Fault:
    kind: str
    """kill, cut, partition, slow, full or damage."""
    phase: str
    role: str
    point: str
    seed: int = 0


class Trial(Daemons):
    def __init__(self, ground, scratch, scheme, scope, silos, faults):
        super().__init__(ground, scratch, tripwire.spec_for(scheme), SILOS[:silos], tripwire.wire)
        self.scope, self.waiting, self.struck = scope, list(faults), []
        self.points = {}
        """All that were passed, in order."""
        self._passes, self._phase = Counter(), None

    async def run(self):
        async with AsyncExitStack() as stack, asyncio.timeout(100):
            self._make_disks(stack)
            self._found(write_tables(self.scratch, self.silos, 30))
            await self._start_all(stack)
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

    def _at(self, party, point):
        if not self._phase:
            return
        place = (self._phase, "coordinator" if party == "coordinator" else "agent", point)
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

    def _check(self, audit):
        """The verifier has checked the chains, the caps, and a charge for each part of each sum."""
        self._check_releases(audit)
        rounds = sum(summed.purpose == "training" for _, summed in audit.evidence.logged(Summed))
        assert next(audit.evidence.logged(ModelMade))[1].rounds == rounds
        (certificate,) = audit.certificates.values()
        assert audit.open_requests == 0
        self.guarantee = certificate.guarantee
        if certificate.model_after != certificate.model_before:
            for disk in self._disks.values():
                assert not list(disk.rglob(f"{certificate.model_before}*")), "old weights remain"
