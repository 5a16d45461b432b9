import math

import numpy as np
import pytest
from tenseal import sealapi

from rescind_crypto.fixed_point import largest_value
from rescind_crypto.secagg.ckks import cipher, mac
from rescind_crypto.secagg.ckks.packing import Packing
from tests.support.sums import Sum

SHORT, LONG = 1, 2**19


@pytest.mark.parametrize("length", [SHORT, LONG])
def test_the_parameters_have_128_bits_of_security_by_seals_own_check(length):
    data = cipher.context(Packing(parties=3, length=length).ring).key_context_data()
    assert data.qualifiers().sec_level == sealapi.SEC_LEVEL_TYPE.TC128
    assert data.qualifiers().parameters_set()


def test_seal_refuses_a_ring_that_is_too_small_for_the_modulus():
    with pytest.raises(RuntimeError, match="not compliant"):
        cipher.context(2048)


@pytest.mark.parametrize("boundary", [2048, 4096, 5461, 2 * 5461])
@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_lengths_around_the_slots_and_the_capacity_of_a_ciphertext(boundary, offset, capfd):
    attempt = Sum("ckks", silos=3, length=boundary + offset)
    attempt.assert_sums(attempt.members)
    assert len(attempt.members[0].uploads[0]) == math.ceil((boundary + offset) / 5461)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("scheme", "most"), [("masking", 4.1), ("ckks", 9)])
def test_a_million_weights_take_few_bytes_each(scheme, most):
    attempt = Sum(scheme, silos=3, length=1_000_000)
    attempt.assert_sums(attempt.members)
    assert np.mean([member.link.uploaded for member in attempt.members]) <= most * 1_000_000


@pytest.mark.parametrize("length", [SHORT, LONG])
@pytest.mark.parametrize("parties", [2, 3, 10, 20, 21, 50, 100])
def test_extreme_and_sparse_vectors_come_out_with_the_noise_that_the_scale_allows_for(
    parties, length, monkeypatch
):
    packing, largest = Packing(parties=parties, length=length), largest_value(parties)
    secret, errors, unpack = cipher.new_key(packing), [], Packing.unpack
    monkeypatch.setattr(
        Packing,
        "unpack",
        lambda p, noisy: errors.append(noisy - np.rint(noisy)) or unpack(p, noisy),
    )
    sparse = [value * np.eye(1, packing.words, dtype=int)[0] for value in (1, 2)]
    signs = np.random.default_rng(0).choice([-1, 1], packing.words)
    for words in (np.full(packing.words, largest), largest * signs, *sparse):
        vector, total = words.astype(np.int32).view(np.uint32), cipher.EncryptedTotal(packing)
        for _ in range(parties):
            own = cipher.Cipher(secret, Packing(parties=parties, length=length))
            total.add(0, *own.encrypt(vector))
        assert np.array_equal(own.decrypt(total.serialise()).view(np.int32), parties * words)
    assert np.std(errors[1]) == pytest.approx(0.05, rel=0.05)
    assert np.abs(errors).max() < 0.3


def test_a_value_that_could_overflow_the_sum_is_refused():
    with pytest.raises(ValueError, match="no room"):
        Packing(parties=3, length=1).pack(np.array([largest_value(3) + 1], np.uint32))


def test_each_attempt_has_its_own_key_and_the_coordinator_is_sent_none(monkeypatch):
    keys, replies = [], []
    monkeypatch.setattr(
        "rescind_crypto.secagg.ckks.silo.new_key",
        lambda p: keys.append(cipher.new_key(p)) or keys[-1],
    )
    for _ in range(2):
        attempt = Sum("ckks")
        for member in attempt.members:
            member.edit_reply = lambda order, reply: replies.append(reply.SerializeToString())
        attempt.run()
    secret = attempt.machines["s0"]._key.secret
    assert len(set(keys)) == 2
    assert not any(part in b"".join(replies) for part in (secret, keys[1][-32:]))


def test_the_tag_is_an_inner_product_plus_a_pad_and_tags_add_up():
    vectors = np.random.default_rng(0).integers(-(2**30), 2**30, (2, 40_000), np.int32)
    a, b = vectors.view(np.uint32)

    def tag(vector, *silos):
        return mac.tag(bytes(32), b"attempt", vector, silos)

    assert mac.add([tag(a, "a"), tag(b, "b")]) == tag(a + b, "a", "b")
    assert len({tag(a, "a"), tag(a, "b"), tag(a, "a", "b"), tag(a)}) == 4
    units = np.eye(64, dtype=np.uint32)
    entries = [int.from_bytes(tag(unit)) for unit in units]
    assert max(entries).bit_length() == 64
    assert len(set(entries)) == 64
    assert (
        int.from_bytes(tag(a[:64]))
        == sum(map(int.__mul__, entries, vectors[0].tolist())) % mac.PRIME
    )
    for place in (0, 2**14, len(a) - 1):
        assert tag(a + np.eye(1, len(a), place, np.uint32)[0], "a") != tag(a, "a")
