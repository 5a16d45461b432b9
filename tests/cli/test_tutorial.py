"""Runs the tutorial's commands as the page gives them, and compares the output that it shows.

In shown output, `...` stands for any text. White space does not count. From the first simulation
on, neither do the values of numbers, digests and dates, as they depend on fresh keys and noise.
"""

import calendar
import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
GAP = "..."
VARYING = re.compile(
    r"\b[0-9a-f]{32,}\b|\d+(?:,\d{3}\b)*(?:\.\d+)?(?:e-\d+)?"
    rf"|\b(?:{'|'.join(calendar.month_name[1:])})\b"
)


def steps(name):
    """Return each block of commands on a page, with the output that is shown below it."""
    page = (DOCS / name).read_text("utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    return [
        (text, following if next_kind == "text" else "")
        for (kind, text), (next_kind, following) in pairwise([*blocks, ("", "")])
        if kind == "sh"
    ]


def differences(shown, printed, *, exact):
    """Return each shown line that is missing, and any printed text that the page passes over."""

    def plain(text):
        return " ".join((text if exact else VARYING.sub("#", text)).split())

    found, rest, may_skip = [], plain(printed), False
    for line in shown.splitlines():
        for number, part in enumerate(map(plain, line.split(GAP))):
            may_skip = may_skip or number > 0
            if not part:
                continue
            if part not in rest:
                found.append(f"shown, but not printed: {line.strip()}")
                may_skip = True
                break
            skipped, _, rest = rest.partition(part)
            if skipped.strip() and not may_skip:
                found.append(f"printed, but not shown: {skipped.strip()}")
            may_skip = False
    if rest.strip() and not may_skip:
        found.append(f"printed, but not shown: {rest.strip()}")
    return found


def follow(name, chosen, folder):
    """Run the chosen steps of a page, and fail with all that differs."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONUNBUFFERED": "1",  # Keeps results and notes in the order that a terminal shows.
        "PYTHONUTF8": "1",
    }
    reports, exact = [], True
    for commands, shown in chosen:
        exact = exact and "rescind simulate" not in commands
        done = subprocess.run(
            ["bash", "-e", "-c", commands],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=180,
        )
        assert done.returncode == int(shown.startswith("Error:")), f"{commands}\n{done.stdout}"
        if found := differences(shown, done.stdout, exact=exact):
            reports.append("\n".join([f"$ {commands}", *found, "\nIt printed:", done.stdout]))
    if reports:
        pytest.fail("\n".join([f"docs/{name} is out of date.\n", *reports]), pytrace=False)


def test_the_tutorial(tmp_path):
    (setup, _), *rest = steps("tutorial.md")
    # The test's own environment stands in for the installation.
    assert setup.startswith("make install\n")
    folder = tmp_path / re.search(r"&& cd (\S+)", setup)[1]
    folder.mkdir(parents=True)
    (tmp_path / "docs").symlink_to(DOCS)
    follow("tutorial.md", rest, folder)

    assert "N-1042," in (folder / "north.csv").read_text()
    (receipt,) = (folder / "run/silos/north/receipts").glob("*.txt")
    assert "This replaces the receipt" in " ".join(receipt.read_text().split())
    kept = [path for path in (folder / "run").rglob("*") if path.is_file()]
    assert [path for path in kept if b"N-1042" in path.read_bytes()] == []
    tenth = (folder / "run/audit/ledgers/north.jsonl").read_text().splitlines()[9]
    assert '"purpose":"training"' in tenth


def test_the_plan_that_the_data_scientists_guide_explains(tmp_path):
    guide = "guides/data-scientist.md"
    (job,) = (step for step in steps("tutorial.md") if step[0].startswith("cat > job.yaml"))
    (plan,) = (step for step in steps(guide) if step[0].startswith("rescind plan"))
    follow(guide, [job, plan], tmp_path)


@pytest.mark.parametrize(
    ("shown", "exact", "expected"),
    [
        ("rounds 10\nε = 1.72\ndone", True, []),
        ("...\nε = ...", True, []),
        ("rounds 3\nε = 0.5\ndone", False, []),
        ("rounds 3\nε = 1.72\ndone", True, ["shown, but not printed: rounds 3"]),
        ("rounds 10\nδ = 1.72\ndone", False, ["shown, but not printed: δ = 1.72"]),
        ("rounds 10\ndone", True, ["printed, but not shown: ε = 1.72"]),
        ("rounds 10\nε = 1.72", True, ["printed, but not shown: done"]),
        ("...\ndone\n...\nrounds 10", True, ["shown, but not printed: rounds 10"]),
    ],
)
def test_the_comparison_names_what_differs(shown, exact, expected):
    assert differences(shown, "rounds   10\nε = 1.72\ndone\n", exact=exact) == expected
