"""`rescind predict`."""

import csv
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import PluginOption, SignerOption, prepare_output
from rescind.output.terminal import errors_explained, note, say
from rescind_core.spreadsheets import escape_formulas
from rescind_learning.spec.cells import number

if TYPE_CHECKING:
    from rescind_learning.bundle.model import Predictions

UnsignedOption = Annotated[
    bool,
    typer.Option(
        "--allow-unsigned",
        help="Also open a model's folder of format 1, which has no signature to check.",
    ),
]


def predict(
    model: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL_DIR",
            help="The model's folder, from `rescind operator download` or `rescind simulate`.",
        ),
    ],
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="The data, or a site file. It needs the model's input columns, and no label.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="OUT.csv", help="The CSV file to write the predictions to.")
    ],
    plugin: PluginOption = None,
    signer: SignerOption = None,
    allow_unsigned: UnsignedOption = False,
) -> None:
    """Use a trained model to predict each row of a file.

    It writes one row for each input row, in the same order: the prediction and, for a classifier,
    each class's probability. It needs no coordinator.
    """
    from rescind_learning.bundle.files import FILES
    from rescind_learning.bundle.model import Bundle, UnscoredError
    from rescind_learning.data.sources.site import locate

    with errors_explained():
        bundle = Bundle.load(model, plugin=plugin, signer=signer, allow_unsigned=allow_unsigned)
        try:
            predictions, unscored = bundle.predict(file), None
        except UnscoredError as error:
            predictions, unscored = error.predictions, error
        read = [file, locate(file).path, *(model / name for name in FILES), *filter(None, [plugin])]
        prepare_output(out, read)
        for text in predictions.notes:
            note(f"Note: {text}")
        with out.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows(_rows(predictions))
        if unscored:
            note(f"Wrote {out}, with empty cells for the rows that have no prediction.")
            raise unscored
    say(f"Wrote {len(predictions.values):,} predictions to {out}.")


def _rows(predictions: "Predictions") -> Iterator[list[str]]:
    # A class name such as -1 is a number, which a spreadsheet does not take for a formula.
    cells = {c: escape_formulas(c) if number(c) is None else c for c in predictions.classes}
    yield ["prediction", *(f"p_{name}" for name in cells)]
    values: Sequence[str | float] = predictions.values
    for value, row in zip(values, predictions.probabilities, strict=True):
        first = cells.get(value, "") if isinstance(value, str) else _figure(value)
        yield [first, *map(_figure, row.tolist())]


def _figure(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.8g}"
