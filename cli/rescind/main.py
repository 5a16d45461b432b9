"""The `rescind` command."""

import io
import os
import sys

from rescind.commands import coordinator, operator, silo
from rescind.commands.check import check
from rescind.commands.demo import demo
from rescind.commands.draft import draft
from rescind.commands.export_onnx import export_onnx
from rescind.commands.options import VersionOption, group
from rescind.commands.plan import plan
from rescind.commands.predict import predict
from rescind.commands.simulate import simulate
from rescind.commands.verify import verify

app = group("Federated learning that can be taken back.")


@app.callback()
def _prepare_the_output(version: VersionOption = False) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its core's lines would break the JSON logs.
    # A result that holds an ε must not be lost to a terminal that cannot show one.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


for command in (demo, draft, check, plan, simulate, predict, export_onnx, verify):
    app.command()(command)
for name, party in (("coordinator", coordinator), ("operator", operator), ("silo", silo)):
    app.add_typer(party.app, name=name)
