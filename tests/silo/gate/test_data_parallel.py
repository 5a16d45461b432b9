"""A silo as two gloo processes, under the real torchrun."""

import asyncio
from contextlib import closing

import numpy as np
import pytest

from rescind.simulation.processes import Processes
from rescind_core.errors import InputError
from rescind_silo.gate import data_parallel
from tests.support.data import SILOS, person_id
from tests.support.erasure import federation_of
from tests.support.federation import charges


async def test_two_processes_train_as_one_does_and_write_the_same_entries(tmp_path):
    """Every step reads every row and has next to no noise, so the result can be foretold."""
    changes = {
        "model": {"kind": "logistic"},
        "privacy": {"epsilon": 1000},
        "training": {
            "rounds": 1,
            "local_steps": 2,
            "sample_rate": 1,
            "learning_rate": 1,
            "clip_norm": 0.5,
        },
        "data": {"holdout": 0},
    }
    weights = []
    for teamed in (["bern"], []):
        federation = federation_of(tmp_path / str(len(teamed)), 1500, silos=SILOS[:3], **changes)
        with closing(Processes()) as processes:
            async with federation.running(absent=teamed, absence=120):
                for silo in teamed:
                    folder = federation.silos[silo].state_dir.folder
                    await asyncio.to_thread(processes.start_agents, [folder], federation.address, 2)
                await federation.train()
                weights.append((await federation.model()).weights)
                await federation.file_person("bern", person_id("bern", 1))
                await federation.finish()
                (certificate,) = await federation.certificates()
        assert (certificate.method, certificate.pending) == ("fused", ())
        bern, chur = (
            [(c.purpose, c.mechanism) for c in charges(federation.silos[s])] for s in SILOS[:2]
        )
        assert bern == chur
    # Without the helper's half of one silo's rows, it would be off by a sixth.
    assert np.linalg.norm(weights[0] - weights[1]) < 0.06 * np.linalg.norm(weights[1])


def test_rows_do_not_cross_between_machines(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    with pytest.raises(InputError, match="one machine"):
        data_parallel.join()
