"""Each lie is told to real agents over gRPC. The roster is four, and the threshold three."""

import dataclasses
import itertools

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from rescind_coordinator.aggregation.attempt import new_task
from rescind_core.errors import InputError
from rescind_core.kinds.tasks import Purpose
from rescind_crypto.hashing import content_digest
from rescind_crypto.identity import Identity
from rescind_crypto.secagg.attempt.terms import commit
from rescind_crypto.secagg.ckks import SharedKey, mac
from rescind_crypto.secagg.ckks.cipher import EncryptedTotal
from rescind_crypto.secagg.ckks.messages import digest_of
from rescind_crypto.secagg.ckks.packing import Packing
from rescind_crypto.secagg.masking.parcel import commitments
from rescind_ledger.entries.chain import sign_next
from rescind_ledger.entries.silo import Refused, Requested
from rescind_proto import pb
from tests.support.data import SILOS
from tests.support.federation import charges, entries
from tests.support.liar import lying
from tests.support.sums import SCHEMES

both = pytest.mark.parametrize("scheme", SCHEMES)
THREE = ("bern", "chur", "genf")


def fresh_key():
    return X25519PrivateKey.generate().public_key().public_bytes_raw()


def with_survivors(asked, survivors):
    if isinstance(asked, pb.Silos):
        return pb.Silos(names=survivors)
    return pb.Agreement(survivors=survivors, ciphertexts=asked.ciphertexts, tag=asked.tag)


def last_order(liar, signatures):
    if liar.scheme == "masking":
        return pb.BySilo(values=signatures)
    return pb.Decryption(signatures=signatures, send_sum=True)


@both
async def test_the_liar_gets_the_sum_when_it_tells_the_truth(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        assert (await liar.play_fair()).total.any()
        assert not any(entries(silo, Refused) for silo in liar.federation.silos.values())


@both
async def test_it_invents_a_silo(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        seen = await liar.play_fair(until=liar.deal)
        for victim, name in (("bern", "ghost"), ("chur", "zug")):
            keys = seen.orders[liar.deal][victim]
            values = (fresh_key(), fresh_key(), bytes(32))
            forged = seen.terms.sign_keys(name, Identity.generate(), values)
            keys.keys[name].CopyFrom(pb.Keys(**vars(forged)))
            await liar.is_refused(victim, liar.deal, keys)

        seen = await liar.play_fair(until=liar.confirm)
        asked = with_survivors(seen.orders[liar.confirm]["bern"], ["bern", "ghost", "spectre"])
        await liar.is_refused("bern", liar.confirm, asked)


@both
async def test_it_swaps_a_key(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        seen = await liar.play_fair(until=liar.deal)
        swaps = {
            "bern": ("zug", "seal_key"),
            "chur": ("zug", "mask_key"),
            "genf": ("genf", "seal_key"),
        }
        for victim, (owner, field) in swaps.items():
            keys = seen.orders[liar.deal][victim]
            setattr(keys.keys[owner], field, fresh_key())
            await liar.is_refused(victim, liar.deal, keys)


async def test_it_deals_a_ckks_key_of_its_own(tmp_path, monkeypatch):
    async with lying(tmp_path, monkeypatch, "ckks") as liar:
        seen = await liar.play_fair(until="open_key")
        offers = seen.orders["open_key"]
        for victim, maker in (("bern", "coordinator"), ("chur", "zug")):
            key = dataclasses.replace(SharedKey.from_message(offers[victim].key), maker=maker)
            signature = Identity.generate().sign("shared key", key.transcript(seen.terms))
            forged = pb.SharedKey(**vars(key) | {"signature": signature})
            await liar.is_refused(victim, "open_key", pb.KeyOffer(key=forged))
        offers["genf"].key.seal_key = fresh_key()
        await liar.is_refused("genf", "open_key", offers["genf"])
        await liar.is_refused("zug", "encrypt", "bern")  # It was offered no key at all.


@both
@pytest.mark.parametrize("difference", ["model", "task"])
async def test_it_shows_silos_different_things(tmp_path, monkeypatch, scheme, difference):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        job, task = liar.job, liar.task()
        other = pb.Task.FromString(task.SerializeToString())
        if difference == "model":
            weights = np.ones(job.model.layout.size, np.float32)
            other.model = job.checkpoints.files.put(job.model.layout.serialise(weights))
        else:
            other.total_size += 1
        shown = {silo: other if silo == "zug" else task for silo in SILOS}
        keys = {silo: (await liar.ask(silo, "begin", shown[silo]))[0].keys for silo in SILOS}
        for victim in ("bern", "zug"):
            await liar.is_refused(victim, liar.deal, pb.KeyList(keys=keys))


@both
async def test_it_tells_silos_different_survivors(tmp_path, monkeypatch, scheme):
    """With masking, this is how it would get zug's seed from some, and its mask key from others."""
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        seen, signatures = await liar.play_fair(until=liar.confirm), {}
        for silo, survivors in {"bern": THREE, "chur": THREE, "genf": SILOS, "zug": SILOS}.items():
            asked = with_survivors(seen.orders[liar.confirm][silo], survivors)
            signatures[silo] = (await liar.ask(silo, liar.confirm, asked))[0].signature
        shown = {"bern": THREE, "chur": THREE[:2], "genf": SILOS, "zug": SILOS[2:]}
        for silo, signers in shown.items():
            order = last_order(liar, {signer: signatures[signer] for signer in signers})
            await liar.is_refused(silo, liar.last, order, give=[])


async def test_it_asks_for_both_secrets_of_one_silo(tmp_path, monkeypatch):
    async with lying(tmp_path, monkeypatch, "masking") as liar:
        seen = await liar.play_fair(until="reveal")
        signatures = seen.orders["reveal"]["bern"]
        await liar.is_refused("chur", "confirm", pb.Silos(names=THREE))
        assert (await liar.ask("bern", "reveal", signatures))[0].by_silo.values["zug"]
        await liar.is_refused("bern", "confirm", pb.Silos(names=THREE))
        # Leaving out zug's signature does not make it a dropout: the share is still of its seed.
        del signatures.values["zug"]
        share = (await liar.ask("genf", "reveal", signatures))[0].by_silo.values["zug"]
        parcel = seen.orders["open"]["genf"].values["zug"]
        assert commit(share) == commitments(parcel).of_seed


@both
async def test_it_lowers_the_threshold(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        keys = (await liar.play_fair(until=liar.deal)).orders[liar.deal]["bern"]
        pair = pb.KeyList(keys={silo: keys.keys[silo] for silo in SILOS[:2]})
        await liar.is_refused("bern", liar.deal, pair)

        seen = await liar.play_fair(until=liar.confirm)
        for silo, survivors in {"bern": ["bern"] * 3, "chur": ["bern", "chur"]}.items():
            asked = with_survivors(seen.orders[liar.confirm][silo], survivors)
            await liar.is_refused(silo, liar.confirm, asked)

        seen = await liar.play_fair(until=liar.last)
        two = {silo: seen.replies[liar.confirm][silo].signature for silo in SILOS[:2]}
        give = getattr(seen, "sum", None)
        await liar.is_refused("bern", liar.last, last_order(liar, two), give=give)

        lowered = liar.job.approved.model_copy(update={"threshold": 2})
        await refuses_the_job(liar, lowered, "unsafe")


async def test_it_leaves_a_silo_with_too_few_partners_to_mask_with(tmp_path, monkeypatch):
    async with lying(tmp_path, monkeypatch, "masking") as liar:
        await liar.play_fair(until="mask")
        await liar.is_refused("bern", "mask", pb.Silos(names=["bern"] * 3))
        await liar.is_refused("chur", "mask", pb.Silos(names=["bern", "chur"]))
        await liar.is_refused("zug", "mask", pb.Silos(names=THREE))


async def refuses_the_job(liar, job, why):
    """The administrator cannot approve it, and the agent does not act on it."""
    document = job.model_dump_json().encode()
    digest = content_digest(document)
    with pytest.raises(InputError, match=why):
        liar.federation.silos["bern"].approve(document, digest=digest)
    await liar.is_refused("bern", "begin", liar.task(), job=digest, code="NOT_APPROVED")


@both
async def test_it_replays_an_earlier_attempt(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        old = await liar.play_fair(until=liar.last)
        await liar.is_refused("bern", "begin", old.task)

        await liar.play_fair(until=liar.deal)
        await liar.is_refused("bern", liar.deal, next(iter(old.orders[liar.deal].values())))

        await liar.play_fair(until=liar.last)
        give = getattr(old, "sum", None)
        await liar.is_refused("bern", liar.last, old.orders[liar.last]["bern"], give=give)


@both
async def test_it_replays_shares_within_the_very_same_task(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        old = await liar.play_fair(until=liar.send)
        await liar.play_fair(until=liar.open, task=old.task)
        reply, _ = await liar.ask("bern", liar.open, old.orders[liar.open]["bern"])
        assert len(reply.complaints.names) == (4 if scheme == "masking" else 1)
        assert entries(liar.federation.silos["bern"], Refused)[-1].code == "BAD_SHARE"
        await liar.is_refused("bern", liar.send, old.orders[liar.send]["bern"])


def added(seen, silos):
    """Return the encrypted sum of these silos' uploads, and that of their tags."""
    total = EncryptedTotal(Packing(parties=len(SILOS), length=seen.terms.length))
    for silo in silos:
        total.add(0, *seen.uploads["encrypt", silo])
    return list(total.serialise()), mac.add(seen.replies["encrypt"][s].input.tag for s in silos)


@pytest.mark.parametrize(
    ("parts", "tags"),
    [
        (["zug"], SILOS),
        (["zug"], ["zug"]),
        (THREE, THREE),
        ([*SILOS, "zug"], [*SILOS, "zug"]),
        (SILOS, THREE),
    ],
    ids=["one silo", "one silo and its tag", "one left out", "one twice", "another tag"],
)
async def test_it_has_all_agree_to_decrypt_something_else(tmp_path, monkeypatch, parts, tags):
    async with lying(tmp_path, monkeypatch, "ckks") as liar:
        seen = await liar.play_fair(until="agree")
        (ciphertexts, _), (_, tag) = added(seen, parts), added(seen, tags)
        asked = pb.Agreement(survivors=SILOS, ciphertexts=digest_of(ciphertexts), tag=tag)
        signatures = {s: (await liar.ask(s, "agree", asked))[0].signature for s in SILOS}
        for silo in SILOS:
            order = last_order(liar, signatures)
            await liar.is_refused(silo, "decrypt", order, give=ciphertexts, code="WRONG_SUM")


async def test_it_hands_over_other_ciphertexts_than_were_agreed(tmp_path, monkeypatch):
    async with lying(tmp_path, monkeypatch, "ckks") as liar:
        seen = await liar.play_fair(until="decrypt")
        order = seen.orders["decrypt"]["bern"]
        await liar.is_refused("bern", "decrypt", order, give=seen.uploads["encrypt", "zug"])
        await liar.is_refused("chur", "decrypt", order, give=added(seen, THREE)[0])
        await liar.is_refused("genf", "decrypt", order, give=seen.sum * 50)


@both
async def test_it_asks_twice(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme, training={"rounds": 5}) as liar:
        steps = [liar.deal, liar.open, liar.send, liar.confirm, liar.last, None]
        for order, following in itertools.pairwise(steps):
            seen = await liar.play_fair(until=following)
            silo, give = next(iter(seen.replies[order])), getattr(seen, "sum", None)
            await liar.is_refused(silo, order, seen.orders[order][silo], give=give)


@both
async def test_it_switches_to_the_other_scheme(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        keys = (await liar.play_fair(until=liar.deal)).orders[liar.deal]["bern"]
        await liar.is_refused("bern", "make_key" if scheme == "masking" else "share", keys)
        await liar.is_refused("chur", "count", liar.task())  # A count leaves in the clear.


@both
async def test_it_lowers_the_noise_or_raises_the_steps(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        job = liar.job.approved
        allowance = job.plan.allowances[Purpose.TRAINING]
        for change in ({"noise_multiplier": 0.5}, {"steps": 400}):
            cheap = allowance.model_copy(
                update={"mechanism": allowance.mechanism.model_copy(update=change)}
            )
            plan = job.plan.model_copy(
                update={"allowances": job.plan.allowances | {Purpose.TRAINING: cheap}}
            )
            await refuses_the_job(liar, job.model_copy(update={"plan": plan}), "more than the ε")

        # A task has no field for either, and one that brings its own is not answered.
        smuggled = pb.Task.FromString(liar.task().SerializeToString() + b"\xf8\x01\x00")
        await liar.is_refused("bern", "begin", smuggled)

        for _ in range(job.plan.rounds):
            await liar.play_fair()
        await liar.is_refused("bern", "begin", liar.task(), code="BUDGET_SPENT")
        spent = charges(liar.federation.silos["bern"], "training")
        assert {charge.mechanism for charge in spent} == {allowance.mechanism}


@both
async def test_it_orders_an_erasure_that_nobody_signed(tmp_path, monkeypatch, scheme):
    async with lying(tmp_path, monkeypatch, scheme) as liar:
        job, request = liar.job, Requested(request="0" * 32, dataset="colours")
        line = sign_next(request, None, job.store._identity).line
        for signer in ([], ["coordinator"], ["zug"]):
            erasure = pb.Erasure(
                requests=[pb.Relayed(silo=silo, line=line) for silo in signer],
                adapter=pb.Adapter(layers=["output"], values=job.row.model),
            )
            task = new_task(job, pb.Task(model=job.row.model, repair=erasure))
            await liar.is_refused("bern", "begin", task, code="NOT_REQUESTED")
            await liar.is_refused("bern", "seal", pb.Seal(erasure=erasure), code="NOT_REQUESTED")
