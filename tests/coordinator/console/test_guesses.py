import itertools

import pytest

from rescind_coordinator.console.guesses import Guesses, network_of
from rescind_coordinator.storage.tables import UserRow
from rescind_crypto.identity import Identity
from tests.support.clock import HOUR

ANN = UserRow(name="ann", role="auditor", password="first hash")
RESET = UserRow(name="ann", role="auditor", password="second hash")
HOME, AWAY = network_of("192.0.2.1"), network_of("198.51.100.1")
FORGED = [network_of(f"203.0.113.{host}") for host in range(200)]


@pytest.fixture
def identity():
    return Identity.generate()


def admitted(guesses, networks, user=ANN, mark=""):
    return sum(guesses.at_sign_in(user.name, user, [mark], one).is_admitted() for one in networks)


def test_a_stranger_at_one_address_never_locks_out_another_address(clock, identity):
    guesses = Guesses(identity)
    for _ in range(100):
        assert admitted(guesses, [AWAY] * 20) <= 5
        attempt = guesses.at_sign_in("ann", ANN, [], HOME)
        assert attempt.is_admitted()
        attempt.was_right()
        clock.advance(100)


def test_forged_addresses_gain_few_guesses_and_keep_no_known_browser_out(clock, identity):
    guesses, mark = Guesses(identity), Guesses(identity).mark(ANN)  # From before a restart.
    for _ in range(3):
        assert admitted(guesses, [*FORGED, None]) == 10
        assert admitted(guesses, FORGED, mark=mark) == 5
        clock.advance(HOUR)


def test_a_mark_counts_only_for_its_name_and_its_coordinator(identity):
    guesses, bob = Guesses(identity), UserRow(name="bob", role="auditor", password=ANN.password)
    assert admitted(guesses, [None] * 9) == 5
    altered = "0" + guesses.mark(ANN)
    for mark in (guesses.mark(bob), Guesses(Identity.generate()).mark(ANN), altered, "\ud800."):
        assert admitted(guesses, [None], mark=mark) == 0


def test_whoever_knew_the_old_password_cannot_lock_out_the_new_one(identity):
    guesses = Guesses(identity)
    assert admitted(guesses, FORGED, RESET, guesses.mark(ANN)) == 5
    assert admitted(guesses, [HOME], RESET, guesses.mark(RESET)) == 1


def test_an_address_is_limited_over_all_names_unless_it_is_the_proxys(identity):
    guesses, names = Guesses(identity), [f"user{number}" for number in range(50)]
    subnet = (network_of(f"2001:db8::{host:x}") for host in itertools.count())
    assert sum(guesses.at_sign_in(n, None, [], next(subnet)).is_admitted() for n in names) == 30
    assert all(guesses.at_sign_in(name, None, [], None).is_admitted() for name in names)
    assert network_of("::ffff:192.0.2.1") == HOME
    assert network_of("anything") is None
