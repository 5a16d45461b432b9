"""No job starts from one of the federation's own models."""

import asyncio
import shutil

import numpy as np
import pytest
import safetensors.numpy

from rescind_coordinator.planning import pretrained
from rescind_coordinator.storage.state_dir import StateDir
from rescind_core.errors import InputError, RescindError
from rescind_crypto.hashing import content_digest
from rescind_learning.bundle.files import WEIGHTS
from rescind_silo.client.weights import source_of_initial_weights
from tests.support.command import JOB, rescind
from tests.support.data import SILOS, person_id, table_spec, write_tables
from tests.support.federation import Federation, charges

MLP = {"kind": "mlp", "hidden": [8]}
QUICK = {"privacy": "none", "training": {"rounds": 1, "local_steps": 1}, "erasure": {"rounds": 1}}


def starting_from(weights, name="second", **model):
    named = {"file": "a", "sha256": content_digest(weights)}
    return table_spec(name=name, model=MLP | {"pretrained": named} | model, **QUICK)


def federation_of(folder, spec):
    return Federation(folder, spec, write_tables(folder, SILOS[:3], 30))


async def weights_of(federation):
    return (await federation.operator.download_model(federation.job))[WEIGHTS]


async def withdrawn_weights(federation):
    await federation.train()
    weights = await weights_of(federation)
    await federation.file_person("bern", person_id("bern", 1), "retrain")
    await federation.finish()
    return weights


def saved_anew(weights, change=lambda name, tensor: tensor, without="nothing"):
    tensors = safetensors.numpy.load(weights)
    kept = {name: change(name, t) for name, t in tensors.items() if not name.startswith(without)}
    return safetensors.numpy.save(kept, metadata={"by": "somebody"})


def holds(federation, weights):
    """Say whether any party has the largest tensor of these weights on its disk."""
    largest = max(safetensors.numpy.load(weights).values(), key=np.size).tobytes()
    return any(largest in data for data in federation.files().values())


async def submit_file(federation, weights):
    (federation.folder / "weights").write_bytes(weights)
    model = "{kind: mlp, hidden: [8], pretrained: weights}"
    job = JOB.replace("colours", "second").replace("{kind: logistic}", model)
    (path := federation.folder / "second.yaml").write_text(job)
    folder = federation.folder / "coordinator"
    return await asyncio.to_thread(rescind, "operator", "submit", path, "--dir", folder)


async def test_the_coordinator_refuses_its_own_models_in_any_wrapping_and_keeps_none(tmp_path):
    async with federation_of(tmp_path, table_spec(model=MLP, **QUICK)).running() as federation:
        old = await withdrawn_weights(federation)
        for weights in (
            old,
            saved_anew(old),
            saved_anew(old, without="output"),
            saved_anew(old, lambda _, tensor: tensor.astype(np.float64)),
            await weights_of(federation),
        ):
            result = await submit_file(federation, weights)
            assert result.exit_code == 2
            assert "a model of this federation's job 'colours'" in result.stderr
        assert not holds(federation, old)
        assert not any(tmp_path.glob("coordinator/starts/*"))
    with StateDir.open_or_create(tmp_path / "coordinator") as state_dir, pytest.raises(InputError):
        pretrained.take_in(state_dir, old)  # As a simulation does.


async def test_silos_refuse_by_their_own_records_and_stored_jobs_are_found_out(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(pretrained, "require_foreign", lambda *_: None)
    async with federation_of(tmp_path, table_spec(model=MLP, **QUICK)).running() as federation:
        state_dir, bern = federation.coordinator.state_dir, federation.silos["bern"]
        old = await withdrawn_weights(federation)
        paid = len(charges(bern))
        state_dir.starts.put(body := saved_anew(old, without="output"))
        with pytest.raises(RescindError, match=r"bern.* recognises the job's initial weights"):
            await federation.train(starting_from(body))
        assert [charge.purpose for charge in charges(bern)[paid:]] == ["size"]
        assert not any(tmp_path.glob("silos/*/starts/*"))

        # Formats 1 and 2 kept only the digests of whole files.
        for folder in (
            state_dir.folder,
            *(silo.state_dir.folder for silo in federation.silos.values()),
        ):
            shutil.rmtree(folder / "lineage")
        state_dir.starts.put(whole := saved_anew(old))
        with pytest.raises(RescindError, match=r"bern.* recognises the job's initial weights"):
            await federation.train(starting_from(whole, "third"))
        assert pretrained.source_of_initial_weights(state_dir, federation.job) == "colours"
        bern.state_dir.models.starts.put(
            state_dir.starts.get(bern.state_dir.job(federation.job).start)
        )
        with bern.state_dir.journal.open() as ledger:
            assert source_of_initial_weights(bern.state_dir, ledger, federation.job) == "colours"


async def test_public_weights_start_any_number_of_jobs(tmp_path):
    random = np.random.default_rng(0)
    shapes = {"hidden1.weight": (8, 2), "output.weight": (3, 8)}
    shapes |= {name.replace("weight", "bias"): shape[:1] for name, shape in shapes.items()}
    public = safetensors.numpy.save(
        {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    )
    async with federation_of(tmp_path, starting_from(public, "colours")).running() as federation:
        state_dir = federation.coordinator.state_dir
        state_dir.starts.put(public)
        await withdrawn_weights(federation)
        first = federation.job
        await federation.train(starting_from(public, frozen=["hidden1"]))
        assert [
            pretrained.source_of_initial_weights(state_dir, job) for job in (first, federation.job)
        ] == [
            None,
            None,
        ]
        assert (await submit_file(federation, public)).stderr.count("Another job is named") == 1
        assert not any(tmp_path.glob("coordinator/offered/*"))
