"""A silo that misbehaves is dropped by name, and the sum is right or there is none."""

import dataclasses
import os
import random

import numpy as np
import pytest

from rescind_core.errors import ProtocolError
from rescind_crypto import shamir
from rescind_crypto.fixed_point import PIECE
from rescind_crypto.secagg.attempt import boxes
from rescind_crypto.secagg.ckks.cipher import Cipher, new_key
from rescind_crypto.secagg.ckks.packing import Packing
from rescind_crypto.secagg.masking import BadDealerError, parcel
from rescind_proto import pb
from tests.support.sums import ORDERS, SCHEMES, Sum

both = pytest.mark.parametrize("scheme", SCHEMES)


def at(wanted, edit):
    return lambda order, reply: edit(reply) if order == wanted else None


def flipped(data, place=-1):
    changed = bytearray(data)
    changed[place] ^= 1
    return bytes(changed)


def assert_dropped_alone(attempt, culprit, reason, *, counted=False):
    attempt.assert_sums(attempt.members if counted else attempt.without(culprit))
    assert attempt.dropped.keys() == {culprit.name}
    assert reason in attempt.dropped[culprit.name]


def asked_everything(attempt, order):
    """Return a silo that gets this command."""
    return attempt.in_turn()[-1 if order == "decrypt" else 0]


@pytest.mark.parametrize(
    ("scheme", "order"),
    [(s, order) for s in SCHEMES for order in ORDERS[s] if not order.startswith("open")],
)
def test_an_empty_reply(scheme, order):
    attempt = Sum(scheme)
    culprit = asked_everything(attempt, order)
    culprit.edit_reply = at(order, pb.Reply.Clear)
    counted = order in ORDERS[scheme][4:]
    assert_dropped_alone(attempt, culprit, "broke the protocol", counted=counted)


@both
def test_replies_with_a_random_byte_changed(scheme):
    chance = random.Random(0)

    def damage(reply):
        while True:
            data = bytearray(reply.SerializeToString())
            data[chance.randrange(len(data))] = chance.randrange(256)
            try:
                return reply.CopyFrom(pb.Reply.FromString(data))
            except Exception:  # noqa: S112 - gRPC would never hand it on.
                continue

    for order in ORDERS[scheme] * 15:
        attempt = Sum(scheme, threshold=3)
        culprit = asked_everything(attempt, order)
        culprit.edit_reply = at(order, damage)
        try:
            total = attempt.run()
        except ProtocolError:  # A changed tag or commitment can be told only by its effect.
            assert order in ("encrypt", "share")
        else:
            survivors = [member for member in attempt.members if member.name in attempt.survivors]
            assert np.array_equal(total, attempt.plain_total(survivors))
            assert attempt.dropped.keys() <= {culprit.name}


@both
@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda pieces: [], "shorter"),
        (lambda pieces: pieces[:-1], "shorter"),
        (lambda pieces: pieces * 2, "longer"),
        (lambda pieces: [pieces[0], pieces[1][:-1], *pieces[2:]], "broke the protocol"),
        (lambda pieces: [pieces[0], pieces[1] + bytes(1 << 20)], "broke the protocol"),
    ],
)
def test_a_vector_of_the_wrong_size(scheme, edit, reason):
    attempt = Sum(scheme, length=PIECE + 5)
    attempt.members[2].edit_pieces = lambda order, pieces: edit(pieces)
    assert_dropped_alone(attempt, attempt.members[2], reason)


@both
def test_a_vector_that_is_damaged_on_the_way(scheme):
    def damage(order, framed):
        framed[0].data = flipped(framed[0].data, 200)
        return framed

    attempt = Sum(scheme, length=100)
    attempt.members[2].edit_chunks = damage
    assert_dropped_alone(attempt, attempt.members[2], "")


@both
@pytest.mark.parametrize("field", [0, 1, 2])
@pytest.mark.parametrize("value", [b"short", bytes(1 << 20)], ids=["short", "huge"])
def test_signed_keys_that_would_stop_its_peers(scheme, field, value):
    attempt = Sum(scheme)
    culprit = attempt.members[0]
    values = list(attempt.machines["s0"].keys.values)
    values[field] = value
    attempt.machines["s0"].keys = attempt.terms.sign_keys("s0", culprit.identity, tuple(values))
    assert_dropped_alone(attempt, culprit, "broke the protocol")


@pytest.mark.parametrize("victims", [["s1"], ["s1", "s2", "s3", "s4"]])
@pytest.mark.parametrize("place", [0, 40, -1], ids=["key commitment", "seed commitment", "box"])
def test_a_dealer_of_bad_parcels_is_dropped_before_it_costs_a_round(victims, place):
    def spoil(reply):
        for victim in victims:
            reply.by_silo.values[victim] = flipped(reply.by_silo.values[victim], place)

    attempt = Sum("masking")
    attempt.members[0].edit_reply = at("share", spoil)
    assert_dropped_alone(attempt, attempt.members[0], f"accused by {', '.join(victims)}")


def test_a_silo_that_accuses_everyone():
    attempt = Sum("masking")
    accuse = lambda reply: reply.complaints.names.extend(["s1", "s2", "s3"])  # noqa: E731
    attempt.members[0].edit_reply = at("open", accuse)
    assert_dropped_alone(attempt, attempt.members[0], "rejected the shares of s1, s2, s3")


@both
def test_a_silo_that_accuses_a_stranger(scheme):
    attempt = Sum(scheme)
    accuse = lambda reply: reply.complaints.names.append("\x1b[2Jnobody")  # noqa: E731
    attempt.members[0].edit_reply = at(ORDERS[scheme][2], accuse)
    assert_dropped_alone(attempt, attempt.members[0], "names a silo that dealt nothing")


@pytest.mark.parametrize("dealer", ["s0", "s1", "s4"], ids=["own", "survivor", "dropout"])
def test_a_holder_that_reveals_a_wrong_share(dealer):
    def spoil(reply):
        reply.by_silo.values[dealer] = flipped(reply.by_silo.values[dealer])

    attempt = Sum("masking", threshold=3)
    attempt.members[0].edit_reply, attempt.members[4].leaves_at = at("reveal", spoil), ["mask"]
    attempt.assert_sums(attempt.members[:4])
    assert "revealed other shares" in attempt.dropped["s0"]


@pytest.mark.parametrize("leaves_at", [[], ["mask"]])
def test_a_dealer_whose_shares_give_no_secret_is_named_and_barred(monkeypatch, leaves_at):
    attempt = Sum("masking")
    machine, pack = attempt.machines["s2"], parcel.pack
    share = machine.share

    def deal_noise(keys):
        noise = parcel.Pair(os.urandom(shamir.SHARE_BYTES), os.urandom(shamir.SHARE_BYTES))
        with monkeypatch.context() as patch:
            patch.setattr(parcel, "pack", lambda key, shares: pack(key, noise))
            return share(keys)

    machine.share, attempt.members[2].leaves_at = deal_noise, leaves_at
    with pytest.raises(BadDealerError, match="s2"):
        attempt.run()
    assert attempt.silos.barred.keys() == attempt.dropped.keys() == {"s2"}


def test_a_key_maker_whose_boxes_are_bad_is_replaced():
    def spoil(reply):
        for holder, box in list(reply.made_key.boxes.items()):
            reply.made_key.boxes[holder] = flipped(box)

    attempt = Sum("ckks")
    maker = attempt.in_turn()[0]
    maker.edit_reply = at("make_key", spoil)
    assert_dropped_alone(attempt, maker, "dealt a bad share")


def test_a_key_maker_that_gives_one_silo_another_secret_is_replaced(monkeypatch):
    attempt = Sum("ckks")
    maker, seal, sealed = attempt.in_turn()[0], boxes.seal, []

    def swapping(key, content):
        sealed.append(content)
        return seal(key, os.urandom(32) if len(sealed) == 3 else content)

    monkeypatch.setattr(boxes, "seal", swapping)
    assert_dropped_alone(attempt, maker, "dealt a bad share")


def test_a_key_maker_that_deals_no_key_of_seal_is_replaced(monkeypatch):
    attempt, keys = Sum("ckks"), iter([lambda packing: b"no key", new_key])
    monkeypatch.setattr(
        "rescind_crypto.secagg.ckks.silo.new_key", lambda packing: next(keys)(packing)
    )
    assert_dropped_alone(attempt, attempt.in_turn()[0], "dealt a bad share")


def test_a_silo_that_rejects_every_key():
    attempt = Sum("ckks")
    *makers, culprit = attempt.in_turn()
    accused = iter(makers)
    culprit.edit_reply = at("open_key", lambda r: r.complaints.names.append(next(accused).name))
    assert_dropped_alone(attempt, culprit, "rejected the shares")


def test_a_ciphertext_of_another_scale():
    attempt, other = Sum("ckks"), Packing(parties=9, length=8)
    pieces = list(Cipher(new_key(other), other).encrypt(np.zeros(8, np.uint32)))
    attempt.members[0].edit_pieces = lambda order, honest: pieces
    assert_dropped_alone(attempt, attempt.members[0], "not of the agreed form")


def test_a_ciphertext_that_inflates_to_a_gigabyte():
    def bomb(order, pieces):
        run = (131_072 << 3 | 2).to_bytes(3, "little") + b"\0"  # A zstd block of equal bytes.
        body = pieces[0][16:20] + b"\x00\x58" + run * 8000
        return [pieces[0][:8] + (16 + len(body)).to_bytes(8, "little") + body]

    attempt = Sum("ckks")
    attempt.members[0].edit_pieces = bomb
    assert_dropped_alone(attempt, attempt.members[0], "SEAL rejects")


def test_a_ciphertext_of_no_polynomials():
    def emptied(order, pieces):
        # SEAL also loads it uncompressed. zstd has left it as it was, after 10 bytes of header.
        body = pieces[0][26:]
        body = body[:33] + b"\0" + body[34:]
        return [pieces[0][:5] + bytes(3) + (16 + len(body)).to_bytes(8, "little") + body]

    attempt = Sum("ckks")
    attempt.members[0].edit_pieces = emptied
    assert_dropped_alone(attempt, attempt.members[0], "SEAL rejects")


def test_a_ciphertext_under_another_key_gives_no_sum():
    attempt, packing = Sum("ckks"), Packing(parties=5, length=8)
    pieces = list(Cipher(new_key(packing), packing).encrypt(attempt.members[0].vector))
    attempt.members[0].edit_pieces = lambda order, honest: pieces
    with pytest.raises(ProtocolError, match="do not match its tag"):
        attempt.run()
    assert attempt.dropped == {}
    assert all(len(member.uploads) == 1 for member in attempt.members)


@pytest.mark.parametrize("place", [-1, -2], ids=["first", "second"])
def test_a_decryptor_that_lies_is_outvoted(place):
    attempt = Sum("ckks")
    liar = attempt.in_turn()[place]
    machine = attempt.machines[liar.name]
    decrypt = machine.decrypt
    machine.decrypt = lambda *arguments: decrypt(*arguments) + np.uint32(1)
    assert_dropped_alone(attempt, liar, "another sum", counted=True)


def test_a_decryptor_whose_sum_is_not_the_one_of_its_digest():
    attempt = Sum("ckks")
    liar = attempt.in_turn()[-1]
    liar.edit_pieces = lambda order, pieces: [flipped(*pieces)] if order == "decrypt" else pieces
    assert_dropped_alone(attempt, liar, "its digest", counted=True)


def test_a_key_in_another_silos_name():
    attempt = Sum("ckks")
    maker, other, *_ = attempt.in_turn()
    machine = attempt.machines[maker.name]
    make = machine.make_key

    def renamed(keys):
        key, sealed = make(keys)
        return dataclasses.replace(key, maker=other.name), sealed

    machine.make_key = renamed
    assert_dropped_alone(attempt, maker, "signature")
