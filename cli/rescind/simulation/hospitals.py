"""The demo's federation: 569 breast-cancer patients, split among four hospitals.

breast_cancer.csv is Breast Cancer Wisconsin (Diagnostic), by W. H. Wolberg, W. N. Street and
O. L. Mangasarian (UCI Machine Learning Repository, CC BY 4.0), shuffled and with made-up ids.
"""

import csv
import io
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np
import yaml

from rescind.targets import Person
from rescind_core.errors import InputError
from rescind_core.private_files import make_folder
from rescind_learning.bundle.model import Bundle
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import read_job_file

UNSEEN = 100
_HOSPITALS = ("north", "east", "south", "west")


@dataclass(frozen=True, kw_only=True)
class Scenario:
    spec: Spec
    files: dict[str, Path]
    unseen: Path
    """The file of patients that no hospital has, so that accuracy on them needs no noise."""
    patient: Person


def prepare(folder: Path) -> Scenario:
    """Write the job and the tables as a user would, so that `simulate` can run them too."""
    source = resources.files(__package__).joinpath("breast_cancer.csv").read_text("utf-8")
    header, *rows = csv.reader(source.splitlines())
    tables = {"unseen": rows[:UNSEEN]} | {
        hospital: rows[UNSEEN + index :: len(_HOSPITALS)]
        for index, hospital in enumerate(_HOSPITALS)
    }
    for name, table in tables.items():
        text = io.StringIO()
        csv.writer(text).writerows([header, *table])
        _write_once(folder / f"{name}.csv", text.getvalue())

    names, values = header[1:-1], np.array([row[1:-1] for row in rows], float)
    ranges = np.stack([values.min(axis=0), values.max(axis=0)], axis=1).tolist()
    job = {
        "name": "breast-cancer",
        "data": {
            "person": "patient_id",
            "label": {"column": "diagnosis", "classes": ["benign", "malignant"]},
            "features": {name: {"range": ends} for name, ends in zip(names, ranges, strict=True)},
        },
        "model": {"kind": "mlp", "hidden": [64, 32]},
        # A hospital has under 100 patients to train on, so a few large batches are enough.
        "training": {"rounds": 10, "sample_rate": 0.4, "local_steps": 8},
        "privacy": {"epsilon": 4, "delta": 1e-5},
        # So few patients bear the noise of two trainings, and not of the usual twelve.
        "refresh": {"times": 2, "every_days": 30},
    }
    if not (folder / "job.yaml").exists():  # A folder keeps the job that it has run.
        _write_once(
            folder / "job.yaml", yaml.safe_dump(job, sort_keys=False, default_flow_style=None)
        )
    return Scenario(
        spec=read_job_file(folder / "job.yaml"),
        files={hospital: folder / f"{hospital}.csv" for hospital in _HOSPITALS},
        unseen=folder / "unseen.csv",
        patient=Person(silo=_HOSPITALS[0], id=tables[_HOSPITALS[0]][0][0]),
    )


def accuracy(model: Path, file: Path) -> float:
    _, right = Bundle.load(model).mark(file)
    return float(right.mean())


def _write_once(path: Path, text: str) -> None:
    if path.exists() and path.read_bytes() != text.encode():
        raise InputError(f"{path} is not the demo's own file.", "Give the demo a new --dir.")
    make_folder(path.parent)
    path.write_bytes(text.encode())
