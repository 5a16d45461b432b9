"""A new job learns what a blank cell means, and a stored job reads it as its format did."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import rescind
from rescind_coordinator.planning.requirements import make_model_files
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.inputs import TableInputs
from rescind_learning.data.persons import Examples
from rescind_learning.data.public_inputs import parse_inputs, serialise_inputs
from rescind_learning.data.sources import read_source
from rescind_learning.job.job import Job
from rescind_learning.models.blanks import blank_at_random
from rescind_learning.models.factory import build_network
from rescind_learning.spec.loader import parse_job
from rescind_proto import pb
from tests.support import command
from tests.support.data import person_id, table_spec, write_table
from tests.support.desk import Desk
from tests.support.models import write_bundle

STORED = Path(__file__).parents[2] / "stored"
NEW = parse_job(command.JOB)


def test_blanking_a_column_that_had_no_blanks_in_training_raises_no_alarms(tmp_path):
    """Most rows have a u near its lowest, and the few with a u above −0.5 are ill."""
    values = np.minimum(1, np.random.default_rng(0).exponential(0.2, 3000) - 1).round(3)
    rows = [
        (person_id("bern", n), u, 0, "ill" if u > -0.5 else "well") for n, u in enumerate(values)
    ]
    job = command.JOB.replace("red, green, blue", "well, ill").replace("rounds: 3", "rounds: 10")
    desk = Desk(tmp_path, parse_job(job), rows).start()
    for _ in range(10):
        desk.weights[: desk.network.trained] += desk.ask(training=pb.Erasure()).astype(np.float32)

    def alerts(rows):
        source = read_source(write_table(tmp_path / "new.csv", rows), desk.spec.data)
        inputs = Encoder(source, desk.spec.data).inputs()
        return int(desk.network.logits(desk.weights, inputs).argmax(dim=1).sum())

    blanked = [(id, u if n % 10 else "", *rest) for n, (id, u, *rest) in enumerate(rows)]
    assert alerts(rows) > 30
    assert 0.8 < alerts(blanked) / alerts(rows) <= 1


def test_a_cell_that_training_blanks_is_encoded_as_one_that_is_blank():
    features = {"u": {"range": [0, 1]}, "ward": {"categories": [1, 2, 3]}, "v": {"range": [0, 1]}}
    data = table_spec(data={"features": features, "blanks": "learn"}).data
    cells, rows = np.tile(np.array([0.5, 2, np.nan], np.float32), (2000, 1)), np.arange(2000)
    batch = Examples(inputs=TableInputs(cells, data)[rows], labels=rows, forget=rows < 0)
    assert batch.inputs[0].tolist() == [0.5, 0, 0, 1, 0, 0, 0, 2]
    inputs = blank_at_random(batch, data).inputs
    blank = inputs[:, -3:] > 0
    assert blank.mean(axis=0) == pytest.approx([0.03, 0.03, 1], abs=0.015)
    cells[blank] = np.nan
    assert inputs.dtype == np.float32
    assert (inputs == TableInputs(cells, data)[rows]).all()


def test_predict_says_how_many_cells_were_blank(tmp_path):
    model = rescind.load(write_bundle(tmp_path, NEW))
    assert json.loads((tmp_path / "encoding.json").read_text())["format"] == 3
    (note,) = model.predict({"u": [0.5, None, None], "v": [0, 0, 0]}).notes
    assert "'u': 2 of 3 values are blank" in note


def test_a_stored_model_keeps_its_inputs_and_says_what_it_takes_a_blank_for():
    model = rescind.load(STORED / "format1" / "model", allow_unsigned=True)
    rows = {"u": [0.5, None], "v": [1, 1]}
    assert model.encode(rows).tolist() == [[0.5, 1], [0, 1]]
    assert "middle of its range" in model.predict(rows).notes[-1]


@pytest.mark.parametrize("format", ["format1", "format2"])
def test_a_stored_job_keeps_its_inputs_and_is_still_that_of_its_file(format):
    document = next((STORED / format / "state" / "silos").glob("*/jobs/*/job.json")).read_bytes()
    job, written = Job.model_validate_json(document), json.loads(document)["spec"]
    spec = type(NEW).model_validate(written)
    assert (job.spec.data.input_shape, spec.data.input_shape) == ((2,), (4,))
    assert job.is_for(spec, job.roster)
    assert job.differences(spec.model_copy(update={"threshold": 2})) == ["threshold"]
    public = serialise_inputs(np.array([[0.5, 0, 0, 2]], np.float32))
    assert parse_inputs(public, job.spec.data).tolist() == [[0.5, 0]]


def test_pretrained_weights_for_the_values_alone_start_as_they_were():
    spec = parse_job(command.JOB.replace("logistic", "logistic, pretrained: old.safetensors"))
    old = {"output.weight": torch.rand(3, 2), "output.bias": torch.rand(3)}
    parts = make_model_files(spec, None, safetensors.torch.save(old))
    weight = build_network(spec.model, spec.data, files=parts).module.output.weight
    assert weight.equal(torch.cat([old["output.weight"], torch.zeros(3, 2)], dim=1))
