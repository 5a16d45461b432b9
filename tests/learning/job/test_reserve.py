from rescind_coordinator.planning import planner
from rescind_learning.job import reserve
from rescind_learning.job.job import Job
from tests.support.data import table_spec

TWO_CLASSES = {"label": {"column": "colour", "classes": ["red", "green"]}}


def said(scope, *, rounds_left=6, restricts=False, method=None, **changes):
    spec = table_spec(**changes)
    job = Job.model_construct(spec=spec, plan=planner.plan(spec))

    def left(purpose, *, secondary):
        return rounds_left

    return " ".join(reserve.consequences(job, left, scope, restricts=restricts, method=method))


def test_closing_one_class_of_two_is_warned_of_with_or_without_privacy():
    assert "ALWAYS PREDICT" in said("class", data=TWO_CLASSES)
    assert "ALWAYS PREDICT" in said("class", data=TWO_CLASSES, privacy="none", restricts=True)
    assert "ALWAYS PREDICT" not in said("class")


def test_a_retraining_that_the_job_did_not_plan_for_says_what_it_takes():
    assert "It takes 6 rounds from the reserve" in said(
        "person", method="retrain", training={"rounds": 20}
    )
    assert "not exact" in said("person", method="retrain", rounds_left=0)
    assert said("person") == said("person", method="retrain", erasure={"method": "retrain"}) == ""
