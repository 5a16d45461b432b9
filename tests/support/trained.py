"""Federations that have trained already, for tests that are about what comes afterwards."""

import shutil

import pytest
import torch

from rescind_crypto.hashing import content_digest
from tests.support.erasure import federation_of
from tests.support.seeding import SEED, seed_everything

_JOBS = {}


async def trained(tmp_path, *arguments, **changes):
    """Return the stopped federation that `federation_of` and `train` would have left behind.

    A worker trains each job once, and gives every test a copy of the parties' folders. So call
    this before patching anything or moving the clock. The training has draws of its own, so that
    a test gets the same ones whether or not it came first.
    """
    name = content_digest(repr((arguments, changes)).encode())[:16]
    original = tmp_path.with_name(f"trained-{name}")
    if original not in _JOBS:
        shutil.rmtree(original, ignore_errors=True)  # An earlier test may have failed here.
        with pytest.MonkeyPatch.context() as patch, torch.random.fork_rng(devices=[]):
            seed_everything(patch, f"{SEED}/trained")
            async with federation_of(original, *arguments, **changes).running() as federation:
                await federation.train()
        _JOBS[original] = federation.job
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    federation = federation_of(tmp_path, *arguments, **changes)
    federation.job = _JOBS[original]
    return federation
