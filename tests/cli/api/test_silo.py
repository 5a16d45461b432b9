"""`rescind.Silo` with running agents, as a notebook or a ticket system uses it."""

import asyncio
import json

import pandas as pd
import pytest

from rescind import InputError, Silo
from rescind_ledger.accounting.rdp import bound_for
from rescind_ledger.entries.silo import Approved
from rescind_proto import pb
from tests.support.command import rescind
from tests.support.data import TRIO, person_id, table_rows, table_spec, write_tables
from tests.support.desk import Desk
from tests.support.exports import report_text
from tests.support.federation import Federation

QUICK = {"training": {"rounds": 2}, "erasure": {"rounds": 1}}


async def test_variants_are_approved_unattended_and_a_ticket_gets_its_receipt(tmp_path, clock):
    files, cap = write_tables(tmp_path, TRIO, 60), bound_for(epsilon=10, delta=1e-5)
    federation = Federation(tmp_path, table_spec(**QUICK), files, cap)
    silos = [Silo(one.state_dir.folder) for one in federation.silos.values()]
    bern, events, person = silos[0], tmp_path / "events", person_id("bern", 7)

    def call(method, *arguments, **options):  # The coordinator runs on this test's loop.
        return asyncio.to_thread(method, *arguments, **options)

    async def submit(name, epsilon):
        spec = table_spec(name=name, privacy={"epsilon": epsilon}, **QUICK)
        await federation.operator.submit(spec, TRIO, "colours", None)

    async def until(holds):
        while not await call(holds):
            clock.advance(10)
            await asyncio.sleep(0.2)

    async with federation.running(absence=1e6, answer=1e6, repair=1e6):
        for one in federation.silos.values():
            address = {"address": federation.address}
            one.state_dir.set_connection(one.state_dir.connection().model_copy(update=address))
        await submit("colours", 4)
        federation.job = (review := await call(bern.review, "colours")).digest
        with pytest.raises(InputError, match="does not have the digest"):
            await call(bern.approve, "colours", digest="0" * 64)
        for silo in silos:
            assert (await call(silo.approve, "colours", digest=review.digest)).is_new
            await call(silo.set_standing_approval, like="colours", epsilon=3)
        await federation.finish()
        bern.set_notify_command(["tee", "-a", events])
        await submit("covered", 2)
        await submit("too-dear", 2)
        await until(lambda: all(silo.standing_approvals()[0].used for silo in silos))
        await until(lambda: events.exists() and events.read_text())
        assert [json.loads(line)["job"] for line in events.read_text().splitlines()] == ["too-dear"]
        status = await call(bern.status)
        assert [job.standing for job in status.jobs] == [False, True, False]
        assert "2 of the standing approval's 3 is used" in status.jobs[2].reason

        frame = pd.DataFrame(table_rows("bern", 9), columns=["id", "u", "v", "colour"])
        scores = await call(bern.predict, "colours", frame, keep="id")
        assert (scores.probabilities.shape, scores.kept["id"][7]) == ((9, 3), person)
        filed = await call(bern.erase, person, reference="TICKET-1", membership_test=False)
        await until(lambda: bern.request("TICKET-1").state == "done")
        request, receipt = bern.request("TICKET-1"), bern.receipt("TICKET-1")
        assert [(one.job, one.guarantee) for one in request.jobs] == [
            ("colours", "certified"),
            ("covered", "certified"),
        ]
        assert "differential privacy" in " ".join(receipt.text.split())
        for shown in (review, status, scores, filed, request, receipt, bern.ledger()):
            assert "PERSON" not in repr(shown) + shown._repr_html_()

        options = ("--json", "--dir", bern.dir)
        listed = json.loads((await call(rescind, "silo", "status", *options)).stdout)
        assert listed["standing_approvals"][0]["jobs"] == ["covered"]
        ended = await call(rescind, "silo", "standing-approval", "--end", *options)
        assert json.loads(ended.stdout)["standing_approvals"] == []
        ledger = (await federation.audit()).evidence.ledgers["bern"]
        assert [one.standing for _, one in ledger.entries(Approved)] == [False, True]
        report = report_text((await federation.operator.export_audit())["report.pdf"])
        for words in ("variants of colours", "by a standing approval", "standing approval ended"):
            assert words in report
    assert not any(b"TICKET" in data for data in federation.files().values())


async def test_what_adds_a_risk_needs_consent_also_in_a_running_loop(tmp_path):
    desk, notes = Desk(tmp_path, rows=table_rows("bern", 9)), []
    silo = Silo(str(desk.silo.state_dir.folder), on_note=notes.append)
    with pytest.raises(InputError, match=r"(?s)second cap.*confirm=True"):
        silo.register("again", desk.file, person="id", epsilon=1)
    with pytest.raises(InputError, match="DataFrame is no path"):
        silo.register("frame", pd.DataFrame({"id": [1]}), person="id", epsilon=1)
    with pytest.raises(InputError, match="Persons to be erased: 1"):
        silo.erase(person_id("bern", 1), confirm=lambda question: False)
    assert silo.status().requests == ()
    assert silo.register("again", desk.file, person="id", epsilon=1, confirm=True).unit == "person"
    assert "the agent will pass it on" in notes[-1]
    assert silo.policy(allow="pairs").allowed == ("pairs",)


def test_paths_are_from_the_working_folder_and_no_export_is_overwritten(tmp_path, monkeypatch):
    silo = Silo(Desk(tmp_path, rows=table_rows("bern", 9)).silo.state_dir.folder)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tell").write_text("#!/bin/sh\n")
    (tmp_path / "tell").chmod(0o700)
    assert silo.set_notify_command("./tell").command == (str(tmp_path / "tell"),)
    first, second = silo.export(), silo.export()
    assert first.name.startswith("rescind-bern-all-jobs-until-")
    assert second.name == f"{first.stem}-2.zip"


def test_an_amendment_is_approved_only_with_the_requests_that_were_reviewed(tmp_path, monkeypatch):
    silo, digest = Silo(Desk(tmp_path).silo.state_dir.folder), "ab" * 32
    offers = iter([pb.JobDocument(), pb.JobDocument(class_requests=[{}])])
    monkeypatch.setattr(Silo, "_offered", lambda *_: (digest, next(offers), "an amendment"))
    monkeypatch.setattr("rescind.api.silo.review.of_an_amendment", lambda *_, **__: None)
    silo.review("colours")
    with pytest.raises(InputError, match="since your review"):
        silo.approve("colours", digest=digest)
