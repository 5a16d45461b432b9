"""The model card: what a reader needs before using a model, from the job and the log alone."""

import re
from collections.abc import Iterator, Sequence

from rescind_crypto.identity import PublicIdentity
from rescind_learning.data_spec import Data
from rescind_learning.job import Job
from rescind_ledger.certificate import Certificate, assumption_of
from rescind_ledger.chain import Entry
from rescind_ledger.coordinator_entries import Evaluated, ModelMade, Restricted


def model_card(job: Job, digest: str, entries: Sequence[Entry], *, weights: int) -> bytes:
    """`entries` are the job's own, from the log."""
    sections = {
        "Model": _model(job, digest, entries, weights),
        "Inputs": _inputs(job.spec.data),
        "Quality": _quality(entries),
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
    if model.pretrained:
        frozen = ", ".join(map(_text, model.frozen or ())) or "none"
        yield f"Pretrained weights: SHA-256 `{model.pretrained.sha256}`. Frozen layers: {frozen}."
    answers = ", ".join(map(_text, data.label.classes)) or f"a number {_span(data.label.range)}"
    yield f"It predicts {_text(data.label_column)}: {answers}."
    rounds = sum(e.rounds for e in entries if isinstance(e, ModelMade) and not e.requests)
    silos = ", ".join(map(_text, job.roster))
    yield f"It was trained in {rounds} rounds of {job.spec.training.strategy}, by {silos}."
    yield f"The job's digest: `{digest}`."
    yield f"The signer's fingerprint: `{PublicIdentity(job.coordinator).fingerprint}`."


def _inputs(data: Data) -> Iterator[str]:
    if data.image:
        yield f"An image of the shape {data.image.shape}, with pixels {_span(data.image.range)}."
    if sequence := data.sequence:
        yield f"{_text(sequence.column)}: its last {sequence.length} tokens."
    for name, feature in data.features.items():
        categories = ", ".join(map(_text, feature.categories or ()))
        yield f"{_text(name)}: {categories or _span(feature.range)}."


def _quality(entries: Sequence[Entry]) -> Iterator[str]:
    found = next((entry for entry in entries if isinstance(entry, Evaluated)), None)
    figures = found and {
        "Accuracy": found.accuracy,
        "AUROC": found.auroc,
        "Mean absolute error": found.error,
    }
    measured = {name: figure for name, figure in (figures or {}).items() if figure}
    for name, figure in measured.items():
        yield f"{name}: {figure.value:.4g} ± {figure.margin:.2g}."
    if measured:
        yield "These are from the holdout, before any erasure. A ± covers the privacy noise only."
    else:
        yield "None was measured: there was no holdout, or the noise drowned the figures."


def _privacy(job: Job) -> Iterator[str]:
    if bound := job.plan.bound:
        person = "all rows with one id at one silo, or one row where there are no ids"
        yield f"ε = {bound.epsilon:g} at δ = {bound.delta:g} for each person: {person}."
        yield f"The noise was {job.spec.noise}."
    else:
        yield "None. Nothing limits what this model reveals of a person."
    if assumption := assumption_of(job.plan.allowances, job.start):
        yield assumption


def _erasures(entries: Sequence[Entry]) -> Iterator[str]:
    issued = {entry.request: entry for entry in entries if isinstance(entry, Certificate)}
    for one in issued.values():
        name = one.erased_class or one.erased_silo
        what = f"The {one.scope} {_text(name)}" if name else "A person"
        yield f"{what}, on {one.sealed_at:%Y-%m-%d}, by {one.method}: {one.guarantee}."
    if not issued:
        yield "None so far."
    latest = next((entry for entry in reversed(entries) if isinstance(entry, Restricted)), None)
    if latest and latest.restrictions:
        yield f"Restrictions in force: {len(latest.restrictions)}."
    yield "A later erasure does not reach this copy. Replace it when there is a newer model."


def _limits(job: Job) -> Iterator[str]:
    yield "It has not been tested by subgroup, nor on data from other sites."
    if job.spec.data.label.classes:
        yield "Clipping and class weights shift probabilities. Calibrate them before use."


def _span(range: tuple[float, float] | None) -> str:
    return "from {:g} to {:g}".format(*range or ())


def _text(name: str) -> str:
    """Keep a user's words from being read as Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|#&~!$:@])", r"\\\1", " ".join(name.split()))
