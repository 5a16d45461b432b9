"""A silo's own copies of the model, through the commands that its administrator uses."""

import asyncio
import json
import shutil

from rescind_learning.bundle.model import Bundle
from rescind_ledger.entries.coordinator import Downloaded
from tests.support.command import rescind
from tests.support.data import person_id
from tests.support.erasure import refreshing
from tests.support.federation import logged


async def test_a_fetched_copy_follows_erasures_and_ends_with_the_job(tmp_path, clock):
    federation, copy = refreshing(tmp_path), tmp_path / "site" / "model"
    state_dir, rows = federation.silos["chur"].state_dir, tmp_path / "data" / "chur.csv"

    async def silo(*arguments):
        return await asyncio.to_thread(rescind, "silo", *arguments, "--dir", state_dir.folder)

    async def states(*arguments):
        status = json.loads((await silo("status", "--json", *arguments)).stdout)
        return [one["state"] for one in status["models"]]

    async def predict():
        return await silo("predict", "colours", rows, "--out", tmp_path / "out.csv", "--keep", "id")

    async with federation.running():
        state_dir.set_connection(
            state_dir.connection().model_copy(update={"address": federation.address})
        )
        await federation.train()
        assert (await predict()).exit_code == 0
        assert (
            (tmp_path / "out.csv")
            .read_text()
            .splitlines()[1]
            .startswith(f"{person_id('chur', 0)},red,")
        )
        assert (await silo("model", "colours", "--out", copy)).exit_code == 0
        assert await states() == ["current"]
        shutil.copytree(copy, tmp_path / "carried off")

        await federation.file_person("bern", person_id("bern", 7))
        await federation.finish()
        assert await states("--model", tmp_path / "carried off") in (
            ["outdated", "destroyed"],
            ["outdated", "current"],
        )
        clock.advance(11)
        while await states() != ["current"]:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        assert Bundle.load(copy).weights.tobytes() == (await federation.model()).weights.tobytes()

        await federation.refresh()
        assert (await predict()).exit_code == 0
        audit = await federation.audit()
        assert [one.by for one in logged(audit, Downloaded)].count("silo:chur") == 3
        (certificate,) = audit.certificates.values()
        assert sorted(one.by for one in certificate.earlier_downloads) == ["operator", "silo:chur"]

        refused = await silo("model", "colours", "--out", rows)
        assert refused.exit_code != 0
        assert "Give --out a new folder" in refused.stderr
    offline = await predict()
    assert (offline.exit_code, "fetched earlier" in offline.stderr) == (0, True)
    assert await states() == ["unknown"]

    async with federation.running():
        state_dir.set_connection(
            state_dir.connection().model_copy(update={"address": federation.address})
        )
        (copy / "notes.txt").write_text("mine")
        await federation.connected()
        await federation.operator.steer("colours", "retire")
        await federation.finish()
        assert "has no model" in (await predict()).stderr
    assert [path.name for path in copy.iterdir()] == ["notes.txt"]
    assert not list(state_dir.folder.rglob("*.safetensors"))
