import pytest

from rescind_coordinator.erasure.comparison import how_worse
from rescind_core.quality import Measure
from rescind_ledger.entries.measurements import Evaluated


def scored(**figures):
    figures = {
        name: Measure(value=value, margin=margin) for name, (value, margin) in figures.items()
    }
    return Evaluated(job_digest="0" * 64, model="0" * 64, **figures)


@pytest.mark.parametrize(
    ("old", "new", "worse"),
    [
        ({"auroc": (0.8, 0.01)}, {"auroc": (0.7, 0.01)}, "AUROC"),
        ({"auroc": (0.7, 0.01)}, {"auroc": (0.8, 0.01)}, None),
        ({"auroc": (0.8, 0.05)}, {"auroc": (0.7, 0.05)}, None),
        ({"c_index": (0.8, 0.01)}, {"c_index": (0.7, 0.01)}, "C-index"),
        ({"accuracy": (0.9, 0.01)}, {"accuracy": (0.82, 0.01)}, "accuracy"),
        ({"accuracy": (0.9, 0.06)}, {"accuracy": (0.82, 0.07)}, None),
        ({"error": (10, 0.1)}, {"error": (12, 0.1)}, "mean absolute error"),
        ({"error": (10, 0.1)}, {"error": (8, 0.1)}, None),
        ({"auroc": (0.8, 0.01)}, {}, None),
        (
            {"auroc": (0.8, 0), "accuracy": (0.9, 0)},
            {"auroc": (0.8, 0), "accuracy": (0.7, 0)},
            None,
        ),
    ],
)
def test_a_model_is_worse_only_beyond_the_noise_and_the_sampling_error(old, new, worse):
    found = how_worse(scored(**old), scored(**new))
    assert found is None if worse is None else worse in found
