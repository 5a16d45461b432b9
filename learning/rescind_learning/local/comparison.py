"""Does joining help? The federated, the site's own and the personalised model on the holdout."""

from typing import Literal

import numpy as np

from rescind_core.errors import InputError
from rescind_core.schema import Document
from rescind_learning.local import quality
from rescind_learning.local.cohort import Cohort, Matrix
from rescind_learning.local.quality import Estimate, Interval, Metric
from rescind_learning.local.site_models import Answers, Personalised, choosing_end
from rescind_learning.spec.job_file import Spec

Name = Literal["baseline", "federated", "own", "personalised"]
Verdict = Literal["better", "worse", "within chance"]

_PAIRS: tuple[tuple[Name, Name], ...] = (
    ("personalised", "own"),
    ("federated", "own"),
    ("personalised", "federated"),
    ("federated", "baseline"),
)
_LEAST_PERSONS, _MOST_ROWS = 5, 200_000
_LIMITING: dict[Metric, str] = {"auroc": " of the rarer class", "c_index": " with an event"}


class Score(Interval):
    weights: str | None
    """The digest of the weights that were measured. The baseline has none."""


class Difference(Interval):
    """The first model's figure minus the second's, on the same persons."""

    model: Name
    against: Name
    verdict: Verdict


class Comparison(Document):
    metric: Metric
    confidence: float = quality.CONFIDENCE
    persons: int
    rows: int
    """Both of the holdout that was scored. Figures count rows, and their intervals persons."""
    choosing_persons: int
    """The further persons of the holdout, who chose the personalised model's stack."""
    training_persons: int
    own_model: str
    federated_share: float
    models: dict[Name, Score]
    differences: tuple[Difference, ...]
    joining: Verdict
    """The personalised model against the site's own: what the federation adds."""


def scored_holdout(spec: Spec, everyone: Cohort) -> Cohort:
    """Return the persons that a comparison scores. Raise if they are too few."""
    if not spec.data.holdout:
        raise InputError(
            "The job has no holdout, so the federated model may have learnt from every row here.",
            "Ask the operator for a job with data.holdout above 0. Or score a new labelled file "
            "with `rescind silo predict`, with and without --personalised.",
        )
    holdout = everyone.between(choosing_end(spec), spec.data.holdout).at_most(_MOST_ROWS)
    _require_enough(quality.metric_of(spec.data), holdout)
    return holdout


def compare(
    spec: Spec, everyone: Cohort, model: Personalised, *, federated: Answers, weights: str
) -> Comparison:
    data, own, metric = spec.data, model.own, quality.metric_of(spec.data)
    holdout = scored_holdout(spec, everyone)
    served = holdout.through(federated)
    scored = np.asarray(np.isfinite(served).all(axis=1))  # A plug-in may fail on a row.
    holdout, served = holdout.only(scored), served[scored]
    informative = _require_enough(metric, holdout)
    features = holdout.through(own.features.of)
    answers: dict[Name, Matrix] = {
        "baseline": quality.trivial_answers(data, own.training.labels, len(holdout)),
        "federated": served,
        "own": own.answers(features),
        "personalised": model.answers(served, features),
    }
    found = {name: quality.estimate(data, given, holdout) for name, given in answers.items()}
    digests = {"federated": weights, "own": own.digest, "personalised": model.digest}

    def score(digest: str | None, estimate: Estimate) -> Score:
        is_exact = digest is None and metric != "accuracy"  # A constant ranks exactly half right.
        if metric == "error" or is_exact:
            interval = estimate.interval()
        else:
            interval = estimate.share_interval(informative)
        return Score(**dict(interval) | {"low": max(0, interval.low)}, weights=digest)

    def difference(first: Name, second: Name) -> Difference:
        interval = (found[first] - found[second]).interval()
        verdict: Verdict = "within chance"
        if interval.low > 0 or interval.high < 0:
            verdict = "better" if (interval.value < 0) == (metric == "error") else "worse"
        return Difference(**dict(interval), model=first, against=second, verdict=verdict)

    differences = tuple(difference(*pair) for pair in _PAIRS)
    return Comparison(
        metric=metric,
        persons=holdout.persons,
        rows=len(holdout),
        choosing_persons=everyone.between(0, choosing_end(spec)).persons,
        training_persons=own.training.persons,
        own_model=own.description,
        federated_share=model.federated_share,
        models={name: score(digests.get(name), one) for name, one in found.items()},
        differences=differences,
        joining=differences[0].verdict,
    )


def _require_enough(metric: Metric, holdout: Cohort) -> int:
    if (persons := quality.informative_persons(metric, holdout)) < _LEAST_PERSONS:
        raise InputError(
            f"The site's holdout has {persons} persons{_LIMITING.get(metric, '')} that can be "
            f"scored, and a comparison needs {_LEAST_PERSONS}.",
            "Wait for an extract with more persons, or ask for a job with a larger data.holdout.",
        )
    return persons
