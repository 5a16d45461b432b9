"""Whether a silo's policy admits a job. It is asked at approval, and again at every task."""

from collections.abc import Mapping

from rescind_core.errors import InputError
from rescind_core.kinds.risks import not_allowed
from rescind_learning.job.disclosure import risks_of
from rescind_learning.job.job import Job
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.silo import Policy
from rescind_silo.storage.state_dir import StateDir


def unpinned(job: Job, state_dir: StateDir, ledger: LedgerState) -> dict[str, str]:
    """Return the fingerprints of the peers that this silo has never pinned."""
    peers = job.roster.keys() - ledger.pins.keys() - {state_dir.name}
    return {peer: job.identities[peer].fingerprint for peer in sorted(peers)}


def policy_error(
    job: Job, state_dir: StateDir, ledger: LedgerState, new_pins: Mapping[str, str] = {}
) -> InputError | None:
    """Return why the silo's policy or pinned keys rule the job out, or None if they allow it."""
    pins = {**new_pins, **ledger.pins}
    if job.coordinator != state_dir.settings().coordinator:
        return InputError(
            f"The job names a coordinator that {state_dir.name} is not enrolled with.",
            "Refuse it with `rescind silo refuse`, and ask your own coordinator's operator for "
            "the job.",
        )
    if job.roster.get(state_dir.name) != state_dir.identity.public.key:
        return InputError(
            f"The job's roster does not hold the identity of {state_dir.name}.",
            f"Ask the operator to submit it again with --silo {state_dir.name}.",
        )
    for peer, identity in job.identities.items():
        if peer != state_dir.name and pins.get(peer) != identity.fingerprint:
            return InputError(
                f"{state_dir.name} has not pinned {peer} with the fingerprint "
                f"{identity.fingerprint}.",
                f"Confirm the fingerprint with {peer} directly, and pin it with "
                "`rescind silo pin`.",
            )
    for risk in risks_of(job.spec, job.threshold):
        if not ledger.policy.allows(risk):
            return not_allowed(state_dir.name, risk)
    if (plugin := job.spec.model.plugin) and ledger.policy.plugins.get(
        plugin.name
    ) != plugin.sha256:
        return InputError(
            f"{state_dir.name} does not allow the plug-in {plugin.name!r} with the job's digest.",
            "Get its file from its authors and read it, as it will run beside the data. Then run "
            f"`rescind silo policy --allow-plugin {plugin.name}=FILE.py`.",
        )
    return None


def require_time_between_refreshes(job: Job, silo: str, policy: Policy) -> None:
    if job.spec.refresh and job.spec.refresh.every_days < policy.days_between_refreshes:
        raise InputError(
            f"The job refreshes every {job.spec.refresh.every_days:g} days, and the policy of "
            f"{silo} wants at least {policy.days_between_refreshes:g} between two.",
            "Have the job submitted with a larger refresh.every_days, or lower `rescind silo "
            "policy --days-between-refreshes`.",
        )
