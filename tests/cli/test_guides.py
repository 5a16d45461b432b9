"""Follows every `rescind` command in the two guides, with real daemons."""

import json
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

from tests.support.command import JOB, rescind
from tests.support.daemons import daemon, eventually, free_port
from tests.support.data import table_rows

DOCS = Path(__file__).parents[2] / "docs" / "guides"
SILOS = ("north", "east", "south")


class Reader:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        guides = "".join((DOCS / name).read_text() for name in ("operator.md", "silo.md"))
        self.commands = re.findall(r"^rescind (.*)", guides, re.MULTILINE)
        self.followed = []
        self.address = f"127.0.0.1:{free_port()}"

    def line(self, start, party, replacing):
        command = next(
            command for command in self.commands if f"{command} ".startswith(f"{start} ")
        )
        self.followed.append(command)
        command = command.replace("coordinator.example.org:7443", self.address).replace(
            "north.", f"{party}."
        )
        arguments = [replacing.get(word, word) for word in shlex.split(command)]
        return arguments, {"RESCIND_DIR": str(self.folder / party), "RESCIND_CONSOLE": "off"}

    def run(self, start, party="coordinator", *more, patient=False, input=None, **replacing):
        arguments, environment = self.line(start, party, replacing)
        result = (eventually if patient else rescind)(
            *arguments, *more, env=environment, input=input
        )
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def start(self, start, party):
        return self.stack.enter_context(
            daemon(*self.line(start, party, {}), self.folder / f"{party}.log")
        )

    def sign_proposals(self):
        for silo in SILOS:
            (proposal,) = json.loads(self.run("silo status", silo, "--json"))["proposals"]
            assert "Filed: 1" in self.run("silo accept", silo, ID=proposal)
        self.run("operator follow")


def write_files(folder):
    job = JOB.replace("colours", "heart").replace("person: id", "person: patient_id")
    (folder / "heart.yaml").write_text(
        job.replace("[red, green, blue]", "{present: [red], absent: [green, blue]}")
    )
    (folder / "second.yaml").write_text(job.replace("heart", "second"))
    rows = [(f"P-{1000 + n}", *row[1:]) for n, row in enumerate(table_rows("any", 90))]
    lines = [("patient_id", "u", "v", "colour"), *rows]
    (folder / "heart.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def test_the_guides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path)
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        reader.start("coordinator run", "coordinator")
        reader.run("operator invite", patient=True)
        for silo in SILOS:
            reader.run("silo join", silo)
            reader.run("silo register", silo)
            reader.start("silo run", silo)
        digest = reader.run("operator submit").split()[-1]
        refusals(tmp_path)
        for silo in SILOS:
            reader.run("silo approve", silo, "--digest", digest)
        assert len({" ".join(line.split()[:2]) for line in reader.followed}) == 3 + 4
        reader.run("operator follow")
        day_to_day(reader, digest)
        reader.run("silo backup", "north")
        reader.run("coordinator backup")
    for party in ("coordinator", *SILOS):
        logged = [json.loads(line) for line in (tmp_path / f"{party}.log").read_text().splitlines()]
        assert logged[-1]["message"] == "stopped"
    assert "not running" in rescind("operator", "status", "--dir", "coordinator").stderr
    assert rescind("coordinator", "backup", "stopped.zip", "--dir", "coordinator").exit_code == 0
    reader.run("silo restore", "north", restored="north-again")
    assert "won back: 0" in reader.run("silo reconcile", "north", restored="north-again")
    reader.run("coordinator restore")
    assert set(reader.followed) == set(reader.commands)
    assert not any(
        b"P-1042" in path.read_bytes() for path in tmp_path.glob("*/**/*") if path.is_file()
    )


def refusals(folder):
    """What a hurried administrator might type."""
    for arguments, words in (
        (["approve", "heart"], "pass --digest"),
        (["approve", "heart", "--digest", "0" * 64], "does not have the digest"),
        (
            ["register", "other", "heart.csv", "--person", "patient", "--epsilon", 1],
            "columns 'patient'",
        ),
        (["register", "other", "heart.csv", "--epsilon", 1], "--person COLUMN or --rows"),
        (["erase", "--person", "P-1042"], "pass --yes"),
        (["erase", "--person", "P-1042", "--person", "1043", "--yes"], "places of your list: 2"),
        (
            ["register", "again", "heart.csv", "--person", "patient_id", "--epsilon", 1],
            "second cap",
        ),
        (["join", "heart.csv"], "is no invitation"),
        (["join", "east.invitation"], "is for east"),
    ):
        result = rescind("silo", *arguments, "--dir", folder / "north")
        assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


def day_to_day(reader, digest):
    run = reader.run
    run("operator set-user", input="a long enough password\n")
    assert re.search(r"alice +administrator", run("operator status"))
    assert "in service" in run("operator status heart")
    run("operator download")
    assert rescind("predict", "model", "heart.csv", "--out", "predicted.csv").exit_code == 0
    assert digest in run("silo review", "north")
    assert "taken in" in run("silo accept-extract", "north")
    assert re.search("distributed-noise +allowed", run("silo policy", "north"))
    for action in ("restrict", "lift", "erase"):
        assert "Filed: 1" in run(f"silo {action}", "north")
    assert "differential privacy" in " ".join(run("silo receipt", "north", patient=True).split())
    for action in ("restrict", "seal"):
        run(f"operator propose heart {action}")
        reader.sign_proposals()
    run("silo withdraw", "north")
    assert "withdrawn" in run("silo ledger", "north")
    run("silo export", "north")
    assert "clocks agree" in run("silo doctor", "north")
    run("silo health", "north", patient=True)
    run("operator export", **{"2027-01-01": "2020-01-01"})
    assert "the class 'present'" in run("verify")
    assert (
        rescind(
            "operator", "submit", "second.yaml", "--dataset", "heart", "--dir", "coordinator"
        ).exit_code
        == 0
    )
    run("operator pause", heart="second")
    run("operator resume", heart="second")
    run("operator revoke")
    assert (
        json.loads(rescind("silo", "doctor", "--json", "--dir", "south").stdout)["fault"]
        == "revoked"
    )
    run("coordinator health")
