"""`rescind predict`."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import PluginOption, SignerOption, prepare_output
from rescind.terminal import errors_explained, note, say
from rescind_learning.cells import number

if TYPE_CHECKING:
    from rescind_learning.bundle import Predictions


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL_DIR")],
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    out: Annotated[Path, typer.Option(metavar="OUT.csv", help="Where to write the predictions.")],
    plugin: PluginOption = None,
    signer: SignerOption = None,
) -> None:
    """Predict each row of a file. It needs no federation and no label column."""
    from rescind_learning.bundle import Bundle
    from rescind_learning.bundle_files import FILES
    from rescind_learning.sources.site import locate

    with errors_explained():
        predictions = Bundle.load(model, plugin=plugin, signer=signer).predict(file)
        read = [file, locate(file).path, *(model / name for name in FILES), *filter(None, [plugin])]
        prepare_output(out, read)
        for text in predictions.notes:
            note(f"Note: {text}")
        with out.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows(_rows(predictions))
    say(f"Wrote {len(predictions.values):,} predictions to {out}.")


def _rows(predictions: "Predictions") -> Iterator[list[str]]:
    cells = {name: _inert(name) for name in predictions.classes}
    yield ["prediction", *(f"p_{name}" for name in cells)]
    for value, row in zip(predictions.values, predictions.probabilities, strict=True):
        first = cells[value] if isinstance(value, str) else f"{value:.8g}"
        yield [first, *(f"{p:.8g}" for p in row.tolist())]


def _inert(text: str) -> str:
    """Keep a spreadsheet from running a class's name as a formula. A number such as -1 is safe."""
    return f"'{text}" if text.lstrip()[0] in "=+-@" and number(text) is None else text
