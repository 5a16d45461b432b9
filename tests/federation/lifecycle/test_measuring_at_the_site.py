"""`silo compare`, the personalised model and the membership test, as an administrator uses them."""

import asyncio
import csv
import json

import pytest

from rescind_crypto.hashing import content_digest
from rescind_silo.admin.backup import back_up
from rescind_silo.local import personalising
from rescind_silo.storage import membership_findings
from tests.support.command import rescind
from tests.support.data import TRIO, person_id, table_rows, table_spec, write_table, write_tables
from tests.support.erasure import refreshing
from tests.support.federation import Federation

DAY = 86_400


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr("rescind_learning.local.boosting._MOST_TREES", 5)


class Site:
    def __init__(self, federation, name="bern"):
        self.federation, self.name = federation, name
        self.state_dir = federation.silos[name].state_dir
        self.file = federation.folder / "data" / f"{name}.csv"

    def connect(self):
        update = {"address": self.federation.address}
        self.state_dir.set_connection(self.state_dir.connection().model_copy(update=update))

    def ids(self, *, held_out):
        ids = [person_id(self.name, number) for number in range(300)]
        persons = self.federation.silos[self.name].extracts("colours").find(ids)
        is_held_out = (max(person.positions.values()) < 0.2 for person in persons)
        return [id for id, own in zip(ids, is_held_out, strict=True) if own == held_out]

    async def run(self, *arguments):
        return await asyncio.to_thread(rescind, "silo", *arguments, "--dir", self.state_dir.folder)

    async def json(self, command):
        return json.loads((await self.run(command, "colours", "--json")).stdout)

    async def erase(self, person, *options):
        assert (await self.run("erase", "--person", person, "--yes", *options)).exit_code == 0
        await self.federation.finish()
        return (await self.json("membership"))["tests"][-1]

    async def predict(self):
        out = self.federation.folder / "out.csv"
        done = await self.run("predict", "colours", self.file, "--out", out, "--personalised")
        assert (done.exit_code, "not private" in done.stderr) == (0, True)
        return list(csv.DictReader(out.read_text().splitlines()))


async def test_the_personalised_model_follows_every_request_and_is_never_stored(
    tmp_path, monkeypatch
):
    site = Site(federation := refreshing(tmp_path))
    async with federation.running():
        site.connect()
        await federation.train()
        await site.run("model", "colours", "--out", tmp_path / "copy")
        files = federation.files("silos", "copy")
        first, predictions = await site.json("compare"), await site.predict()
        assert federation.files("silos", "copy").keys() == files.keys()
        ledger = site.state_dir.folder / "ledger" / "ledger.jsonl"
        assert ledger.read_bytes() == files[ledger]

        trained, held_out = site.ids(held_out=False), site.ids(held_out=True)
        assert (first["persons"], first["training_persons"]) == (len(held_out), len(trained))
        served = content_digest(files[tmp_path / "copy" / "weights.safetensors"])
        assert first["models"]["federated"]["weights"] == served
        digest = first["models"]["personalised"]["weights"]
        assert {row["personalised_model"] for row in predictions} == {
            f"{digest[:12]} (not private)"
        }
        assert [row["prediction"] for row in predictions[:3]] == ["red", "green", "blue"]

        await federation.file(["bern"], "restrict_person", held_out[0])
        await federation.finish()

    # With the coordinator away, no seal can take the fetched model while the command runs.
    filing, train = federation.silos["bern"].requests("colours"), personalising.personalise

    def interrupted(*arguments, **options):
        filing.erase_person(trained[0])
        return train(*arguments, **options)

    monkeypatch.setattr(personalising, "personalise", interrupted)
    later = await site.json("compare")
    assert (later["persons"], later["training_persons"]) == (
        len(held_out) - 1,
        len(trained) - 1,
    )
    assert later["models"]["own"]["weights"] != first["models"]["own"]["weights"]

    for name in ("red", "green"):
        filing.restrict_class(federation.spec.data, name)
    refused = await site.run("compare", "colours")
    assert (refused.exit_code, "Fewer than two classes" in refused.stderr) == (2, True)


async def test_a_memorised_person_fails_under_fused_and_passes_after_retraining(tmp_path, clock):
    """Only the outlier has a value in `w`, so no retained row contradicts what was learnt of it."""
    features = {name: {"range": [-1, 1]} for name in "uv"} | {"w": {"categories": ["rare", "b"]}}
    spec = table_spec(
        privacy="none",
        data={"features": features},
        training={"rounds": 2, "local_steps": 60, "learning_rate": 30, "sample_rate": 1},
        erasure={"rounds": 1},
    )

    def write(silo, outlier=None):
        rows = [
            (id, 0, 0, "red", "rare") if id == outlier else (id, *rest, "")
            for id, *rest in table_rows(silo, 300)
        ]
        path = write_table(tmp_path / "data" / f"{silo}.csv", rows)
        path.write_text(path.read_text().replace("colour\n", "colour,w\n", 1))
        return path

    site = Site(federation := Federation(tmp_path, spec, {silo: write(silo) for silo in TRIO}))
    outlier, other, *_ = site.ids(held_out=False)
    write("bern", outlier)
    async with federation.running():
        site.connect()
        await federation.train()
        fused = await site.erase(outlier, "--method", "fused")
        assert (fused["before"]["fit"], fused["after"]["fit"]) == ("too good", "too good")
        assert fused["before"]["weights"] != fused["after"]["weights"]
        assert fused["verdict"] == "failed"
        assert (await site.run("membership", "colours")).exit_code == 1

        await site.erase(other, "--method", "retrain")
        retrained, ordinary = (await site.json("membership"))["tests"]
        assert (retrained["before"], retrained["verdict"]) == (fused["before"], "passed")
        assert (ordinary["before"]["fit"], ordinary["verdict"]) == ("ordinary", "inconclusive")

        stored = list(site.state_dir.folder.glob("jobs/*/membership/*"))
        assert len(stored) == 2
        elsewhere = [*federation.files("coordinator").values(), *back_up(site.state_dir).values()]
        assert not any(b"too good" in data for data in elsewhere)
        assert not any(outlier.encode() in data for data in federation.files().values())
    clock.advance(59 * DAY)
    membership_findings.destroy_expired(site.state_dir)
    assert all(path.exists() for path in stored)
    clock.advance(2 * DAY)
    assert (await site.json("membership"))["tests"] == []
    assert not any(path.exists() for path in stored)


async def test_it_is_inconclusive_under_strong_privacy_and_without_rows_to_test(tmp_path):
    spec = table_spec(privacy={"epsilon": 1}, training={"rounds": 2}, erasure={"rounds": 1})
    site = Site(federation := Federation(tmp_path, spec, write_tables(tmp_path, TRIO)))
    trained, held_out = site.ids(held_out=False), site.ids(held_out=True)
    async with federation.running():
        site.connect()
        await federation.train()
        private = await site.erase(trained[0])
        assert (private["before"]["fit"], private["verdict"]) == ("ordinary", "inconclusive")
        untested = await site.erase(trained[1], "--no-membership-test")
        assert (untested["before"], untested["verdict"]) == (None, "inconclusive")

    for person in (held_out[0], "nobody", trained[2]):
        filed = await site.run("erase", "--person", person, "--yes", "--even-if-absent")
        assert filed.exit_code == 0
    write_table(site.file, [row for row in table_rows("bern", 300) if row[0] != trained[0]])
    tests = (await site.json("membership"))["tests"]
    assert [(one["tested_persons"], one["verdict"]) for one in tests] == [
        *((persons, "inconclusive") for persons in (0, 1, 0, 0)),
        (1, "pending"),
    ]
    site.file.unlink()
    filed = await site.run("erase", "--person", trained[3], "--yes", "--even-if-absent")
    assert (filed.exit_code, "no membership test" in filed.stderr) == (0, True)
