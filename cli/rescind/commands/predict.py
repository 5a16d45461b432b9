"""`rescind predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import PluginOption, SignerOption, prepare_output
from rescind.output.terminal import errors_explained, note, say

if TYPE_CHECKING:
    from rescind_learning.bundle.model import Bundle

ModelArgument = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="The model's folder or ZIP file, from the console, `rescind operator download` or "
        "`rescind simulate`.",
    ),
]
FileArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="The data, or a site file. It needs the model's input columns, and no label.",
    ),
]
PredictionsOption = Annotated[
    Path, typer.Option(metavar="OUT.csv", help="The CSV file to write the predictions to.")
]
KeepOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        help="Copy this column of FILE, such as the id, to the front of the output. Repeat the "
        "option for each column.",
    ),
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(
        metavar="P",
        help="For a model of two classes: predict the second wherever its probability is at least "
        "P. By default it is the model's own threshold: 0.5, unless its job chose another.",
    ),
]
ReasonsOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        help="For an additive or linear model: also write the N features that speak most for each "
        "row's prediction, with their effects.",
    ),
]
UnsignedOption = Annotated[
    bool,
    typer.Option(
        "--allow-unsigned",
        help="Also open a model's folder of format 1, which has no signature to check.",
    ),
]


def predict(
    model: ModelArgument,
    file: FileArgument,
    out: PredictionsOption,
    keep: KeepOption = None,
    threshold: ThresholdOption = None,
    reasons: ReasonsOption = None,
    plugin: PluginOption = None,
    signer: SignerOption = None,
    allow_unsigned: UnsignedOption = False,
) -> None:
    """Use a trained model to predict each row of a file.

    It writes one row for each input row, in the same order: any kept columns, the prediction and,
    for a classifier, each class's probability. For survival it writes the risk, and the chance of
    survival at each step of the time grid. It needs no coordinator.
    """
    from rescind_learning.bundle.files import paths_of
    from rescind_learning.bundle.model import Bundle

    with errors_explained():
        bundle = Bundle.load(model, plugin=plugin, signer=signer, allow_unsigned=allow_unsigned)
        protected = [*paths_of(model), *filter(None, [plugin])]
        predict_file(
            bundle,
            file,
            out,
            keep=keep,
            threshold=threshold,
            reasons=reasons or 0,
            protected=protected,
        )


def predict_file(
    bundle: "Bundle",
    file: Path,
    out: Path,
    *,
    keep: Sequence[str] | None,
    threshold: float | None,
    reasons: int,
    protected: Sequence[Path],
) -> None:
    """Predict each row of `file`, write the CSV file `out`, and print the notes and the result.

    `out` may be neither the data nor a `protected` path. If the model fails on some rows, the
    others are written before the error is raised.
    """
    from rescind.output.predictions import require_free_names, write_predictions
    from rescind_learning.bundle.model import UnscoredError
    from rescind_learning.data.sources.site import locate

    require_free_names(keep or (), bundle, reasons)
    try:
        predictions = bundle.predict(file, keep=keep or (), threshold=threshold, reasons=reasons)
        unscored = None
    except UnscoredError as error:
        predictions, unscored = error.predictions, error
    prepare_output(out, [file, locate(file).path, *protected])
    for text in predictions.notes:
        note(f"Note: {text}")
    write_predictions(out, predictions)
    if unscored:
        note(f"Wrote {out}, with empty cells for the rows that have no prediction.")
        raise unscored
    say(f"Wrote {len(predictions.values):,} predictions to {out}.")
