"""Every command that the coordinator's messages name exists, with the options that they give it."""

import ast
import re
from pathlib import Path

import pytest
import typer

import rescind_coordinator
from rescind.main import app


def named_commands():
    for path in Path(rescind_coordinator.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield from re.findall(r"`rescind ([^`]+)`", node.value)


@pytest.mark.parametrize("line", sorted(set(named_commands())))
def test_a_named_command_exists(line):
    command, words = typer.main.get_command(app), line.split()
    while hasattr(command, "get_command"):
        command = command.get_command(None, words.pop(0))
        assert command is not None
    options = {option for parameter in command.params for option in parameter.opts}
    assert {word for word in words if word.startswith("--")} <= options
