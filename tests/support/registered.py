"""One silo with one dataset, and no job or coordinator."""

from rescind_learning.spec.data_spec import Data
from rescind_silo.admin.actions import Administrator
from rescind_silo.data.dataset import Dataset
from rescind_silo.data.inspection import describe_file
from rescind_silo.data.rows import read_rows
from rescind_silo.rules.row_filter import suppressed
from rescind_silo.storage.state_dir import StateDir

DATA = Data(
    person="id", label={"column": "y", "classes": [0, 1]}, features={"x": {"range": [0, 9]}}
)


def write_ids(path, ids):
    path.write_text("id,x,y\n" + "".join(f"{id},1,0\n" for id in ids), "utf-8")
    return path


class Registered:
    def __init__(self, file, data=DATA, *, name="d", anchor=None):
        self.file, self.data, self.name = file, data, name
        self.state_dir = StateDir.open_or_create(file.parent / "silo", "bern", anchor)
        self.silo = Administrator(self.state_dir)
        self.silo.register(name, describe_file(file, data), cap=None)
        self.requests, self.extracts = self.silo.requests(name), self.silo.extracts(name)

    def persons(self):
        """Return those whom a task may read."""
        source, owners, access = self._read()
        return Dataset(source, self.data, owners, access, forgiving=True).persons((0, 1), access)

    def positions(self, ids=None):
        """Take in the file, or a new one with these ids. Return each row's position, or None."""
        if ids is not None:
            write_ids(self.file, ids)
        _, owners, access = self._read()
        closed, positions = owners.known.among(access.persons), owners.known.spellings["position"]
        return [None if closed[person] else positions[person] for person in owners.of_rows]

    def _read(self):
        with self.state_dir.journal.open() as ledger:
            access = suppressed(self.state_dir.settings(), ledger, self.name)
        source = read_rows(self.extracts.registration, self.data, forgiving=True)
        return source, self.extracts.take_in(source), access
