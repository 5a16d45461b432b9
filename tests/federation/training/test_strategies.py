import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from rescind_learning.job.job import Job
from rescind_learning.models.seeding import seeded_weights
from rescind_ledger.entries.coordinator import Summed
from rescind_ledger.export.layout import job_file, ledger_file
from rescind_ledger.verify.verifier import verify
from rescind_silo.gate.control_variates import Controls
from tests.support.data import SILOS, TRIO, person_id, table_rows, table_spec, write_table
from tests.support.erasure import federation_of, predictions, stored_models
from tests.support.federation import Federation, charges, fail_at, logged
from tests.support.oracle import oracle_epsilon


@pytest.mark.parametrize("strategy", ["fedprox", "fedavgm", "fedadam", "fedyogi", "scaffold"])
async def test_a_strategy_learns_and_an_erasure_destroys_its_state(tmp_path, strategy):
    training = {"rounds": 4, "local_steps": 4, "strategy": strategy}
    async with federation_of(tmp_path, silos=TRIO, training=training).running() as federation:
        await federation.train()
        assert predictions(await federation.model()) == [0, 1, 2]
        assert len(stored_models(federation, "coordinator")) == (1 if strategy == "fedprox" else 2)
        await federation.file_person("bern", person_id("bern", 1))
        await federation.finish()
        (certificate,) = await federation.certificates()
    assert stored_models(federation) == [certificate.model_after] * (1 + len(federation.silos))


async def test_a_strategys_state_outlives_a_restart(tmp_path):
    """With all rows in each step and no noise, two runs are the same."""
    training = {"rounds": 2, "local_steps": 1, "sample_rate": 1, "strategy": "fedadam"}
    changes, weights = {"privacy": "none", "training": training, "data": {"holdout": 0}}, []
    federation = federation_of(tmp_path, 30, **changes)
    async with federation.running():
        await federation.train()
    shutil.copytree(tmp_path, copy := tmp_path.with_name(f"{tmp_path.name}-copy"))
    with closing(sqlite3.connect(copy / "coordinator" / "state.sqlite")) as database, database:
        database.execute("UPDATE jobs SET strategy_state = NULL")
    for restarted in (federation, federation_of(copy, 30, **changes)):
        async with restarted.running():
            await restarted.submit()
            await restarted.operator.train_further(restarted.job, 3)
            await restarted.finish()
            weights.append((await restarted.model()).weights)
    kept, lost = (np.abs(one).max() for one in weights)
    assert kept > lost + 0.03  # Momentum carries it further.


async def test_scaffold_learns_faster_than_fedavg_where_silos_differ(tmp_path):
    """Each silo has one class, so FedAvg's many local steps drift apart."""
    rows = [row for silo in SILOS for row in table_rows(silo, 30)]
    rows = [(id, u / 4 + 0.5, v / 4, colour) for id, u, v, colour in rows]
    files = {
        silo: write_table(tmp_path / f"{silo}.csv", [row for row in rows if row[3] == colour])
        for silo, colour in zip(SILOS, ["red", "green", "blue"], strict=False)
    }
    slopes = {}
    for strategy in ("fedavg", "scaffold"):
        training = {"rounds": 6, "local_steps": 25, "sample_rate": 1, "strategy": strategy}
        spec = table_spec(privacy="none", training=training, data={"holdout": 0})
        async with Federation(tmp_path / strategy, spec, files).running() as federation:
            await federation.train()
            model = await federation.model()
        slopes[strategy] = np.abs(model.weights[:6]).sum()
    assert slopes["scaffold"] > 1.5 * slopes["fedavg"]


async def test_scaffolds_control_is_made_of_what_was_released(tmp_path, monkeypatch):
    kept, keep = [], Controls.keep_control
    monkeypatch.setattr(Controls, "keep_control", lambda *a: (kept.append(a[3]), keep(*a)))
    training = {"rounds": 2, "spare_rounds": 1, "local_steps": 2, "strategy": "scaffold"}
    async with (federation := federation_of(tmp_path, 30, training=training)).running():
        await federation.train()
        await federation.stop_agent("zug")  # It loses its control, which costs nobody any budget.
        federation.start_agent("zug")
        await federation.operator.train_further(federation.job, 3)
        await federation.finish()
        model = await federation.model()
    assert len(kept) == 3 * len(SILOS)
    assert sum(kept) == pytest.approx(model.weights, abs=1e-3)  # Noise and all.


async def test_a_silo_that_fails_is_left_out_of_the_next_sample(tmp_path, monkeypatch):
    fail_at(monkeypatch, "begin", ["bern"], times=100)
    training = {"rounds": 6, "local_steps": 1, "silo_share": 0.5}
    async with federation_of(tmp_path, 6, training=training).running() as federation:
        await federation.train()
    assert [len(charges(silo, "training")) for silo in federation.silos.values()] == [0, 6, 6, 6]


async def test_a_share_of_the_silos_takes_each_round_and_one_can_still_be_subtracted(tmp_path):
    training, silos = {"rounds": 10, "local_steps": 2, "silo_share": 0.5}, (*SILOS, "wil", "aarau")
    async with federation_of(tmp_path, silos=silos, training=training).running() as federation:
        await federation.train()
        assert predictions(await federation.model()) == [0, 1, 2]
        await federation.file_silo("wil")
        await federation.finish()
        audit = await federation.audit()
    samples = [frozenset(s.charges) for s in logged(audit, Summed) if s.purpose == "training"]
    assert [len(sample) for sample in samples] == [3] * 10
    assert len(set(samples)) > 2
    assert sum(len(charges(silo, "training")) for silo in federation.silos.values()) == 30
    assert [certificate.method for certificate in audit.certificates.values()] == ["subtract"]


@pytest.mark.parametrize(
    ("noise", "trusted"), [("distributed", "peers"), ("central", "coordinator")]
)
async def test_the_records_state_whom_the_noise_relied_on(tmp_path, noise, trusted):
    privacy = {"epsilon": 4, "noise": noise}
    async with federation_of(tmp_path, privacy=privacy).running() as federation:
        await federation.train()
        model = await federation.model()
        await federation.file_person("bern", person_id("bern", 1))
        await federation.finish()
        export = await federation.operator.export_audit()
    audit = verify(export)
    (certificate,), spending = audit.certificates.values(), audit.spending["bern"]
    assert noise == "central" or predictions(model) == [0, 1, 2]
    assert spending.trusts == (trusted,)
    assert spending.epsilon == pytest.approx(
        oracle_epsilon(export[ledger_file("bern")], 1e-5), rel=0.01
    )
    assert ("coordinator" if noise == "central" else "share") in certificate.assumption
    receipt = federation.silos["bern"].requests("colours").receipt(person_id("bern", 1))
    assert "What that assumes" in receipt.read_text()


async def test_the_coordinator_adds_the_noise_that_the_ledgers_record(tmp_path):
    changes = {
        "model": {"kind": "mlp", "hidden": [100, 200]},
        "privacy": {"epsilon": 4, "noise": "central"},
        "training": {"rounds": 1, "local_steps": 1, "update_norm": 0.3},
    }
    async with federation_of(tmp_path, **changes).running() as federation:
        await federation.train()
        model, export = await federation.model(), await federation.operator.export_audit()
    seed = bytes.fromhex(Job.model_validate_json(export[job_file(federation.job)]).seed)
    sizes = [charges(silo, "size")[0].size for silo in federation.silos.values()]
    (charge,) = charges(federation.silos["bern"], "training")
    expected = charge.noise_multiplier * 2 * 0.3 * max(sizes) / sum(sizes)
    assert (model.weights - seeded_weights(model.network, seed)).std() == pytest.approx(
        expected, rel=0.03
    )
