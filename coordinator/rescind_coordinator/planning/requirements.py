"""What a new job must satisfy before it is planned: a safe threshold and a trainable model."""

from rescind_core.errors import InputError
from rescind_crypto.secagg import threshold
from rescind_learning.job.job import sample_size, sample_threshold
from rescind_learning.models.layout import NO_FILES, ModelFiles
from rescind_learning.spec.job_file import Spec


def choose_threshold(spec: Spec, silos: int) -> int:
    if not 2 <= silos <= threshold.LARGEST_ROSTER:
        raise InputError(
            f"A job needs 2 to {threshold.LARGEST_ROSTER} silos, and this one has {silos}.",
            "Name each of them, as with --silo or in the console. Three or more are best, since a "
            "sum hides an update only among others.",
        )
    chosen = threshold.default_threshold(silos) if spec.threshold is None else spec.threshold
    if not threshold.is_safe(silos, chosen):
        raise InputError(
            f"A threshold of {chosen} is unsafe or impossible for {silos} silos.",
            f"Set threshold between {silos // 2 + 1} and {silos}, or leave it out.",
        )
    size, needed = sample_size(spec, silos), sample_threshold(spec, silos, chosen)
    if (colluders := spec.colluders) > threshold.tolerated_colluders(size, needed):
        raise InputError(
            f"Distributed noise cannot allow for {colluders} of {size} silos colluding, at a "
            f"threshold of {needed}.",
            "It needs twice the threshold above silos plus colluders, and a threshold at least 2 "
            "above the colluders. Raise threshold, lower privacy.colluders, or use noise: local.",
        )
    return chosen


def make_model_files(spec: Spec, code: bytes | None, weights: bytes | None) -> ModelFiles:
    """Return the model's code and initial weights. Refuse a model that DP-SGD cannot train."""
    model, data = spec.model, spec.data
    if (named := model.pretrained.file if model.pretrained else model.name) and weights is None:
        raise InputError(
            f"The coordinator does not have the pretrained weights {named}.",
            "In the console, upload them under the job's form. `rescind operator submit` passes "
            "on those that the job file names. Unused weights are kept for an hour.",
        )
    if not model.has_initial_weights_file:
        return NO_FILES
    from rescind_learning.models.factory import make_initial_weights  # Both import torch.
    from rescind_learning.training.validation import require_trainable

    files = ModelFiles(code=code, start=make_initial_weights(model, data, code, weights))
    require_trainable(model, data, files)
    return files
