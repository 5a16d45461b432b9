"""The attack on the gate's releases, for each kind of job."""

import numpy as np
import pytest

from rescind.audit.guesses import Guesser
from rescind.audit.model_attack import Models
from rescind.audit.release_attack import attack_releases
from rescind.audit.result import Result
from rescind.simulation.model_options import DEFAULT_OPTIONS
from rescind_silo.data.inspection import describe_file
from tests.support.broken_builds import (
    clip_rows_and_not_persons,
    skip_the_clipping,
    weaken_the_noise,
)
from tests.support.data import table_spec, write_tables

STEPS = {"rounds": 2, "local_steps": 6, "sample_rate": 0.5}
SURVIVAL = {
    "label": {
        "time": {"column": "v", "range": [0, 1]},
        "event": {"column": "colour", "values": ["red"]},
    },
    "features": {"u": {"range": [-1, 1]}},
}
REGRESSION = SURVIVAL | {"label": {"column": "v", "range": [-1, 1]}}
IMAGES = {"features": {}, "person": None, "image": {"shape": [1, 16, 16]}}
SHARED = {"epsilon": 1, "noise": "distributed"}


def verdict(folder, canaries=100, **changes):
    spec = table_spec(**{"training": STEPS, "privacy": {"epsilon": 1}} | changes)
    files = write_tables(folder, ["bern", "chur", "genf"], persons=30)
    if spec.data.image:
        images = np.zeros((30, 16, 16), np.uint8)
        np.savez(folder / "images.npz", x=images, colour=["red"] * 30)
        files = dict.fromkeys(files, folder / "images.npz")
    releases = attack_releases(
        folder / "audit",
        spec,
        {silo: describe_file(path, spec.data) for silo, path in files.items()},
        DEFAULT_OPTIONS,
        count=canaries,
        guesser=Guesser(delta=1e-5, risk=0.05),
        show=lambda *_: None,
    )
    return Result(
        job=spec.name,
        epsilon_claimed=spec.privacy.epsilon,
        delta=1e-5,
        confidence=0.95,
        releases=releases,
        models=Models(),
    ).verdict


@pytest.mark.parametrize(
    ("fault", "changes"),
    [
        (skip_the_clipping, {"data": SURVIVAL}),
        (skip_the_clipping, {"data": REGRESSION, "model": {"kind": "mlp"}}),
        (skip_the_clipping, {"privacy": {"epsilon": 1, "noise": "central"}}),
        (skip_the_clipping, {"data": IMAGES, "model": {"kind": "cnn"}}),
        (weaken_the_noise, {"data": IMAGES, "model": {"kind": "scattering"}}),
        (weaken_the_noise, {"erasure": {"shards": 2}}),
        (weaken_the_noise, {"privacy": SHARED, "training": {"rounds": 6, "sample_rate": 0.6}}),
    ],
)
def test_a_fault_is_exposed(tmp_path, monkeypatch, fault, changes):
    fault(monkeypatch)
    assert verdict(tmp_path, **changes) == "violated"


def test_clipping_rows_in_place_of_persons_is_exposed(tmp_path, monkeypatch):
    clip_rows_and_not_persons(monkeypatch)
    training = {"rounds": 5, "local_steps": 2, "sample_rate": 1}
    assert verdict(tmp_path, 200, training=training, privacy={"epsilon": 2}) == "violated"


@pytest.mark.parametrize("noise", ["distributed", "central"])
def test_it_sees_no_more_than_the_noise_mode_allows(tmp_path, noise):
    privacy = {"epsilon": 1, "noise": noise}
    training = {"rounds": 6, "sample_rate": 0.6}
    assert verdict(tmp_path, privacy=privacy, training=training) == "not refuted"


def test_an_epsilon_above_the_ceiling_is_audited_on_fewer_rounds(tmp_path, monkeypatch):
    weaken_the_noise(monkeypatch)
    training = {"rounds": 40, "local_steps": 1, "sample_rate": 1}
    assert verdict(tmp_path, training=training, privacy={"epsilon": 6}) == "violated"


def test_an_epsilon_that_no_attack_could_refute_is_inconclusive(tmp_path):
    assert verdict(tmp_path, privacy={"epsilon": 50}) == "inconclusive"
