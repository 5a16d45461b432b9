"""`rescind export-onnx`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import PluginOption, SignerOption, prepare_output
from rescind.terminal import errors_explained, say


def export_onnx(
    model: Annotated[Path, typer.Argument(metavar="MODEL_DIR")],
    out: Annotated[Path, typer.Option(metavar="OUT.onnx", help="Where to write the model.")],
    plugin: PluginOption = None,
    signer: SignerOption = None,
) -> None:
    """Write a model as ONNX, after checking that it predicts the same."""
    from rescind_learning.bundle import Bundle
    from rescind_learning.bundle_files import FILES
    from rescind_learning.onnx_export import to_onnx

    with errors_explained():
        exported = to_onnx(Bundle.load(model, plugin=plugin, signer=signer))
        prepare_output(out, [*(model / name for name in FILES), *filter(None, [plugin])])
        out.write_bytes(exported)
    say(f"Wrote {out}. It takes encoded rows, and a later erasure does not reach this copy.")
