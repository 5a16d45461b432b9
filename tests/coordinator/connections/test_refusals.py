from rescind_coordinator.connections.refusals import REFUSALS, failure
from rescind_proto import pb


def test_silos_with_one_reason_share_a_sentence_and_a_remedy():
    policy = REFUSALS[pb.POLICY_FORBIDS].reason
    error = failure("It failed", {"south": policy, "west": "is not connected", "east": policy})
    assert " ".join(error.cause.split()) == (
        "It failed. Each of east and south has a policy that forbids the job. "
        "west is not connected."
    )
    assert error.remedy.count("rescind silo policy") == error.remedy.count("silo doctor") == 1
