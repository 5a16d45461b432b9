"""The risks that a silo takes only if its policy allows them, each in one set of words."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from rescind_core.errors import InputError

Risk = Literal["no-privacy", "pairs", "alone", "distributed-noise", "central-noise"]
"""As `rescind silo policy --allow` names them."""


class RiskFacts(NamedTuple):
    subject: str
    """Completes "The policy does not allow ..."."""
    warning: str
    alternative: str
    """How a job or a request can do without it."""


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
        warning="With this erasure method, one sum holds only what the filing silos must forget.",
        alternative="Leave out --method",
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
    subject, warning, alternative = RISKS[risk]
    return InputError(
        f"The policy of {silo} does not allow {subject}. {warning}",
        f"{alternative}, or accept the risk with `rescind silo policy --allow {risk}`.",
    )
