"""Whether a silo's policy admits a job. It is asked at approval, and again at every task."""

from collections.abc import Mapping

from rescind_core.errors import InputError
from rescind_learning.job.job import Job
from rescind_ledger.accounting.state import LedgerState
from rescind_silo.storage.state_dir import StateDir


def unpinned(job: Job, state_dir: StateDir, ledger: LedgerState) -> dict[str, str]:
    """Return the fingerprints of the peers that this silo has never pinned."""
    peers = job.roster.keys() - ledger.pins.keys() - {state_dir.name}
    return {peer: job.identities[peer].fingerprint for peer in sorted(peers)}


def objection(
    job: Job, state_dir: StateDir, ledger: LedgerState, new_pins: Mapping[str, str] = {}
) -> InputError | None:
    pins = {**new_pins, **ledger.pins}
    if job.coordinator != state_dir.settings().coordinator:
        return InputError(
            f"The job names a coordinator that {state_dir.name} is not enrolled with.",
            "Get the job from your own coordinator.",
        )
    if job.roster.get(state_dir.name) != state_dir.identity.public.key:
        return InputError(
            f"The job's roster does not hold the identity of {state_dir.name}.",
            "Ask the operator to submit it again with this silo.",
        )
    for peer, identity in job.identities.items():
        if peer != state_dir.name and pins.get(peer) != identity.fingerprint:
            return InputError(
                f"{state_dir.name} has not pinned {peer} with the fingerprint {identity.fingerprint}.",
                f"Confirm the fingerprint with {peer} directly, and pin it with "
                "`rescind silo pin`.",
            )
    if job.spec.privacy is None and not ledger.policy.allow_no_privacy:
        return InputError(
            f"The policy of {state_dir.name} does not allow a job with privacy: none.",
            "Give the job an ε, or allow such jobs in the policy.",
        )
    if job.spec.noise == "distributed" and not ledger.policy.allow_distributed_noise:
        return InputError(
            f"The policy of {state_dir.name} does not allow distributed noise, with which its ε rests "
            "on the other silos.",
            "Use privacy.noise: local, or allow distributed noise in the policy.",
        )
    if job.spec.noise == "central" and not ledger.policy.allow_central_noise:
        return InputError(
            f"The policy of {state_dir.name} does not allow central noise, with which its ε rests on "
            "trust in the coordinator.",
            "Use privacy.noise: local, or allow central noise in the policy.",
        )
    if (plugin := job.spec.model.plugin) and ledger.policy.plugins.get(
        plugin.name
    ) != plugin.sha256:
        return InputError(
            f"{state_dir.name} does not allow the plug-in {plugin.name!r} with the job's digest.",
            "Get its file from its authors, read it, and allow it: it will run beside the data.",
        )
    if job.threshold < 3 and not ledger.policy.allow_pairs:
        return InputError(
            f"The policy of {state_dir.name} does not allow sums of two silos, in which each can work "
            "out the other's update.",
            "Use a threshold of three or more, or allow pairs in the policy.",
        )
    return None
