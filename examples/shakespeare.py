"""Turn Tiny Shakespeare into a job: given 16 characters, which comes next? A speaker is a person.

Usage: python examples/shakespeare.py input.txt FOLDER
"""

import csv
import json
import string
import sys
import zlib
from pathlib import Path

LENGTH, SILOS = 16, ("globe", "rose", "swan")
TOKENS = [*string.ascii_lowercase, "_", "."]
"""The letters, `_` for a space, and a full stop for every other character."""


def tokens(speech: str) -> list[str]:
    return [c if c in TOKENS else "." for c in "_".join(speech.lower().split())]


def write(plays: Path, folder: Path) -> None:
    """Write job.yaml and a table for each silo. About one speaker in ten goes to unseen.csv."""
    rows: dict[str, list[list[str]]] = {name: [] for name in (*SILOS, "unseen")}
    for paragraph in plays.read_text(encoding="utf-8").split("\n\n"):
        speaker, _, speech = paragraph.strip().partition(":\n")
        checksum, said = zlib.crc32(speaker.encode()), tokens(speech)
        rows[SILOS[checksum % len(SILOS)] if checksum % 10 else "unseen"] += (
            [speaker, " ".join(said[max(0, end - LENGTH) : end]), said[end]]
            for end in range(1, len(said), 5)
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in rows.items():
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["speaker", "text", "next"], *lines])
    job = {
        "name": "shakespeare",
        "data": {
            "person": "speaker",
            "holdout": 0,
            "sequence": {"column": "text", "length": LENGTH, "vocabulary": TOKENS},
            "label": {"column": "next", "classes": TOKENS},
        },
        "model": {"kind": "transformer", "width": 32},
        "training": {"local_steps": 40, "sample_rate": 1},
        "privacy": "none",
    }
    (folder / "job.yaml").write_text(json.dumps(job, indent=2), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: python examples/shakespeare.py input.txt FOLDER")
    write(*map(Path, sys.argv[1:]))
