"""Running `rescind`: in this process where that shows the same, or as a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from rescind.main import app

RESCIND = Path(sys.executable).with_name("rescind")
JOB = """\
name: colours
data:
  person: id
  label: {column: colour, classes: [red, green, blue]}
  features: {u: {range: [-1, 1]}, v: {range: [-1, 1]}}
model: {kind: logistic}
training: {rounds: 3}
privacy: {epsilon: 4, delta: 1e-5}
"""


def rescind(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


def start(*arguments, **environment):
    command, pipe = [RESCIND, *map(str, arguments)], subprocess.PIPE
    return subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, env=os.environ | environment
    )


def silo_options(files):
    return [part for name, path in files.items() for part in ("--silo", f"{name}={path}")]
