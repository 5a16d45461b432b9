"""What was stored in format 1 must open in every later release. Never remake these files."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from rescind_coordinator.auth.ca import CertificateAuthority
from rescind_learning.bundle.model import Bundle
from rescind_ledger.entries.certificate import Certificate
from tests.support.command import rescind
from tests.support.data import person_id, table_spec, write_tables
from tests.support.federation import Federation, charges, logged
from tests.support.oracle import oracle_epsilon

STORED = Path(__file__).parent / "format1"


def test_its_export_verifies():
    result = json.loads(rescind("verify", STORED / "audit", "--json").stdout)
    assert result["ok"]
    independent = oracle_epsilon((STORED / "audit" / "ledgers" / "bern.jsonl").read_text(), 1e-5)
    assert result["silos"]["bern"] == {"epsilon": pytest.approx(3.51932), "delta": 1e-5}
    assert independent == pytest.approx(3.51932, rel=1e-4)


def test_its_model_predicts_as_it_did():
    probabilities = Bundle.load(STORED / "model", allow_unsigned=True).outputs(
        np.array([[0.6, -0.4]], np.float32)
    )
    assert probabilities[0] == pytest.approx([0, 0.98818779, 0.011812208], abs=1e-6)


async def test_its_state_opens_and_goes_on_erasing(tmp_path):
    """It has trained three rounds and erased a person. Its keys serve this test alone."""
    shutil.copytree(STORED / "state", tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "coordinator" / "state.sqlite")) as database:
        database.executescript((tmp_path / "coordinator" / "state.sql").read_text())
    CertificateAuthority.create(tmp_path / "coordinator")
    spec = table_spec(training={"rounds": 3, "local_steps": None, "sample_rate": None})
    federation = Federation(tmp_path, spec, write_tables(tmp_path, persons=60))
    async with federation.running():
        await federation.train()
        (earlier,) = await federation.certificates()
        assert len(charges(federation.silos["bern"], "training")) == 3
        await federation.file_class("red")
        await federation.finish()
        await federation.file_silo("zug")  # No running totals were kept, so it is retrained away.
        await federation.finish()
        audit = await federation.audit()
    issued = logged(audit, Certificate)
    assert [(c.method, c.guarantee) for c in issued] == [
        ("fused", "certified"),
        ("fused", "approximate"),
        *[("retrain", "exact")] * 3,  # The silo's, and the two before it again.
    ]
    assert (issued[0], issued[1].model_before) == (earlier, earlier.model_after)
    assert "never used the data" in federation.receipt("chur", person_id("chur", 1))

    receipts = [path.read_text() for path in tmp_path.glob("silos/bern/receipts/*.txt")]
    assert any("the class 'red'" in " ".join(text.split()) for text in receipts)
