"""Our formula against Opacus's analysis, which is the oracle."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opacus.accountants import RDPAccountant
from opacus.accountants.analysis.rdp import compute_rdp

from rescind_ledger.accounting import rdp
from rescind_ledger.accounting.sampled_gaussian import divergence


def opacus(rate, noise, order):
    return compute_rdp(q=rate, noise_multiplier=noise, steps=1, orders=float(order))


@given(st.floats(1e-4, 1), st.floats(0.3, 100), st.sampled_from(rdp.ORDERS))
def test_it_agrees_with_opacus(rate, noise, order):
    # Opacus ends its series for a fractional order at terms of e⁻³⁰.
    assert divergence(rate, noise, order) == pytest.approx(
        opacus(rate, noise, order), rel=1e-8, abs=1e-11
    )


@pytest.mark.parametrize("order", [1.1, 2, 10.9, 63, 1024])
@pytest.mark.parametrize("rate", [1e-6, 0.5, 1 - 1e-9])
@pytest.mark.parametrize("noise", [0.01, 0.1, 1e3])
def test_it_agrees_with_opacus_at_the_extremes(rate, noise, order):
    assert divergence(rate, noise, order) == pytest.approx(
        opacus(rate, noise, order), rel=1e-6, abs=1e-10
    )


def test_a_tiny_cost_keeps_its_digits():
    # At order 2, A = 1 + q²(exp(1/σ²) − 1).
    assert divergence(1e-6, 1e3, 2) == pytest.approx(1.0000005e-18, rel=1e-6, abs=0)


def test_the_orders_begin_with_opacuss():
    assert rdp.ORDERS[: len(RDPAccountant.DEFAULT_ALPHAS)] == tuple(RDPAccountant.DEFAULT_ALPHAS)
