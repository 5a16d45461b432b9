"""`rescind export-onnx`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import PluginOption, SignerOption, prepare_output
from rescind.commands.predict import ModelArgument, UnsignedOption
from rescind.output.terminal import errors_explained, say
from rescind_core.errors import RescindError
from rescind_core.private_files import overwrite


def export_onnx(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="OUT.onnx", help="The ONNX file to write.")],
    plugin: PluginOption = None,
    signer: SignerOption = None,
    allow_unsigned: UnsignedOption = False,
) -> None:
    """Write a model as an ONNX file, after checking that it predicts the same.

    It needs the onnx extra: pip install '.[onnx]'
    """
    with errors_explained():
        _require_the_extra()
        from rescind_learning.bundle.files import paths_of
        from rescind_learning.bundle.model import Bundle
        from rescind_learning.bundle.onnx_export import to_onnx

        bundle = Bundle.load(model, plugin=plugin, signer=signer, allow_unsigned=allow_unsigned)
        exported = to_onnx(bundle)
        prepare_output(out, [*paths_of(model), *filter(None, [plugin])])
        if out.is_file():
            overwrite(out)  # It may hold an erased model, which truncating leaves on the disk.
        out.write_bytes(exported)
    say(f"Wrote {out}. It takes encoded rows, and a later erasure does not reach this copy.")


def _require_the_extra() -> None:
    if missing := [name for name in ("onnx", "onnxscript") if find_spec(name) is None]:
        raise RescindError(
            f"Exporting to ONNX needs {' and '.join(missing)}, which Rescind does not install by "
            "default.",
            "In Rescind's source folder, run: pip install '.[onnx]'",
        )
