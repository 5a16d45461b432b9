import pytest

from rescind_coordinator.erasure.comparison import how_worse
from rescind_core.quality import Estimate
from rescind_ledger.entries.measurements import Evaluated


def scored(**figures):
    figures = {
        name: Estimate(value=value, margin=margin) for name, (value, margin) in figures.items()
    }
    return Evaluated(
        job_digest="0" * 64, model="0" * 64, **{"accuracy": None, "auroc": None} | figures
    )


@pytest.mark.parametrize(
    ("old", "new", "held_out", "worse"),
    [
        ({"auroc": (0.8, 0.01)}, {"auroc": (0.7, 0.01)}, 10_000, "AUROC"),
        ({"auroc": (0.7, 0.01)}, {"auroc": (0.8, 0.01)}, 10_000, None),
        ({"auroc": (0.8, 0.05)}, {"auroc": (0.7, 0.05)}, 10_000, None),
        ({"accuracy": (0.9, 0)}, {"accuracy": (0.82, 0)}, 10_000, "accuracy"),
        ({"accuracy": (0.9, 0)}, {"accuracy": (0.82, 0)}, 100, None),
        ({"error": (10, 0.1)}, {"error": (12, 0.1)}, 10_000, "mean absolute error"),
        ({"error": (10, 0.1)}, {"error": (8, 0.1)}, 10_000, None),
        ({"auroc": (0.8, 0.01)}, {}, 10_000, None),
    ],
)
def test_a_model_is_worse_only_beyond_the_noise_and_the_sampling_error(old, new, held_out, worse):
    found = how_worse(scored(**old), scored(**new), held_out=held_out)
    assert found is None if worse is None else worse in found
