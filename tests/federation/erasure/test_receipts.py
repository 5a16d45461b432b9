"""What receipts and `verify` say, also when the coordinator lies about a repair."""

import json

import pytest

from rescind_coordinator.erasure import workflow
from rescind_coordinator.erasure.methods import WORKFLOWS
from rescind_coordinator.erasure.methods.adapter_rounds import train_adapter
from rescind_core.kinds.methods import Loss
from rescind_core.private_files import write_files
from rescind_crypto.mechanism import Bound
from rescind_ledger import wording
from rescind_ledger.export.exported_chain import VerificationError
from rescind_proto import pb
from rescind_silo.data.inspection import describe_file
from tests.support.command import rescind
from tests.support.data import SILOS, TRIO, person_id
from tests.support.erasure import QUICK_WITHOUT_PRIVACY, federation_of
from tests.support.trained import trained

EXACT = "comes from training that never used the data"
FIRST, SECOND = person_id("chur", 1), person_id("chur", 2)


def receipt(federation, person):
    path = federation.silos["chur"].requests("colours").receipt(person)
    return " ".join(path.read_text().split()) if path else ""


@pytest.mark.parametrize("away", [False, True])
async def test_a_request_cannot_be_added_to_a_retraining_that_came_before_it(
    tmp_path, monkeypatch, away
):
    async def and_the_next(job, run, replace=workflow._replace_model):
        if away:
            federation.start_agent("chur")
            await federation.connected()
        await federation.file_person("chur", SECOND)
        run.requests = job.requests.owed()
        await replace(job, run)

    federation = await trained(tmp_path, 30, **QUICK_WITHOUT_PRIVACY)
    monkeypatch.setattr(workflow, "_replace_model", and_the_next)
    async with federation.running(absent=["chur"] * away, absence=0.1):
        await federation.file_person("chur", FIRST)
        await federation.finish()
        with pytest.raises(VerificationError, match="made for other requests"):
            await federation.audit()
    assert EXACT not in receipt(federation, SECOND)


@pytest.mark.parametrize(("ran", "named"), [("fused", "retrain"), ("newton", "fused")])
async def test_a_repair_cannot_pass_for_a_method_with_a_stronger_guarantee(
    tmp_path, monkeypatch, ran, named
):
    async def relabelled(job, run, honest=WORKFLOWS[ran]):
        done, run.method = await honest(job, run), named
        return done

    monkeypatch.setitem(WORKFLOWS, ran, relabelled)
    async with federation_of(tmp_path, 30, TRIO).running() as federation:
        chur = federation.silos["chur"]
        chur.set_policy(chur.policy().model_copy(update={"allow_alone": True}))
        await federation.train()
        await federation.file_person("chur", FIRST, ran)
        await federation.finish()
        with pytest.raises(VerificationError, match=r"another method|fresh start"):
            await federation.audit()
    assert receipt(federation, FIRST) == ""


async def test_a_silo_that_missed_the_retraining_believes_its_peers_charges(tmp_path):
    federation = await trained(tmp_path, 30, **QUICK_WITHOUT_PRIVACY)
    async with federation.running(absent=["chur"], absence=0.1):
        await federation.file_person("chur", FIRST)
        await federation.finish()
        federation.start_agent("chur")
        await federation.connected()
        await federation.finish()
    assert EXACT in receipt(federation, FIRST)


async def test_receipts_and_verify_name_the_unit_the_dataset_and_what_was_done(tmp_path):
    federation = federation_of(tmp_path, 30, data={"person": None}, erasure={"runs": 1})
    bern = federation.silos["bern"]
    bern.register(
        "other", describe_file(tmp_path / "data" / "zug.csv", federation.spec.data), cap=None
    )
    async with federation.running():
        await federation.train()
        for row in ("1", "2"):
            await federation.file_person("chur", row)
            await federation.finish()
        await federation.file_class("red")
        await federation.finish()
        export = await federation.operator.export_audit(pb.Selection(job_digest=federation.job))
    text = receipt(federation, "1")
    assert "is about a single row" in text
    assert "person's" not in text
    assert "any one person" not in text
    assert "corrections were added" in text
    assert "overwritten" not in text
    assert "right at most 98.3% of the time" in text
    of_the_class = [p.read_text() for p in (tmp_path / "silos" / "bern").glob("receipts/*.txt")]
    assert ["the data was read again" in " ".join(one.split()) for one in of_the_class] == [True]

    write_files(tmp_path / "export", export)
    lines = [
        " ".join(line.split()) for line in rescind("verify", tmp_path / "export").stdout.split("\n")
    ]
    assert any(
        line.startswith("bern colours ε = ") and line.endswith("for each row") for line in lines
    )
    assert not any("unbounded" in line for line in lines)  # That is the other dataset.
    erasures = [line.partition(" sealed")[0] for line in lines if " a row at chur " in line]
    assert erasures == [f"colours a row at chur certified {how}" for how in ("FUSED", "no repair")]
    result = json.loads(rescind("verify", tmp_path / "export", "--json").stdout)
    assert [(one["silo"], one["dataset"]) for one in result["datasets"]] == [
        (s, "colours") for s in SILOS
    ]
    assert result["silos"]["bern"]["epsilon"] == result["datasets"][0]["epsilon"] < 4


@pytest.mark.parametrize(
    ("epsilon", "right"), [(0.1, "at most 52.5%"), (1, "at most 73.2%"), (1000, "over 99.9%")]
)
def test_epsilon_in_figures_is_never_rounded_down(epsilon, right):
    assert f"right {right} of" in wording.best_guess(Bound(epsilon=epsilon, delta=1e-5, order=2))


@pytest.mark.parametrize(
    ("method", "loss"), [("scrub", Loss.RECOVER), ("subtract", Loss.AFTER_SUBTRACTION)]
)
async def test_recovery_alone_does_not_pass_for_the_method(tmp_path, monkeypatch, method, loss):
    async def only_recovering(job, run):
        run.progress.layers = list(job.model.layout.layers)
        return await train_adapter(job, run, [loss])

    federation = await trained(tmp_path, 30)
    monkeypatch.setitem(WORKFLOWS, method, only_recovering)
    async with federation.running():
        await federation.file_silo("chur", method=method)
        await federation.finish()
        with pytest.raises(VerificationError, match=r"first step|does not show"):
            await federation.audit()
    assert list(tmp_path.glob("silos/chur/receipts/*")) == []


async def test_verify_says_that_a_period_leaves_erasures_out(tmp_path):
    federation = await trained(tmp_path, 30)
    async with federation.running():
        await federation.file_person("chur", FIRST)
        await federation.finish()
        write_files(
            tmp_path / "old",
            await federation.operator.export_audit(pb.Selection(until="2020-01-31")),
        )
    text = rescind("verify", tmp_path / "old").stdout
    assert "only the period from the beginning to 2020-01-31" in text
    assert "which are not listed: 1." in text
    result = json.loads(rescind("verify", tmp_path / "old", "--json").stdout)
    assert (result["period"], result["erasures"], result["erasures_outside_the_period"]) == (
        {"since": None, "until": "2020-01-31"},
        [],
        1,
    )
