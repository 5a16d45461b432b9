"""Write the tutorial's CSV files into the current folder. Every patient in them is made up."""

import csv
import math
import random
from collections.abc import Iterable
from pathlib import Path

SEED = 1
HOSPITALS = {"north": (1500, 62), "east": (1200, 58), "south": (900, 66), "west": (600, 55)}
"""Each hospital's number of patients, and their mean age."""
ARRIVALS = 300
"""The patients who are new in north's next extract."""
FEATURES = ("age", "sex", "systolic_bp", "hba1c", "admission")
ADMISSIONS = {"planned": -0.8, "urgent": 0.2, "emergency": 0.9}
"""What each kind of admission adds to the log-odds of a readmission."""
NEW_PATIENTS = ((84, "male", 172, 9.4, "emergency"), (37, "female", 116, 5.2, "planned"))

Row = tuple[object, ...]


def stays(draw: random.Random, patient: str, mean_age: int) -> list[Row]:
    """Return one patient's rows. One patient in five has two stays, and so two rows."""
    age = min(95, max(18, round(draw.gauss(mean_age, 14))))
    sex = draw.choice(("female", "male"))
    rows: list[Row] = []
    for _ in range(2 if draw.random() < 0.2 else 1):
        pressure = round(draw.gauss(110 + 0.4 * age, 16))
        hba1c = round(max(4.0, draw.gauss(6.6, 1.2)), 1)
        admission = draw.choice(tuple(ADMISSIONS))
        log_odds = 0.06 * (age - 65) + 0.03 * (pressure - 135) + 0.9 * (hba1c - 6.6)
        risk = 1 / (1 + math.exp(-log_odds - ADMISSIONS[admission]))
        readmitted = "yes" if draw.random() < risk else "no"
        measured = "" if draw.random() < 0.05 else hba1c
        rows.append((patient, age, sex, pressure, measured, admission, readmitted))
    return rows


def patients(draw: random.Random, hospital: str, numbers: range) -> list[Row]:
    """Return the rows of a hospital's patients with these numbers."""
    _, mean_age = HOSPITALS[hospital]
    ids = (f"{hospital[0].upper()}-{1001 + number}" for number in numbers)
    return [row for patient in ids for row in stays(draw, patient, mean_age)]


def write(path: Path, header: Row, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([header, *rows])
    print(f"Wrote {path.name}")


def main(folder: Path) -> None:
    draw = random.Random(SEED)  # noqa: S311  # Everyone who follows the tutorial gets the same files.
    header, tables = ("patient_id", *FEATURES, "readmitted"), {}
    for hospital, (count, _) in HOSPITALS.items():
        tables[hospital] = patients(draw, hospital, range(count))
    known, _ = HOSPITALS["north"]
    tables["north-next"] = tables["north"] + patients(draw, "north", range(known, known + ARRIVALS))
    for name, rows in tables.items():
        write(folder / f"{name}.csv", header, rows)
    write(folder / "new.csv", FEATURES, NEW_PATIENTS)


if __name__ == "__main__":
    main(Path())
