"""Which erasure method serves a request. Silos and the coordinator each work it out here."""

from collections.abc import Mapping
from enum import StrEnum

from rescind_core.errors import InputError
from rescind_crypto.mechanism import Method, Scope
from rescind_learning.models.factory import outline
from rescind_learning.spec.job_file import Spec
from rescind_learning.unlearning import newton


class Loss(StrEnum):
    """What a round of repair aims at. Several methods differ in nothing else."""

    RETAIN = "retain"
    """Training's own objective, in steps so short that everyone's scores stay."""
    OVERWRITE = "overwrite"
    """The labels of the retained rows, in steps that are to overwrite what a silo taught."""
    RECOVER = "recover"
    """The same, after rounds of forgetting."""
    MEND = "mend"
    """The same, after a subtraction, which leaves the model far off."""
    RULE_OUT = "rule-out"
    """The labels, and FedQUIT's teacher on the rows of an erased class."""
    FEDQUIT = "fedquit"
    """That teacher, on the forgotten rows alone."""
    SCRUB = "scrub"
    BAD_TEACHER = "bad-teacher"
    NEWTON = "newton"
    RETRAIN = "retrain"


REREADING: Mapping[Loss, Method] = {
    Loss.FEDQUIT: "fedquit",
    Loss.SCRUB: "scrub",
    Loss.BAD_TEACHER: "bad-teacher",
    Loss.NEWTON: "newton",
}
"""The losses that read an erased person's or silo's rows again, if the request names the method."""

SINGLING_OUT: frozenset[Method] = frozenset({"fedquit", "newton"})
"""In these, only the holder of the forgotten rows adds to a sum, or to one part of it."""


def choose(spec: Spec, scope: Scope, asked: Method | None, *, consented: bool = True) -> Method:
    """Take the request's method or else the job's, where it fits, and otherwise `auto`'s.

    `consented` is false for a silo that the others erase without its signature.
    """
    for method in (asked, None if spec.erasure.method == "auto" else spec.erasure.method):
        if method and not objection(spec, scope, method, consented=consented):
            return method
    return automatic(spec, scope, consented=consented)


def automatic(spec: Spec, scope: Scope, *, consented: bool = True) -> Method:
    preferences: dict[Scope, tuple[Method, ...]] = {
        "person": ("sisa", "fused") if spec.privacy else ("sisa",),
        "class": ("fused",),
        "silo": ("subtract",),
    }
    fitting = (m for m in preferences[scope] if not objection(spec, scope, m, consented=consented))
    return next(fitting, "retrain")


def objection(
    spec: Spec, scope: Scope, method: Method, *, consented: bool = True
) -> InputError | None:
    """Say why a method does not fit a job or a scope."""
    if reason := _reason(spec, scope, method, consented):
        return InputError(
            f"The method {method} does not fit a {scope} in the job {spec.name!r}: {reason}.",
            "Leave the choice to auto, or pick another from docs/erasure-methods.md.",
        )
    return None


def _reason(spec: Spec, scope: Scope, method: Method, consented: bool) -> str | None:
    if method == "retrain":
        return None
    if method == "sisa":
        if not spec.erasure.sharded:
            return "the job must be trained in shards, which erasure.method: sisa asks for"
        return None if scope == "person" else f"a {scope} is in every shard"
    if spec.erasure.sharded:
        return "it would mix the shards, and no later erasure would be exact"
    if method == "subtract":
        if scope != "silo":
            return "only a silo has a running total to subtract"
        if not spec.is_a_sum_of_updates:
            return "it needs the strategy fedavg or fedprox, and each silo's full noise"
        if not (consented or spec.privacy):
            return "without privacy it discloses the silo's updates, so the silo must sign"
        return None
    if spec.privacy and spec.erasure.method == "retrain":
        return "the job keeps its whole reserve for retraining"
    if method in REREADING.values() and not consented:
        return "it needs the silo's own rows, so the silo must sign"
    if method in REREADING.values() and not spec.data.label.classes:
        return "it needs classes, and this job is a regression"
    if method in SINGLING_OUT and spec.noise == "distributed":
        return "a job with shared noise has no sum with one contributor"
    if method == "newton":
        if spec.training.class_weights:
            return "it does not allow for class weights"
        if spec.model.kind != "logistic":
            return "it needs a logistic model"
        if outline(spec.model, spec.data).size > newton.LARGEST_MODEL:
            return f"its Hessian allows at most {newton.LARGEST_MODEL:,} weights"
    return None
