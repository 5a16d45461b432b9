"""The recovery that follows a silo's subtraction from a model of images."""

import numpy as np
import pytest

from rescind_coordinator.planning import planner
from rescind_core.kinds.methods import Loss
from rescind_core.kinds.tasks import Purpose
from rescind_learning.job.job import Job, Plan
from rescind_learning.job.task_params import TaskParams
from rescind_learning.spec.job_file import Spec
from tests.support.data import SILOS
from tests.support.erasure import sum_of_totals
from tests.support.federation import Federation, charges

SIDE, PRIVATE = 18, {"epsilon": 4}


def image_spec(privacy, kind="cnn", **changes):
    data = {"person": "person", "image": {"shape": [1, SIDE, SIDE]}, "label": {"classes": [0, 1]}}
    return Spec(name="colours", data=data, model={"kind": kind}, privacy=privacy, **changes)


def params_of(spec, plan=None, loss=Loss.AFTER_SUBTRACTION):
    job = Job.model_construct(spec=spec, plan=plan or planner.plan(spec), roster=SILOS)
    return TaskParams(job=job, purpose=Purpose.REPAIR, total_size=20_000, loss=loss)


@pytest.mark.parametrize(("privacy", "rounds"), [(PRIVATE, 2), ("none", 4)])
async def test_a_cnn_recovers_in_its_last_layers_without_a_ranking(tmp_path, privacy, rounds):
    images = np.random.default_rng(0).integers(0, 256, (20, SIDE, SIDE), np.uint8)
    np.savez(file := tmp_path / "images.npz", x=images, y=np.arange(20) % 2, person=np.arange(20))
    spec = image_spec(privacy, training={"rounds": 1, "local_steps": 1}, erasure={"rounds": 1})
    async with Federation(tmp_path, spec, dict.fromkeys(SILOS, file)).running() as federation:
        await federation.train()
        await federation.file_silo("zug", method="subtract")
        await federation.finish()
        model, (certificate,) = await federation.model(), await federation.certificates()

    assert (set(certificate.repair.layers), certificate.repair.rounds) == (
        {"conv2", "output"},
        rounds,
    )
    assert not charges(federation.silos["bern"], Purpose.RANKING)
    assert sum_of_totals(federation, model.network) == pytest.approx(model.weights, abs=1e-3)


def test_its_wider_clip_norm_is_what_the_noise_is_made_for():
    recovery, of_a_class = (
        params_of(image_spec(PRIVATE), loss=loss)
        for loss in (Loss.AFTER_SUBTRACTION, Loss.RULE_OUT)
    )
    assert recovery.sensitivity == recovery.clip_norm == 3 * of_a_class.clip_norm
    assert recovery.mechanism == of_a_class.mechanism
    assert recovery.momentum > of_a_class.momentum == 0


@pytest.mark.parametrize(("privacy", "rate"), [(PRIVATE, 3), ("none", 1)])
def test_a_plan_that_was_stored_without_its_step_recovers_as_it_was_approved(privacy, rate):
    spec = image_spec(privacy)
    stored = Plan.model_validate_json(planner.plan(spec).model_dump_json(exclude={"recovery_step"}))
    params = params_of(spec, stored)
    assert (params.learning_rate, params.clip_norm, params.momentum) == (rate, 1, 0)
    assert params.job.rounds_of(Loss.AFTER_SUBTRACTION) == 4


def test_the_jobs_own_settings_come_before_the_defaults():
    params = params_of(image_spec(PRIVATE, erasure={"learning_rate": 0.7}))
    assert (params.learning_rate, params.clip_norm, params.momentum) == (0.7, 1, 0)
    usual, chosen = (
        planner.plan(image_spec(PRIVATE, "scattering", erasure=erasure)).adapter_weights
        for erasure in ({}, {"density": 0.1})
    )
    assert usual == pytest.approx(3 * chosen, abs=2)
