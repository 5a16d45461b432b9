"""Exports of format 2, and the state and backups of their release. Never remake these files."""

import json
import shutil
from pathlib import Path

import pytest

from rescind import backups
from rescind_coordinator.auth import users
from rescind_coordinator.auth.ca import CertificateAuthority
from rescind_coordinator.storage import backup
from rescind_coordinator.storage.tables import UserRow
from rescind_crypto.hashing import content_digest
from rescind_ledger.accounting.rdp import bound_for
from rescind_silo.admin import standing
from rescind_silo.admin.backup import restore
from rescind_silo.storage.state_dir import StateDir
from tests.support.command import rescind
from tests.support.console import PASSWORD
from tests.support.data import SILOS, person_id, table_spec, write_tables
from tests.support.federation import Federation, charges
from tests.support.oracle import oracle_epsilon

STORED = Path(__file__).parent / "format2"


@pytest.mark.parametrize("export", ["audit", "silo-audit"])
def test_its_exports_verify(export):
    result = json.loads(rescind("verify", STORED / export, "--json").stdout)
    independent = oracle_epsilon((STORED / export / "ledgers" / "bern.jsonl").read_text(), 1e-5)
    assert result["silos"]["bern"]["epsilon"] == pytest.approx(independent, rel=1e-3)


@pytest.mark.parametrize("source", ["state", "backups"])
async def test_its_state_opens_and_goes_on_erasing(tmp_path, source):
    """It has trained, erased a person and restricted another. Its keys serve this test alone."""
    if source == "state":
        shutil.copytree(STORED / "state", tmp_path, dirs_exist_ok=True)
        assert StateDir(tmp_path / "silos" / "bern").connection().key == b"left out"
    else:
        files = backups.read_backup(STORED / "backups" / "coordinator.zip", "coordinator")
        backup.restore(files, tmp_path / "coordinator", None, by="test")
        for silo in SILOS[:3]:
            files = backups.read_backup(STORED / "backups" / f"{silo}.zip", "silo")
            restore(files, tmp_path / "silos" / silo, None)
    CertificateAuthority.create(tmp_path / "coordinator")  # No TLS key is kept in the repository.
    federation = Federation(tmp_path, table_spec(), write_tables(tmp_path, SILOS[:3], persons=60))
    async with federation.running():
        await federation.train()
        await federation.connected()
        await federation.file(["chur"], "lift_person", person_id("chur", 1))
        await federation.file_class("red")
        await federation.finish()
        first, second = await federation.certificates()
        (user,) = federation.coordinator.state_dir.store.rows(UserRow)
        assert (await federation.model()).weights.any()
    assert (first.scope, second.model_before) == ("person", first.model_after)
    assert len(charges(federation.silos["bern"], "training")) == 3
    assert users.is_password(PASSWORD, user.password)
    assert federation.silos["bern"].requests("colours").receipt(person_id("bern", 1))


async def test_a_successor_with_refreshes_owes_all_that_the_old_job_has_spent(tmp_path):
    shutil.copytree(STORED / "state", tmp_path, dirs_exist_ok=True)
    CertificateAuthority.create(tmp_path / "coordinator")
    cap = bound_for(epsilon=4, delta=1e-5).model_copy(update={"epsilon": 7})
    federation = Federation(tmp_path, table_spec(), write_tables(tmp_path, SILOS[:3], 60), cap)
    async with federation.running():
        await federation.train()
        successor = table_spec(name="next", training={"rounds": 2}, refresh={"times": 2})
        await federation.submit(successor, replaces="colours")
        await federation.finish()
        write_tables(tmp_path, SILOS[:3], 200)
        await federation.refresh()
        await federation.until(lambda status: status.jobs[1].why == "operator retired it.")
        audit = await federation.audit()
    assert [one.retired for one in audit.certificates.values()] == [True]
    assert charges(federation.silos["bern"], "training")[-1].intakes == (0, 1)
    first, second = audit.budgets["bern"][0].intakes
    old = oracle_epsilon((STORED / "audit" / "ledgers" / "bern.jsonl").read_text(), 1e-5)
    assert old < second.epsilon < first.epsilon <= 7


async def test_its_job_can_be_the_pattern_of_a_standing_approval(tmp_path):
    shutil.copytree(STORED / "state", tmp_path, dirs_exist_ok=True)
    CertificateAuthority.create(tmp_path / "coordinator")
    cap = bound_for(epsilon=4, delta=1e-5).model_copy(update={"epsilon": 7})
    federation = Federation(tmp_path, table_spec(), write_tables(tmp_path, SILOS[:3], 60), cap)
    bern = federation.silos["bern"]
    async with federation.running():
        await federation.train()
        bern.faults("colours")  # As `rescind silo status` does.
        standing.grant(bern.state_dir, standing.terms_like(bern.state_dir, federation.job, 1))
        variant = table_spec(name="next", privacy={"epsilon": 1})
        document = await federation.operator.submit(variant, SILOS[:3], "colours", None)
        assert standing.obstacle(bern, content_digest(document), document) is None
        assert standing.approve_if_covered(bern, content_digest(document), document)
