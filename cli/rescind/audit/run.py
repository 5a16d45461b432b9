"""An audit from start to end."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rescind.audit import planting
from rescind.audit.folder import RESULT, require_no_party, scratch_in
from rescind.audit.guesses import Guesser
from rescind.audit.model_attack import Models, attack_models
from rescind.audit.release_attack import attack_releases
from rescind.audit.result import Result
from rescind.audit.watched_layer import room_in_the_last_layer
from rescind.output.terminal import live_progress, note
from rescind.simulation.model_options import ModelOptions
from rescind_coordinator.planning import planner
from rescind_coordinator.planning.requirements import choose_threshold, make_model_files
from rescind_core.errors import InputError, RescindError
from rescind_core.private_files import write_private
from rescind_learning.models.devices import require_device
from rescind_learning.models.layout import ModelFiles
from rescind_learning.models.outline import outline
from rescind_learning.spec.job_file import Spec
from rescind_ledger.export.layout import require_silo_names
from rescind_silo.data.inspection import check_file, describe_file

_RISK_FOR_RELEASES, _RISK_FOR_A_MODEL = 0.03, 0.01
_CONFIDENCE = 1 - _RISK_FOR_RELEASES - 2 * _RISK_FOR_A_MODEL
"""That all three bounds hold together."""
_DELTA_WITHOUT_PRIVACY = 1e-5
_MOST_IN_A_MODEL = 300  # More would crowd out a small job's real rows.
_FEWEST = 30


def run(
    spec: Spec, files: Mapping[str, Path], folder: Path, options: ModelOptions, *, canaries: int
) -> Result:
    """Attack the job's releases and its model, and leave only the result in the folder."""
    require_no_party(folder)
    require_silo_names([*files, planting.SILO])
    require_device(options.device)
    _require_auditable(spec)
    planner.plan(spec, options.code)
    choose_threshold(spec, max(2, len(files)))
    make_model_files(spec, options.code, options.pretrained)
    count = min(canaries, _room(spec, options) or canaries)
    registrations = {silo: describe_file(path, spec.data) for silo, path in files.items()}
    for registration in registrations.values():
        for text in check_file(registration, spec.data):
            note(f"Note: {text}")

    delta = spec.privacy.delta if spec.privacy else _DELTA_WITHOUT_PRIVACY
    with scratch_in(folder) as scratch, live_progress() as show:
        show("planting canaries", 0, 0)
        releases = attack_releases(
            scratch / "releases",
            spec,
            registrations,
            options,
            count=count,
            guesser=Guesser(delta=delta, risk=_RISK_FOR_RELEASES),
            show=show,
        )
        result = Result(
            job=spec.name,
            epsilon_claimed=spec.privacy.epsilon if spec.privacy else None,
            delta=delta,
            confidence=round(_CONFIDENCE, 6),
            releases=releases,
            models=Models(),
        )
        try:
            models = attack_models(
                scratch / "models",
                spec,
                registrations,
                options,
                count=min(canaries, _MOST_IN_A_MODEL),
                guesser=Guesser(delta=delta, risk=_RISK_FOR_A_MODEL),
                show=show,
            )
            result = replace(result, models=models)
        except RescindError as error:
            if result.verdict != "violated":  # A faulty build may well fail to train, too.
                raise
            note(f"Note: the model was not attacked. {error.cause}")
        write_private(folder / RESULT, json.dumps(result.as_json(), indent=2).encode() + b"\n")
    return result


def _require_auditable(spec: Spec) -> None:
    if not spec.trains:
        raise InputError(
            "The job is for statistics only, and an audit attacks training.",
            "Lower statistics.share below 1, or audit another job.",
        )
    if spec.data.features and spec.model.has_initial_weights_file:
        raise InputError(
            "An audit adds inputs to a table's model, which a plug-in or pretrained weights do "
            "not allow.",
            "Audit a copy of the job with `model: {kind: mlp}`. It has the same gate and the same "
            "code for noise.",
        )
    if spec.erasure.sharded and spec.rounds < 2:
        raise InputError(
            "A job with shards needs at least 2 rounds for an audit.", "Raise training.rounds."
        )


def _room(spec: Spec, options: ModelOptions) -> int | None:
    """Return how many canaries the attack on the releases can tell apart, or None for any."""
    if spec.data.features:
        return None
    layout = outline(spec.model, spec.data, files=ModelFiles(code=options.code))
    if (room := room_in_the_last_layer(spec, layout)) < _FEWEST:
        raise InputError(
            "The model's last layer is too small for an audit to tell canaries apart in it.",
            "Audit a copy of the job whose model ends in a linear layer with 64 inputs or more.",
        )
    return room
