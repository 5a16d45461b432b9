"""The model card: what a reader needs before using a model, from the job and the log alone."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rescind_coordinator.jobs.quality import measurements
from rescind_core.kinds.tasks import Purpose
from rescind_crypto.identity import PublicIdentity
from rescind_learning.bundle.files import CURVES
from rescind_learning.job.job import Job
from rescind_learning.labels import label_kind
from rescind_learning.spec.data_spec import Data, Feature
from rescind_learning.spec.job_file import UNLIMITED_TRAININGS
from rescind_ledger.entries.certificate import Certificate, assumption_of
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.coordinator import ModelMade, Restricted, Summed
from rescind_ledger.wording import best_guess, counted, days, short_method_of
from rescind_report.early_end import early_end, rounds_trained


def model_card(job: Job, digest: str, entries: Sequence[Entry], *, weights: int) -> bytes:
    """Return the card as Markdown. `entries` are the job's own, from the log."""
    sections = {
        "Model": _model(job, digest, entries, weights),
        "Inputs": _inputs(job.spec.data),
        **({"Curves": _curves(job.spec.data)} if job.spec.model.kind == "additive" else {}),
        "Quality": _quality(entries, job.spec.data),
        "Privacy": _privacy(job),
        "Erasures": _erasures(entries),
        "Limits": _limits(job),
    }
    body = "".join(
        f"\n## {title}\n\n" + "".join(f"- {line}\n" for line in lines)
        for title, lines in sections.items()
    )
    return f"# {_text(job.spec.name)}\n{body}".encode()


def _model(job: Job, digest: str, entries: Sequence[Entry], weights: int) -> Iterator[str]:
    model, data = job.spec.model, job.spec.data
    kind: str = model.kind
    if model.plugin:
        kind = f"the plug-in {_text(model.plugin.name)}, with the SHA-256 `{model.plugin.sha256}`"
    yield f"Architecture: {kind}. It has {weights:,} trained weights."
    if job.plan.shards > 1:
        yield f"It averages {job.plan.shards} shards, whose rounds are counted together below."
    if model.name:
        trained = f"LoRA adapters of rank {model.lora} and " * bool(model.lora) + "a new last layer"
        yield f"It is {_text(model.name)}, with the digest `{model.sha256}`, and {trained}."
    if model.pretrained:
        frozen = ", ".join(map(_text, model.frozen or ())) or "none"
        yield f"Pretrained weights: SHA-256 `{model.pretrained.sha256}`. Frozen layers: {frozen}."
    yield f"It predicts {_text(data.label_column)}: {_text(label_kind(data).description)}."
    if erased := {e.erased_class for e in entries if isinstance(e, Certificate) and e.erased_class}:
        yield f"It never predicts these erased classes: {', '.join(map(_text, sorted(erased)))}."
    yield from _training(job, entries)
    if ended := early_end(job, entries):
        yield _text(ended)
    yield f"The job's digest: `{digest}`."
    yield f"The signer's fingerprint: `{PublicIdentity(job.coordinator).fingerprint}`."


def _training(job: Job, entries: Sequence[Entry]) -> Iterator[str]:
    """Yield which training the model comes from, and which silos were in its rounds."""
    made = [entry for entry in entries if isinstance(entry, ModelMade)]
    again = next((one for one in reversed(made) if one.method == "retrain" and one.run), None)
    since = entries[entries.index(again) :] if again else entries
    sums = [e for e in since if isinstance(e, Summed) and e.run is None]
    if again:
        sums += (e for e in entries if isinstance(e, Summed) and e.run == again.run)
    rounds = (Purpose.TRAINING, Purpose.RETRAINING, *[Purpose.REPAIR] * bool(again))
    silos = sorted({silo for one in sums if one.purpose in rounds for silo in one.charges})
    how = f"{counted(rounds_trained(entries), 'round')} of {job.spec.training.strategy}"
    yield f"It was trained in {how}, by {', '.join(map(_text, silos))}."
    erased = {entry.erased_silo for entry in entries if isinstance(entry, Certificate)}
    if gone := [silo for silo in silos if silo in erased]:
        yield f"Of those, these were erased since: {', '.join(map(_text, gone))}."
    if refresh := job.spec.refresh:
        source = f"refresh {again.refresh}" if again and again.refresh else "the first training"
        yield (
            f"It comes from {source}. The job trains it again from the start every "
            f"{refresh.every_days:g} days, if anything is new and enough persons have a training "
            "left."
        )


def _inputs(data: Data) -> Iterator[str]:
    if data.image:
        yield f"An image of the shape {data.image.shape}, with pixels {_span(data.image.range)}."
    if sequence := data.sequence:
        yield f"{_text(sequence.column)}: its last {sequence.length} tokens."
    if text := data.text:
        yield f"{_text(text.column)}: its first {text.length} tokens."
    for name, feature in data.features.items():
        yield f"{_text(name)}: {_feature(feature)}."


def _feature(feature: Feature) -> str:
    if (axis := feature.axis) is None:
        prefix = f", by the first {feature.prefix} characters" * bool(feature.prefix)
        return ", ".join(map(_text, feature.levels)) + prefix
    span = f"from {axis.name_of(axis.low)} to {axis.name_of(axis.high)}"
    if dates := feature.days_between:
        span = f"the days between {' and '.join(map(_text, dates))}, {span}"
    return span + ", on a logarithmic scale" * axis.logarithmic


def _curves(data: Data) -> Iterator[str]:
    classes = list(map(_text, data.label.classes))
    output = {
        "classes": f"the log-odds of {classes[1] if len(classes) == 2 else 'each class'}"
        if classes
        else "",
        "number": "the predicted value",
        "survival": "the log-odds of the event in each step",
    }[data.label.kind]
    yield f"![Each feature's effect]({CURVES})"
    yield f"Each plot shows what a feature adds to {output}, beside an average person's."
    yield "A curve has privacy noise, most of all where few persons are, and shows no cause."


def _quality(entries: Sequence[Entry], data: Data) -> Iterator[str]:
    if not (measured := measurements(entries)):
        yield (
            "There is no figure for these weights. One is measured after the first training, each "
            "refresh and each unlearning run, if the job has a holdout and the noise does not "
            "drown it. None is measured after further training, or under a restriction."
        )
        return
    own = measured[-1]
    figures = {"Accuracy": own.accuracy, "AUROC": own.auroc, "Mean absolute error": own.error}
    for name, figure in figures.items():
        if figure:
            yield f"{name}: {figure.value:.4g} ± {figure.margin:.2g}."
    yield "Measured on the holdout. A ± covers the privacy noise only."
    if data.label.time:
        yield "Accuracy is the share of time steps at which the likelier outcome was the true one."
    if own.erasure:
        yield "The figure comes from the check of the latest erasure." + bool(
            data.label.classes
        ) * (
            " That check leaves out the rows of any erased class, and runs before the class's "
            "output is closed."
        )


def _privacy(job: Job) -> Iterator[str]:
    if bound := job.plan.bound:
        yield f"ε = {bound.epsilon:g} at δ = {bound.delta:g}."
        if (times := job.spec.trainings) and times != UNLIMITED_TRAININGS:
            most = counted(times, "training")
            yield f"That covers all of the job's models. A person is in at most {most}."
        yield _unit(job.spec.data)
        yield best_guess(bound)
        yield f"The noise was {job.spec.noise}."
    else:
        yield "None. Nothing limits what this model reveals of a person."
    if assumption := assumption_of(job.plan.allowances, job.start):
        yield assumption


def _unit(data: Data) -> str:
    if data.person:
        unit = f"one person at one silo: all rows there with the same {_text(data.person)}"
    elif data.image:  # Each silo's folder of images says for itself whether it has ids.
        unit = "one image, or one person at a silo whose images have ids"
    else:
        unit = "one row, as the data has no ids. Someone with several rows is protected less"
    return f"The unit of privacy is {unit}."


def _erasures(entries: Sequence[Entry]) -> Iterator[str]:
    issued = {entry.request: entry for entry in entries if isinstance(entry, Certificate)}
    groups = defaultdict[object, list[Certificate]](list)
    for one in issued.values():  # Years of persons take a few lines, whichever refresh served them.
        due = one.exact_by and one.exact_by.date()
        subject = one.unit if one.scope == "person" else one.request
        groups[subject, one.method, bool(one.refresh), one.guarantee, due].append(one)
    yield from map(_erased, groups.values())
    if not issued:
        yield "None so far."
    latest = next((entry for entry in reversed(entries) if isinstance(entry, Restricted)), None)
    if latest and latest.restrictions:
        yield f"Restrictions in force: {len(latest.restrictions)}."
    yield (
        "A later erasure or refresh reaches this copy only if it is in the folder that `rescind "
        "silo model` wrote, where the silo's agent replaces it. Replace any other copy yourself, "
        "when there is a newer model."
    )


def _erased(group: Sequence[Certificate]) -> str:
    one = group[-1]
    name, method = one.erased_class or one.erased_silo, short_method_of(one)
    subject = (
        f"The {one.scope} {_text(name)}" if name else counted(len(group), one.unit or one.scope)
    )
    if (refreshes := len({each.refresh for each in group})) > 1:
        method = f"{refreshes} refreshes"
    due = f", and due to be exact by {one.exact_by:%Y-%m-%d}" if one.exact_by else ""
    return (
        f"{subject}, sealed {days(c.sealed_at for c in group)}, by {method}: {one.guarantee}{due}."
    )


def _limits(job: Job) -> Iterator[str]:
    if job.learns_scaling:
        yield (
            "Its inputs are scaled by statistics of the data that it was trained on. Only an exact "
            "erasure sums those anew."
        )
    yield "It has not been tested by subgroup, nor on data from other sites."
    if job.spec.data.label.classes:
        yield "Clipping and class weights shift probabilities. Check their calibration before use."


def _span(range: tuple[float, float] | None) -> str:
    return "from {:g} to {:g}".format(*range or ())


def _text(name: str) -> str:
    """Escape a user's text, so that it is not read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|#&~!$:@])", r"\\\1", " ".join(name.split()))
