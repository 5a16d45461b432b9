"""The `rescind` command."""

import io
import sys

import typer

from rescind.commands.check import check
from rescind.commands.demo import demo
from rescind.commands.draft import draft
from rescind.commands.export_onnx import export_onnx
from rescind.commands.plan import plan
from rescind.commands.predict import predict
from rescind.commands.simulate import simulate
from rescind.commands.verify import verify

app = typer.Typer(
    help="Federated learning that can be taken back.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _survive_any_locale() -> None:
    """A result that holds an ε must not be lost to a terminal that cannot show one."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


for command in (demo, draft, check, plan, simulate, predict, export_onnx, verify):
    app.command()(command)
