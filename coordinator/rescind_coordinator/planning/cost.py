"""What a job would take of its dataset's budget at the silos, before there is a plan of it."""

import math
from collections.abc import Collection
from functools import cached_property

from rescind_coordinator.planning import planner
from rescind_core.errors import InputError
from rescind_learning.models.outline import outline
from rescind_learning.spec.job_file import Spec
from rescind_ledger.accounting import reservations
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.silo import Approved

_STEPS_IN_ONE = 10
"""An affordable ε is found to a tenth."""


class Cost:
    def __init__(self, spec: Spec, dataset: str, ledgers: Collection[LedgerState]) -> None:
        self._spec, self._dataset = spec, dataset
        self._ledgers = [ledger for ledger in ledgers if dataset in ledger.datasets]
        # Counting the layers of a plug-in or a pretrained model needs torch. They decide only
        # whether a small part of the reserve goes to ranking, and not the total.
        model = spec.model
        self._layers = None if model.has_frozen_layers else len(outline(model, spec.data).layers)
        sizes = (size for ledger in self._ledgers for size in ledger.intakes.sizes[dataset])
        self._size_noise = min((size.noise_multiplier for size in sizes), default=math.inf)
        self.approval = self._approval(spec)
        """What a silo would write in approving the job."""

    @cached_property
    def affordable_epsilon(self) -> float | None:
        """About the largest ε below the job's own that every silo has room for, if any."""
        if (privacy := self._spec.privacy) is None:
            return None
        fits, too_much = 0, math.ceil(privacy.epsilon * _STEPS_IN_ONE)
        while too_much - fits > 1:
            middle = (fits + too_much) // 2
            lower = privacy.model_copy(update={"epsilon": middle / _STEPS_IN_ONE})
            if self._fits(self._spec.model_copy(update={"privacy": lower})):
                fits = middle
            else:
                too_much = middle
        return fits / _STEPS_IN_ONE or None

    def _fits(self, spec: Spec) -> bool:
        try:
            approval = self._approval(spec)
        except InputError:  # So small an ε cannot be planned.
            return False
        return all(reservations.fits_dataset_budget(ledger, approval) for ledger in self._ledgers)

    def _approval(self, spec: Spec) -> Approved:
        return Approved(
            dataset=self._dataset,
            job=spec.name,
            job_digest="0" * 64,
            bound=planner.bound_of(spec),
            allowances=planner.allowances_of(spec, self._layers, self._size_noise),
            first_intake=0,
            trainings=spec.trainings,
        )
