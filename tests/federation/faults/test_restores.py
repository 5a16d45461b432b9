import shutil

import pytest

from rescind.output import summary
from rescind_core.errors import InputError, RescindError
from rescind_ledger.accounting.journal import LedgerBehindError
from rescind_ledger.accounting.rdp import bound_for
from rescind_ledger.entries.silo import Sealed
from rescind_silo.admin.backup import back_up, reconcile, restore
from rescind_silo.client.rpc import announce
from rescind_silo.rules.row_filter import unmatched
from tests.support.data import SILOS, person_id, table_spec
from tests.support.erasure import stored_models
from tests.support.federation import charges
from tests.support.postgresql import new_database
from tests.support.site import Site, put_back

THREE, PERSON = SILOS[:3], person_id("bern", 1)


async def erase(site, person=PERSON):
    await site.file_person("bern", person)
    await site.finish()


async def test_the_anchor_catches_an_old_copy_of_a_silo_with_no_help_from_the_coordinator(tmp_path):
    folder = tmp_path / "silos" / "bern"
    async with Site(tmp_path).running() as site:
        await site.join(*THREE)
        await site.train()
        shutil.copytree(folder, tmp_path / "old")
        await erase(site)
    spent = charges(site.silos["bern"])
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "old", folder)
    state_dir = site.reopen("bern")
    with pytest.raises(LedgerBehindError, match="its anchor"):
        site.silos["bern"].requests("colours").erase_person("another")
    assert not (await reconcile(state_dir)).asked_the_coordinator
    assert charges(site.silos["bern"]) == spent
    assert site.silos["bern"].requests("colours").is_erased(PERSON)
    assert stored_models(site, "silos/bern") == []
    async with site.running():
        await erase(site, "another")
        assert [certificate.pending for certificate in await site.certificates()] == [(), ()]


async def test_without_its_anchor_a_silo_stays_frozen_until_each_request_has_its_person(tmp_path):
    async with Site(tmp_path).running() as site:
        await site.join(*THREE)
        files = back_up(site.silos["bern"].state_dir)
        await site.train()
        await erase(site)
        await site.stop_agent("bern")
        spent = charges(site.silos["bern"])
        for lost in ("silos", "anchors"):
            shutil.rmtree(tmp_path / lost / "bern")
        with pytest.raises(InputError, match="--anchor-lost"):
            restore(files, tmp_path / "silos" / "bern", None)
        restore(files, tmp_path / "silos" / "bern", None, anchor_lost=True)
        state_dir, filing = site.reopen("bern"), site.silos["bern"].requests("colours")
        filing.erase_person("filed before anyone noticed")
        with pytest.raises(LedgerBehindError, match="the coordinator"):
            await announce(state_dir)
        await reconcile(state_dir)
        assert charges(site.silos["bern"]) == spent
        site.start_agent("bern")
        await site.file_class("red")
        with pytest.raises(RescindError, match="bern has a ledger that lacks entries"):
            await site.finish()
        assert charges(site.silos["bern"]) == spent
        with state_dir.journal.open() as ledger:
            (request,) = unmatched(state_dir.settings(), ledger, "colours")
        filing.match(request, "mistyped")
        filing.match(request, PERSON)
        assert not filing.is_erased("mistyped")
        await site.operator.steer("colours", "resume")
        await site.finish()
        assert (await site.audit()).open_requests == 0
    assert filing.is_erased(PERSON)
    assert "differential privacy" in " ".join(filing.receipt(PERSON).read_text().split())


@pytest.mark.parametrize("by_hand", [False, True])
async def test_a_restored_coordinator_does_not_serve_a_model_that_was_since_erased(
    tmp_path, by_hand
):
    async with Site(tmp_path).running() as site:
        await site.join(*THREE)
        await site.train()
        files, _ = (
            await site.operator.back_up(),
            shutil.copytree(tmp_path / "coordinator", tmp_path / "old"),
        )
        await erase(site)
    put_back(site, files)
    if by_hand:
        shutil.copytree(tmp_path / "old", tmp_path / "coordinator", dirs_exist_ok=True)
    else:
        async with site.running(absent=THREE):
            with pytest.raises(RescindError, match="has not heard since from bern, chur, genf"):
                await site.model()
    async with site.running():
        with pytest.raises(RescindError, match=r"cancelled|heard since"):
            await site.model()
        await site.view("cancelled")
        await site.connected()
        await site.finish()
        audit = await site.audit()
    assert stored_models(site) == []
    assert (audit.orphaned_charges > 0, audit.open_requests) == (True, 0)
    assert list(summary.ended(audit, "cancelled").values()) == ["colours"]


async def test_a_current_backup_loses_nothing_and_moves_to_postgresql(tmp_path, postgresql):
    async with Site(tmp_path).running() as site:
        await site.join(*THREE)
        await site.train()
        await erase(site)
        weights, files = (await site.model()).weights, await site.operator.back_up()
    for database in (new_database(postgresql), None):
        put_back(site, files, database)
        async with site.running():
            await site.connected()
            assert ((await site.model()).weights == weights).all()
            await site.file_class("red" if database else "green")
            await site.finish()
            weights, files = (await site.model()).weights, await site.operator.back_up()
            audit = await site.audit()
    assert (len(audit.certificates), audit.orphaned_charges) == (3, 0)


async def test_a_restored_coordinator_repeats_erasures_that_left_the_model_as_it_was(tmp_path):
    async with Site(tmp_path, erasure={"runs": 1, "rounds": 1}).running() as site:
        await site.join(*THREE)
        await site.train()
        await erase(site)
        files = await site.operator.back_up()
        for person in ("second", "third"):
            await erase(site, person)
    put_back(site, files)
    async with site.running():
        await site.connected()
        await site.finish()
        assert [(c.method, c.pending) for c in await site.certificates()][1:] == [("none", ())] * 2


async def test_a_job_that_the_backup_lacks_is_closed_and_one_silo_cannot_destroy_another(tmp_path):
    async with Site(tmp_path, bound_for(epsilon=8, delta=1e-5)).running() as site:
        await site.join(*THREE)
        await site.train()
        files, first = await site.operator.back_up(), site.job
        await site.train(table_spec(name="lost"))
    put_back(site, files)
    liar = site.silos["genf"].state_dir
    with liar.journal.open():
        liar.journal.append(
            Sealed(job_digest=first, requests=("0" * 32,), model=None, destroyed=())
        )
    async with site.running():
        await site.until(
            lambda _: not list(tmp_path.glob(f"silos/*/jobs/{site.job}/**/*.safetensors"))
        )
        site.job = first
        assert "By the ledger of genf" in (await site.view("stalled")).why
        await site.operator.revoke("genf")
        assert (await site.model()).weights.any()


async def test_no_person_is_filed_as_if_a_job_that_a_restore_has_lost_had_never_seen_them(tmp_path):
    async with Site(
        tmp_path, erasure={"method": "sisa", "shards": 2, "slices": 1}
    ).running() as site:
        await site.join(*THREE)
        files = back_up(site.silos["bern"].state_dir)
        await site.train()
    shutil.rmtree(tmp_path / "silos" / "bern")
    await reconcile(restore(files, tmp_path / "silos" / "bern", None))
    state_dir, filing = site.reopen("bern"), site.silos["bern"].requests("colours")
    with pytest.raises(RescindError, match="has lost one of this dataset's jobs"):
        filing.erase_person(PERSON)
    assert (filing.is_erased(PERSON), filing.in_force()) == (True, [])
    async with site.running(absent=["bern"]):
        await reconcile(state_dir)
    assert filing.erase_person(PERSON)


async def test_a_damaged_ledger_is_mended_and_the_running_total_stays(tmp_path):
    async with Site(tmp_path).running() as site:
        await site.join(*THREE)
        await site.train()
        await erase(site)
    before = site.files("silos/bern")
    (tmp_path / "silos" / "bern" / "ledger" / "ledger.jsonl").unlink()
    await reconcile(site.reopen("bern"))
    assert site.files("silos/bern") == before


async def test_a_silo_that_is_frozen_has_not_been_heard_by_a_restored_coordinator(tmp_path):
    ledger = tmp_path / "silos" / "bern" / "ledger" / "ledger.jsonl"
    async with Site(tmp_path).running() as site:
        await site.join(*THREE)
        await site.train()
        files, old = await site.operator.back_up(), ledger.read_bytes()
    site.silos["bern"].requests("colours").erase_person(PERSON)
    ledger.write_bytes(old)
    site.reopen("bern")
    put_back(site, files)
    async with site.running():
        await site.connected()
        assert "bern was restored" in (await site.operator.look()).concerns[0].text
        with pytest.raises(RescindError, match="not heard since from bern"):
            await site.model()
