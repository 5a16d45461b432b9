"""The demo's federation: scikit-learn's breast-cancer patients, dealt out to four hospitals."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml
from sklearn.datasets import load_breast_cancer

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
    """Patients that no hospital has, so that accuracy on them needs no noise."""
    patient: Person


def prepare(folder: Path) -> Scenario:
    """Write the job and the tables as a user would, so that `simulate` can run them too."""
    cancer = load_breast_cancer()
    names = [name.replace(" ", "_") for name in cancer.feature_names]
    rows = [
        [f"patient-{index + 1:03}", *cancer.data[index], cancer.target_names[cancer.target[index]]]
        for index in np.random.RandomState(0).permutation(len(cancer.data))
    ]
    tables = {"unseen": rows[:UNSEEN]} | {
        hospital: rows[UNSEEN + index :: len(_HOSPITALS)]
        for index, hospital in enumerate(_HOSPITALS)
    }
    for name, table in tables.items():
        text = io.StringIO()
        csv.writer(text).writerows([["patient_id", *names, "diagnosis"], *table])
        _write_once(folder / f"{name}.csv", text.getvalue())

    ranges = np.stack([cancer.data.min(axis=0), cancer.data.max(axis=0)], axis=1).tolist()
    job = {
        "name": "breast-cancer",
        "data": {
            "person": "patient_id",
            "label": {"column": "diagnosis", "classes": ["benign", "malignant"]},
            "features": {name: {"range": ends} for name, ends in zip(names, ranges, strict=True)},
        },
        "model": {"kind": "mlp", "hidden": [64, 32]},
        "privacy": {"epsilon": 4, "delta": 1e-5},
    }
    _write_once(folder / "job.yaml", yaml.safe_dump(job, sort_keys=False, default_flow_style=None))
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
