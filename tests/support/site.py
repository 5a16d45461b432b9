"""A federation whose silos join by invitation, as they do in a deployment."""

import shutil

from rescind_coordinator.planning import planner
from rescind_coordinator.storage import backup
from rescind_silo.admin.actions import Administrator
from rescind_silo.client import enrolment
from rescind_silo.data.inspection import describe_file
from rescind_silo.storage.state_dir import StateDir
from tests.support.data import table_spec, write_tables
from tests.support.federation import Federation


class Site(Federation):
    """It keeps its port across restarts, so the address in each invitation stays true."""

    def __init__(self, folder, cap=None, **changes):
        super().__init__(folder, table_spec(**changes), {})
        self.cap, self.address = cap or planner.bound_of(self.spec), "127.0.0.1:0"

    def running(self, **options):
        return super().running(port=int(self.address.partition(":")[2]), **options)

    async def join(self, *names, proxy=None):
        for name, file in write_tables(self.folder, names, 30).items():
            invitation = await self.operator.invite(name, 1)
            state_dir = await enrolment.join(
                self.folder / "silos" / name, invitation, proxy, self.folder / "anchors" / name
            )
            self.silos[name] = Administrator(state_dir)
            self.silos[name].register(
                self.spec.name, describe_file(file, self.spec.data), cap=self.cap
            )
            await self.stop_agent(name)
            self.start_agent(name)

    def reopen(self, name):
        self.silos[name] = Administrator(StateDir(self.folder / "silos" / name))
        return self.silos[name].state_dir


def put_back(federation, files, database=None):
    """Replace the coordinator by one that is restored from these files."""
    shutil.rmtree(federation.folder / "coordinator")
    backup.restore(files, federation.folder / "coordinator", database, by="test")
    federation.database = database
