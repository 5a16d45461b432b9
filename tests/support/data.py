"""Small made-up datasets, and jobs for them."""

import numpy as np

from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.training_spec import Training

SILOS = ("bern", "chur", "genf", "zug")
TRIO = SILOS[:3]  # The fewest that a job can have. A fourth is for tests that lose one.
CENTRES = {"red": (-0.6, -0.4), "green": (0.6, -0.4), "blue": (0.0, 0.6)}


def table_spec(**changes):
    data = {
        "person": "id",
        "blanks": "middle",  # Two unscaled inputs, so that tests can write weights by hand.
        "scaling": "declared",
        "label": {"column": "colour", "classes": list(CENTRES)},
        "features": {"u": {"range": [-1, 1]}, "v": {"range": [-1, 1]}},
    }
    spec = Spec.model_validate(
        {
            "name": "colours",
            "model": {"kind": "logistic"},
            "training": {"rounds": 3},
            "privacy": {"epsilon": 4, "delta": 1e-5},
            "erasure": {"rounds": 2},
            **changes,
            "data": data | changes.get("data", {}),
        }
    )
    if spec.privacy is None or spec.noise != "local":
        return spec
    # The default of 20 steps a round would take most of the tests' time. `None` asks for it.
    quick = {"local_steps": 4, "sample_rate": 0.25} | spec.training.model_dump(exclude_unset=True)
    return spec.model_copy(update={"training": Training(**quick)})


def person_id(silo, number):
    return f"PERSON-{silo}-{number:05}"


def table_rows(silo, persons):
    colours = [list(CENTRES)[number % 3] for number in range(persons)]
    centres = np.reshape([CENTRES[colour] for colour in colours], (persons, 2))
    points = np.random.default_rng(list(silo.encode())).normal(centres, 0.12).round(4).tolist()
    return [
        (person_id(silo, number), *point, colour)
        for number, (point, colour) in enumerate(zip(points, colours, strict=True))
    ]


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [("id", "u", "v", "colour"), *rows]
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return path


def write_tables(folder, silos=SILOS, persons=300):
    return {s: write_table(folder / "data" / f"{s}.csv", table_rows(s, persons)) for s in silos}
