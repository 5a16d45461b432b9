"""The risks that a silo takes only if its policy allows them, and the text that describes each."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from rescind_core.errors import InputError

Risk = Literal["no-privacy", "pairs", "alone", "distributed-noise", "central-noise"]
"""The names that `rescind silo policy --allow` takes."""


class RiskFacts(NamedTuple):
    subject: str
    """Completes "The policy does not allow ..."."""
    warning: str
    alternative: str
    """How to change the job or the request so that it does not have this risk."""


RISKS: Mapping[Risk, RiskFacts] = {
    "no-privacy": RiskFacts(
        subject="jobs without differential privacy",
        warning="With privacy: none, nothing limits what the model reveals of a person.",
        alternative="Set privacy.epsilon in the job",
    ),
    "pairs": RiskFacts(
        subject="sums of two silos",
        warning="In a sum of two silos, each can work out the other's update.",
        alternative="Give the job three or more silos and a threshold of at least 3",
    ),
    "alone": RiskFacts(
        subject="sums that hold one silo's part alone",
        warning=(
            "With this erasure method, one sum holds only the requesting silos' contribution "
            "from the erased rows."
        ),
        alternative="Choose another --method, such as auto",
    ),
    "distributed-noise": RiskFacts(
        subject="distributed noise",
        warning="With distributed noise, a silo's ε rests on the other silos adding their shares.",
        alternative="Set privacy.noise: local in the job",
    ),
    "central-noise": RiskFacts(
        subject="central noise",
        warning="With central noise, a silo's ε rests on trust in the coordinator.",
        alternative="Set privacy.noise: local in the job",
    ),
}


def policy_field(risk: Risk) -> str:
    """Return the field of a ledger's policy entry that allows the risk."""
    return "allow_" + risk.replace("-", "_")


def not_allowed(silo: str, risk: Risk) -> InputError:
    """Return the error for a job or a request that has a risk which the silo's policy forbids."""
    subject, warning, alternative = RISKS[risk]
    return InputError(
        f"The policy of {silo} does not allow {subject}. {warning}",
        f"{alternative}, or accept the risk with `rescind silo policy --allow {risk}`.",
    )
