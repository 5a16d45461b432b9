import numpy as np
import pytest

from rescind_core.errors import InputError, RescindError
from rescind_crypto.hashing import content_digest
from rescind_ledger.entries.coordinator import Restricted
from rescind_ledger.entries.silo import Refused
from tests.support.data import SILOS, TRIO, person_id
from tests.support.erasure import (
    MLP,
    assert_old_weights_are_gone,
    federation_of,
    predictions,
    stored_models,
    sum_of_totals,
)
from tests.support.federation import charges, entries, logged
from tests.support.trained import trained

PATIENT = person_id("chur", 17)


async def after(federation, action, target):
    """Take an action on a class or on the patient, and return the model that is then served."""
    if target == PATIENT:
        await federation.file(["chur"], f"{action}_person", target)
    else:
        await federation.file(federation.silos, f"{action}_class", federation.spec.data, target)
    await federation.finish()
    return await federation.model()


def bits(model):
    return model.weights.tobytes()


@pytest.mark.parametrize("privacy", [{"epsilon": 8}, "none"])
async def test_stacked_restrictions_are_lifted_bit_for_bit_in_any_order(tmp_path, privacy):
    changes = {"model": MLP, "privacy": privacy, "training": {"rounds": 6}, "erasure": {"runs": 4}}
    federation = federation_of(tmp_path, 600, silos=TRIO, **changes)
    async with federation.running():
        await federation.train()
        original = await federation.model()
        one = await after(federation, "restrict", "green")
        both = await after(federation, "restrict", PATIENT)
        assert 1 not in predictions(one) + predictions(both)
        assert len({bits(original), bits(one), bits(both)}) == 3
    async with federation.running():
        assert bits(await federation.model()) == bits(both)
        assert bits(await after(federation, "lift", PATIENT)) == bits(one)
        await after(federation, "restrict", PATIENT)
        assert predictions(await after(federation, "lift", "green")) == [0, 1, 2]
        assert bits(await after(federation, "lift", PATIENT)) == bits(original)
        assert 1 not in predictions(await after(federation, "restrict", "green"))
        audit = await federation.audit()
    assert audit.certificates == {}
    assert [len(entry.restrictions) for entry in logged(audit, Restricted)] == [1, 2, 1, 2, 1, 0, 1]


async def test_a_lift_never_undoes_a_later_erasure(tmp_path):
    async with federation_of(
        tmp_path, 600, silos=TRIO, model=MLP, privacy="none"
    ).running() as federation:
        await federation.train()
        original = await federation.model()
        restricted = await after(federation, "restrict", PATIENT)
        erased = await after(federation, "erase", "blue")
        lifted = await after(federation, "lift", PATIENT)
        (certificate,) = await federation.certificates()
    assert 2 not in predictions(erased) + predictions(lifted)
    assert len({bits(model) for model in (original, restricted, erased, lifted)}) == 4
    assert content_digest(lifted.network.serialise(lifted.weights)) == certificate.model_after
    assert stored_models(federation, "coordinator") == [certificate.model_after]
    assert_old_weights_are_gone(federation, original.weights, lifted.weights)


@pytest.mark.parametrize("target", ["green", PATIENT])
async def test_sealing_a_restriction_merges_its_adapter_at_no_cost_and_is_final(tmp_path, target):
    federation = await trained(tmp_path, silos=TRIO, model=MLP)
    async with federation.running():
        original = await federation.model()
        restricted = await after(federation, "restrict", target)
        spent = charges(federation.silos["bern"])
        sealed = await after(federation, "erase", target)
        for action in ("lift", "restrict"):
            with pytest.raises(InputError, match="has been erased"):
                await after(federation, action, target)
        audit = await federation.audit()
    (certificate,) = audit.certificates.values()
    assert (bits(sealed), charges(federation.silos["bern"])) == (bits(restricted), spent)
    assert (certificate.method, logged(audit, Restricted)[-1].restrictions) == ("fused", ())
    assert stored_models(federation) == [certificate.model_after] * (1 + len(federation.silos))
    assert_old_weights_are_gone(federation, original.weights, sealed.weights)
    assert sum_of_totals(federation, sealed.network) == pytest.approx(sealed.weights, abs=1e-3)


async def test_a_restriction_can_be_sealed_after_an_erasure_that_kept_the_model(tmp_path):
    federation = await trained(tmp_path, erasure={"runs": 1})
    async with federation.running():
        restricted = await after(federation, "restrict", PATIENT)
        await federation.file_person("bern", "somebody")
        await federation.finish()
        assert bits(await after(federation, "erase", PATIENT)) == bits(restricted)
        assert [c.method for c in await federation.certificates()] == ["none", "fused"]
    assert entries(federation.silos["bern"], Refused) == []


async def test_restrictions_have_runs_of_their_own_and_then_only_close_an_output(tmp_path):
    async with federation_of(tmp_path, silos=TRIO, erasure={"runs": 1}).running() as federation:
        await federation.train()
        await after(federation, "restrict", PATIENT)
        assert 0 not in predictions(await after(federation, "restrict", "red"))
        assert predictions(await after(federation, "erase", "blue")) == [1, 1, 1]
        audit = await federation.audit()
    assert [c.guarantee for c in audit.certificates.values()] == ["approximate"]
    repaired = [[one.repaired for one in e.restrictions] for e in logged(audit, Restricted)]
    assert repaired == [[True], [True, False], [False, False]]


async def test_a_class_is_restricted_and_lifted_only_by_every_silo(tmp_path):
    federation = await trained(tmp_path)
    async with federation.running():
        original, data = await federation.model(), federation.spec.data
        await federation.file(SILOS[:3], "restrict_class", data, "red")
        await federation.finish()
        assert bits(await federation.model()) == bits(original)
        async with federation.operator.holding_erasures(federation.job):
            await federation.file(SILOS, "restrict_class", data, "red")
            with pytest.raises(RescindError, match="owes an erasure or a restriction"):
                await federation.model()
        await federation.file(SILOS[:3], "lift_class", data, "red")
        await federation.finish()
        assert 0 not in predictions(await federation.model())


async def test_a_model_with_one_class_left_may_come_again_after_an_erasure(tmp_path):
    """Its weights are constant, so they are the same before and after."""
    async with (await trained(tmp_path)).running() as federation:
        for name in ("red", "green"):
            await federation.file(SILOS, "restrict_class", federation.spec.data, name)
        await federation.finish()
        before = bits(await federation.model())
        await federation.file_person("bern", person_id("bern", 7))
        await federation.finish()
        assert bits(await federation.model()) == before
        (certificate,) = await federation.certificates()
    assert certificate.model_before != certificate.model_after


async def test_a_lifted_adapter_is_no_part_of_a_later_subtraction(tmp_path):
    async with federation_of(
        tmp_path, training={"rounds": 3, "spare_rounds": 1}
    ).running() as federation:
        await federation.train()
        await after(federation, "restrict", "red")
        await federation.operator.train_further(federation.job, 4)
        await federation.finish()
        assert 0 not in predictions(await federation.model())
        await after(federation, "lift", "red")
        await federation.file_silo("zug")
        await federation.finish()
        (certificate,), model = await federation.certificates(), await federation.model()
    assert certificate.method == "subtract"
    assert np.allclose(sum_of_totals(federation, model.network), model.weights, atol=1e-3)
