"""The site's own and the personalised model, beside federated models of a known worth."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rescind_core.errors import InputError
from rescind_learning.labels import label_kind
from rescind_learning.local.comparison import compare, scored_holdout
from rescind_learning.local.features import features_for
from rescind_learning.local.objective import objective_for
from rescind_learning.local.site_models import OwnModel, personalise
from tests.support.cohorts import LABELS, cohort_of, drawn, spec_with, true_outputs

DIGEST = "f" * 64


def compared(spec, everyone, outputs, **options):
    def federated(inputs):
        return label_kind(spec.data).answers(outputs(inputs), np)

    served = {"federated": federated, "weights": DIGEST}
    features = features_for(spec.model, spec.data, None)
    model = personalise(spec, features, everyone, **served, **options)
    return model, compare(spec, everyone, model, **served)


def verdicts(found):
    return {(one.model, one.against): one.verdict for one in found.differences}


@pytest.mark.parametrize("metric", LABELS)
def test_the_objective_is_the_labels_own_loss(metric):
    data, labels = spec_with(LABELS[metric]).data, drawn(metric, 50).labels
    objective = objective_for(data, labels)
    outputs = np.random.default_rng(1).normal(size=(50, objective.label.outputs)) / 2
    targets, wanted = objective.targets(labels), torch.tensor(outputs, requires_grad=True)
    given = torch.tensor(targets if metric == "error" else labels)
    losses = objective.label.losses(wanted, given)
    losses.sum().backward()
    assert objective.losses(outputs, targets) == pytest.approx(losses.detach().numpy(), abs=1e-5)
    assert objective.derivatives(outputs, targets)[0] == pytest.approx(
        wanted.grad.numpy(), abs=1e-5
    )
    answers = objective.answers(outputs)
    assert objective.answers(objective.outputs_of(answers)) == pytest.approx(answers)


@pytest.mark.parametrize("metric", LABELS)
def test_joining_helps_a_small_site_if_the_federated_model_is_the_truth(metric):
    everyone = drawn(metric, 900)
    # A large holdout, to tell small differences, and 100 persons to train on.
    everyone = replace(everyone, positions=np.interp(np.arange(900), [0, 800, 900], [0, 0.2, 1]))
    _, found = compared(spec_with(LABELS[metric]), everyone, lambda x: true_outputs(metric, x))
    assert (found.metric, found.joining, found.persons) == (metric, "better", 800)
    assert verdicts(found)["federated", "baseline"] == "better"
    assert found.federated_share > 0.5
    digests = [score.weights for score in found.models.values()]
    assert digests[:2] == [None, DIGEST]
    assert len(set(digests)) == 4


def test_a_useless_federated_model_is_left_out_and_the_own_one_learns_an_interaction():
    everyone, spec = drawn("auroc", 1000), spec_with(LABELS["auroc"])
    model, found = compared(spec, everyone, lambda x: x[:, 4:].astype(float) * 5)
    assert found.federated_share < 0.1
    assert verdicts(found)["federated", "own"] == "worse"
    assert found.joining == "within chance"
    assert found.models["baseline"].value == 0.5
    assert model.own.stack.weights[1] > 0.7  # That of the trees.
    assert found.models["own"].value > 0.75


def test_a_federated_model_that_knows_the_training_rows_by_heart_gets_no_credit_for_it():
    everyone = drawn("auroc", 900)
    training = everyone.between(0.2, 1)
    known = {
        bytes(everyone.inputs[r]): y for r, y in zip(training.rows, training.labels, strict=True)
    }

    def by_heart(inputs):
        logits = [8 * known[bytes(x)] - 4 if bytes(x) in known else 8 * x[5] for x in inputs]
        return np.outer(logits, [0.0, 1.0])

    _, found = compared(spec_with(LABELS["auroc"], privacy="none"), everyone, by_heart)
    assert found.federated_share < 0.2
    assert found.choosing_persons + found.persons == 180
    assert found.choosing_persons in (60, 61)
    assert found.models["personalised"].value > found.models["own"].value - 0.02


@pytest.mark.parametrize("privacy", ["none", {"epsilon": 2}])
def test_no_label_that_is_scored_changes_the_models(privacy):
    spec, everyone = spec_with(LABELS["auroc"], privacy), drawn("auroc", 200)
    is_scored = np.isin(everyone.rows, scored_holdout(spec, everyone).rows)
    flipped = replace(everyone, labels=np.where(is_scored, 1 - everyone.labels, everyone.labels))
    (first, one), (second, other) = (
        compared(spec, cohort, lambda x: true_outputs("auroc", x)) for cohort in (everyone, flipped)
    )
    assert first.digest == second.digest
    assert one.models["own"].value == pytest.approx(1 - other.models["own"].value)


def test_an_erased_class_is_never_predicted():
    spec, everyone = spec_with(LABELS["accuracy"]), drawn("accuracy", 150)
    remaining = everyone.only(everyone.labels != 2)
    model, _ = compared(spec, remaining, lambda x: true_outputs("accuracy", x), closed=[2])
    assert model.answers(np.array([[0.0, 0.0, 1.0]]), everyone.inputs[:1])[0, 2] == 0


def test_images_and_sequences_get_a_model_of_their_own():
    random, labels = np.random.default_rng(0), np.arange(80) % 2
    images = random.random((80, 1, 8, 8), np.float32) / 2
    images[labels == 1, :, ::2] += 0.5
    tokens = random.integers(2, 4, (80, 4)).astype(np.float32)
    tokens[:, -1] = 2 + labels
    sequence = {"column": "text", "length": 4, "vocabulary": ["a", "b"]}
    for spec, inputs in (
        (spec_with(LABELS["auroc"], model="cnn", image={"shape": [1, 8, 8]}), images),
        (spec_with(LABELS["auroc"], model="transformer", sequence=sequence), tokens),
    ):
        features = features_for(spec.model, spec.data, None)
        own = OwnModel(spec.data, features, cohort_of(labels[:60], inputs), quickly=True)
        assert own.answers(features.of(inputs[60:])).argmax(axis=1).tolist() == [0, 1] * 10


def test_too_few_persons_are_an_error_with_a_remedy():
    spec, everyone = spec_with(LABELS["auroc"]), drawn("auroc", 200)
    with pytest.raises(InputError, match="0 persons of the rarer class"):
        scored_holdout(spec, everyone.only(everyone.labels == 0))
    with pytest.raises(InputError, match="needs 10"):
        compared(spec, everyone.between(0, 0.22), lambda x: true_outputs("auroc", x))
