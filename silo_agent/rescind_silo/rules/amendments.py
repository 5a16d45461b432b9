"""Bringing an amendment into force, once the coordinator shows every member's approval."""

from rescind_core.errors import ProtocolError
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.entries.chain import read_record
from rescind_ledger.entries.silo import Amended, AmendmentApproved
from rescind_proto import pb
from rescind_silo.refusal import RefusalError
from rescind_silo.storage.state_dir import StateDir


def adopt(state_dir: StateDir, job_digest: str, order: pb.Approvals) -> None:
    with state_dir.journal.open() as ledger:
        amendment = ledger.approved_amendments.get(order.amendment)
        approval, in_force = ledger.approvals.get(job_digest), ledger.amendments.get(job_digest)
        if not (approval and amendment and amendment.job_digest == job_digest):
            raise RefusalError(pb.NOT_APPROVED)
        if amendment == in_force:
            return
        is_joining = approval.joins and in_force is None
        if is_joining and job_digest in ledger.closed:
            raise RefusalError(pb.WITHDRAWN)
        if not is_joining and amendment.previous != (in_force and in_force.digest):
            raise ProtocolError("the amendment does not follow the one in force")
        if not ledger.departed[job_digest] <= set(amendment.departed):
            raise ProtocolError("the amendment holds a silo that has left")
        lines = {one.silo: one.line for one in order.approvals}
        for silo in amendment.members:
            signer = PublicIdentity(amendment.roster[silo])
            entry = read_record(lines[silo], signer).entry if silo in lines else None
            if entry != AmendmentApproved(amendment=amendment):
                raise RefusalError(pb.NOT_APPROVED)
        state_dir.journal.append(
            Amended(dataset=approval.dataset, job_digest=job_digest, amendment=amendment.digest)
        )
