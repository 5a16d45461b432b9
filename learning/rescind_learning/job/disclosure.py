"""What a job takes out of a silo and who could read it, in words, from its real settings."""

from collections.abc import Iterator
from typing import NamedTuple

from rescind_crypto.mechanism import Allowance, Purpose, every_part
from rescind_crypto.secagg.threshold import tolerated_colluders
from rescind_learning.job.job import Job

_WHAT = {
    Purpose.SIZE: "The number of persons",
    Purpose.STATISTICS: "Counts, means and histograms",
    Purpose.TRAINING: "Updates of the model",
    Purpose.EVALUATION: "Counts of right and wrong answers",
    Purpose.RANKING: "For an erasure: a ranking of the layers",
    Purpose.REPAIR: "For an erasure: updates of the repair",
    Purpose.RETRAINING: "For an erasure: updates of a new training",
    Purpose.CHECK: "For an erasure: counts before and after",
}


class Disclosure(NamedTuple):
    what: str
    protection: str
    reader: str


def disclosures(job: Job) -> Iterator[Disclosure]:
    hidden = "masked" if job.spec.aggregation == "masking" else "encrypted with CKKS"
    decryptors = "" if job.spec.aggregation == "masking" else " and the silos that decrypt"
    for purpose, what in _WHAT.items():
        if (allowance := job.plan.allowances.get(purpose)) is None:
            continue
        most = sum(one.times or 0 for *_, one in every_part({purpose: allowance}))
        times = {0: "", 1: ", once"}.get(most, f", at most {most} times")
        if purpose is Purpose.SIZE:
            yield Disclosure(what + times, _noise(allowance), "Every party")
        else:
            silos = job.sample_threshold if purpose is Purpose.TRAINING else job.quorum(purpose)
            reader = f"The coordinator{decryptors}, in a sum over at least {silos} silos"
            yield Disclosure(what + times, f"{_noise(allowance)}; {hidden}", reader)
    if job.keeps_totals:
        yield Disclosure(
            "If a silo is erased: the total of the updates so far",
            f"Made of the updates above; {hidden}",
            "The coordinator, in a sum, from which the erased silo's total follows",
        )
    yield Disclosure(
        "The ledger: approvals, charges, requests and refusals",
        "Signed. It holds no row, and no person's id",
        "The coordinator, and readers of an export",
    )


def caveats(job: Job) -> Iterator[str]:
    """Say who must work together to learn more than the sums."""
    silos, needed = job.sample_size, job.sample_threshold
    if job.plan.bound is None:
        yield "This job has no differential privacy. Nothing limits what it reveals of a person."
        yield (
            "By repeating a sum without one silo, the coordinator alone could estimate its update."
        )
    if needed < 3:
        yield "In a sum of two silos, each can work out the other's update."
    if job.spec.aggregation == "ckks":
        yield "The coordinator and any one silo could together read each silo's update."
    else:
        allies = tolerated_colluders(silos, needed) + 1
        yield (
            f"To take one silo's update out of a sum, the coordinator would need {allies} of the "
            "others to help."
        )
    if job.plan.bound and job.spec.noise == "local":
        yield "Each silo adds the full noise itself, so its ε holds even if all others collude."
    if plugin := job.spec.model.plugin:
        yield f"The plug-in {plugin.name} is code that runs beside the data."
    yield "Each silo in the job receives the model, as do those to whom the operator hands it."


def _noise(allowance: Allowance) -> str:
    mechanism = allowance.mechanism
    if mechanism.noise_multiplier == 0:
        return "No noise"
    who = {
        "nobody": "Noised at the silo",
        "peers": "Noised in shares by all silos",
        "coordinator": "Clipped; noised only by the coordinator",
    }
    noises = {one.mechanism.noise_multiplier for one in (allowance, allowance.secondary) if one}
    return f"{who[mechanism.trusts]} (σ = {' or '.join(f'{one:g}' for one in sorted(noises))})"
