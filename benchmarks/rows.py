"""One silo's time and memory on Diabetes 130, and on ten copies of it with other patients."""

import json
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from benchmarks.accuracy.splits import diabetes_lines
from rescind_coordinator.planning.planner import plan
from rescind_core.kinds.tasks import Purpose
from rescind_learning.models.factory import build_network
from rescind_learning.spec.loader import read_job_file
from rescind_learning.training.dp_sgd import LocalTraining
from rescind_silo.admin.actions import Administrator
from rescind_silo.data.dataset import Dataset
from rescind_silo.data.inspection import describe_file
from rescind_silo.data.rows import read_rows
from rescind_silo.rules.row_filter import Access
from rescind_silo.storage.state_dir import StateDir

JOB = Path(__file__).parents[1] / "examples" / "diabetes.yaml"


def write_copies(path: Path, copies: int) -> int:
    header, lines = diabetes_lines()
    with path.open("w") as file:
        file.write(header)
        for copy in range(copies):
            file.writelines(line.replace(",", f",{copy}-", 1) for line in lines)
    return copies * len(lines)


def load_and_train(path: Path) -> dict[str, float]:
    """Do what the gate does for the job's default training, without the sums."""
    torch.set_num_threads(1)
    spec = read_job_file(JOB)
    planned, network = plan(spec), build_network(spec.model, spec.data)
    mechanism, access = (
        planned.allowances[Purpose.TRAINING].mechanism,
        Access(persons=frozenset(), classes=()),
    )
    silo = Administrator(StateDir.open_or_create(path.with_name(f"{path.name}-silo"), "silo"))
    registration = describe_file(path, spec.data)
    with silo.state_dir.journal.open():
        silo.state_dir.change_settings(datasets={spec.name: registration})
    idle, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    source = read_rows(registration, spec.data)
    dataset = Dataset(source, spec.data, silo.extracts(spec.name).take_in(source), access)
    size, loaded = len(dataset.persons(mechanism.cohort, access)), time.process_time()
    training = LocalTraining(
        network=network, mechanism=mechanism, clip_norm=4, learning_rate=0.5, public_size=size
    )
    weights = network.current()
    for _ in range(planned.rounds):
        weights += training.update(weights, dataset.persons(mechanism.cohort, access))
    return {
        "load_seconds": round(loaded - start, 2),
        "train_seconds": round(time.process_time() - loaded, 2),
        "megabytes": round((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - idle) / 1024),
    }


def measure(copies: int) -> dict[str, float]:
    fresh = multiprocessing.get_context("spawn")  # So that the peak is this run's own.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, fresh) as pool:
        rows = write_copies(path := Path(folder) / "stays.csv", copies)
        return {"rows": rows} | pool.submit(load_and_train, path).result()


if __name__ == "__main__":
    once, tenfold = measure(1), measure(10)
    growth = {key: round(tenfold[key] / once[key], 1) for key in once}
    print(json.dumps({"once": once, "tenfold": tenfold, "growth": growth}))
