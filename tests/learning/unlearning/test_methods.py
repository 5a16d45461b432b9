import numpy as np
import pytest
import torch

from rescind_crypto.mechanism import Mechanism
from rescind_learning.data.persons import Examples
from rescind_learning.models.factory import build_network
from rescind_learning.models.seeding import seeded_weights
from rescind_learning.training import losses
from rescind_learning.unlearning import methods, newton
from rescind_learning.unlearning.sisa import Sharding
from tests.support.data import table_spec
from tests.support.gradients import part_of, persons_of, summed

EXACT = Mechanism(noise_multiplier=0)


def network_of(**model):
    spec = table_spec(model=model)
    return build_network(spec.model, spec.data)


def rows(count, forgotten=0):
    random = np.random.default_rng(count)
    inputs = random.uniform(-1, 1, (count, 2)).astype(np.float32)
    labels = (inputs[:, 0] + random.normal(0, 0.5, count) > 0) + (
        random.random(count) < 0.3
    ).astype(int)
    return Examples(inputs=inputs, labels=labels, forget=np.arange(count) < forgotten)


@pytest.mark.parametrize(
    ("changes", "chosen"),
    [
        ({}, ["fused", "fused", "subtract", "subtract"]),
        ({"privacy": "none"}, ["retrain", "fused", "subtract", "retrain"]),
        ({"erasure": {"shards": 3}}, ["sisa", "retrain", "retrain", "retrain"]),
        ({"erasure": {"method": "scrub"}}, ["scrub", "scrub", "scrub", "subtract"]),
        ({"erasure": {"method": "subtract"}}, ["fused", "fused", "subtract", "subtract"]),
    ],
)
def test_the_method_for_a_person_a_class_a_silo_that_signs_and_one_that_does_not(changes, chosen):
    spec, cases = table_spec(**changes), [("person", 1), ("class", 1), ("silo", 1), ("silo", 0)]
    assert [
        methods.choose(spec, scope, None, consented=signed) for scope, signed in cases
    ] == chosen


def test_scrub_climbs_the_divergence_on_forgotten_rows():
    network, batch = network_of(kind="logistic"), rows(1, forgotten=1)
    base = network.current()
    moved = base + np.linspace(0, 1, len(base), dtype=np.float32)
    gradient = summed(network, moved, losses.Batch.of(batch, losses.scrub(network, base)), 100.0)
    teacher = network.logits(base, batch.inputs).softmax(dim=1)
    network.use(moved)
    student = network.module(torch.from_numpy(batch.inputs)).log_softmax(dim=1)
    divergence = torch.nn.functional.kl_div(student, teacher, reduction="sum")
    descent = torch.cat(
        [g.flatten() for g in torch.autograd.grad(divergence, network.module.parameters())]
    )
    assert gradient == pytest.approx(-descent.numpy(), abs=1e-6)


def fitted(network, examples):
    network.use(np.zeros(network.size, np.float32))
    optimiser = torch.optim.LBFGS(
        network.module.parameters(), max_iter=200, line_search_fn="strong_wolfe"
    )

    def loss():
        optimiser.zero_grad()
        logits = network.module(torch.from_numpy(examples.inputs))
        value = torch.nn.functional.cross_entropy(logits, torch.from_numpy(examples.labels))
        value.backward()
        return value

    optimiser.step(loss)
    return network.current()


def test_the_newton_step_lands_near_the_fit_without_the_forgotten_rows():
    network, examples = network_of(kind="logistic"), rows(1000, forgotten=30)
    examples.labels[:30] = 2
    before, target = fitted(network, examples), fitted(network, part_of(examples, slice(30, None)))
    total = newton.noised_sums(network, before, persons_of(examples), EXACT)
    after = before + newton.step(network, total, deviation=0)
    assert np.linalg.norm(after - target) < 0.2 * np.linalg.norm(before - target)


@pytest.mark.parametrize("forgotten", [0, 1])
def test_one_person_moves_the_newton_sums_by_at_most_one(forgotten):
    network, norms = network_of(kind="logistic"), []
    for seed in range(200):
        random, person = np.random.default_rng(seed), rows(1, forgotten)
        person.inputs[:] = random.choice([-50, 50], 2)
        weights = random.normal(0, 10.0 ** -(seed % 3), network.size).astype(np.float32)
        norms.append(
            np.linalg.norm(newton.noised_sums(network, weights, persons_of(person), EXACT))
        )
    assert 0.5 < max(norms) <= 1 + 1e-9


def test_first_weights_follow_from_the_seed_and_the_shard():
    network = network_of(kind="mlp", hidden=[400])
    weights = seeded_weights(network, b"seed")
    assert weights[:2].tobytes().hex() == "6a95203fd4f13ebe"
    assert (
        len(
            {
                seeded_weights(network, *key).tobytes()
                for key in [(b"seed", 0), (b"seed", 1), (b"other", 0)]
            }
        )
        == 3
    )
    assert np.abs(weights[network.spans["output.weight"]]).max() == pytest.approx(1 / 20, rel=0.01)


@pytest.mark.parametrize(("slices", "rounds"), [(1, 1), (4, 20), (3, 7), (5, 5)])
def test_no_round_before_a_persons_slice_reads_them_and_no_other_shard(slices, rounds):
    sharding = Sharding(shards=3, slices=slices, rounds=rounds, start=0.2)
    edges = [
        edge for shard in range(3) for r in range(rounds) for edge in sharding.cohort(shard, r)
    ]
    for position in {*np.linspace(0, 0.999, 50), *edges} - {1.0}:
        reads = [
            (shard, round)
            for shard in range(3)
            for round in range(rounds)
            if sharding.cohort(shard, round)[0] <= position < sharding.cohort(shard, round)[1]
        ]
        shard, slice = sharding.place(position) or (None, slices)
        assert reads == [(shard, round) for round in range(sharding.first_round(slice), rounds)]
