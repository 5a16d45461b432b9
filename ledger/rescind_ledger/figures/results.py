"""What was measured of one job, picked from its entries in the log."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Self

from rescind_core.kinds.methods import METHODS
from rescind_core.quality import Estimate, Measure
from rescind_core.schema import Document
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Entry
from rescind_ledger.entries.coordinator import ENDINGS, ModelMade, Restricted, Steered
from rescind_ledger.entries.measurements import (
    Described,
    Evaluated,
    Probed,
    ProbeScore,
    ProbeSupplied,
)
from rescind_ledger.figures import evaluation, statistics
from rescind_ledger.figures.table import Table, count
from rescind_ledger.wording import figure

_MOST_MODELS, _MOST_MONITORED = 12, 36


class ProbedModel(Document):
    model: str
    score: ProbeScore


class Monitored(Document):
    model: str
    count: Estimate | None
    figures: dict[str, Measure | None]


class Results(Document):
    label: str
    """The job's name."""
    predicts: str
    served: str | None
    """The weights that are in service."""
    evaluation: Evaluated | None
    """The holdout's most precise figures of those weights.

    Failing that, it has those of the last weights that were measured, if only erasures and
    restrictions have changed the model since.
    """
    latest: Evaluated | None
    """The latest evaluation of any kind."""
    on_new_persons: Evaluated | None
    """The latest, if it is of that training or of a model since."""
    monitoring: list[Monitored]
    """The evaluations on new persons, of all the job's models, the oldest first."""
    statistics: Described | None
    probes: list[ProbedModel]

    @classmethod
    def of(cls, label: str, predicts: str, entries: Iterable[Entry]) -> Self:
        """`entries` are the job's own."""
        served, described, lineage = None, None, list[str | None]()
        evaluations, probes, since = list[Evaluated](), list[ProbedModel](), set[str | None]()
        for entry in entries:
            match entry:
                case ModelMade():
                    trains = entry.refresh or not entry.requests
                    is_exact = entry.method and METHODS[entry.method].exact
                    if entry.model != entry.parent:
                        served = entry.model
                    elif is_exact:  # It has kept the weights, but not their calibration.
                        evaluations = [
                            one
                            for one in evaluations
                            if one.run == entry.run or one.model not in lineage or not one.decision
                        ]
                    if trains or is_exact:
                        since.clear()
                    lineage = [*([] if trains else lineage), served]
                    since.add(served)
                case Restricted():
                    since.add(served := entry.model)
                    lineage.append(served)
                case Certificate(model_after=None):
                    served = None
                case Steered() if entry.action in ENDINGS:
                    served = None
                case Evaluated():
                    evaluations.append(entry)
                case Described():
                    described = entry
                case Probed():
                    probes += (ProbedModel(model=entry.model, score=one) for one in entry.scores)
                case ProbeSupplied():
                    own = entry.name, entry.digest
                    probes = [
                        p for p in probes if p.score.name != own[0] or p.score.digest == own[1]
                    ]
        on_new = (one for one in reversed(evaluations) if one.on != "holdout")
        return cls(
            label=label,
            predicts=predicts,
            served=served,
            evaluation=next(filter(None, (_best(evaluations, one) for one in lineage[::-1])), None),
            monitoring=[
                Monitored(model=one.model, count=one.count, figures=evaluation.named(one))
                for one in evaluations
                if one.on != "holdout"
            ][-_MOST_MONITORED:],
            latest=evaluations[-1] if evaluations else None,
            on_new_persons=next((one for one in on_new if one.model in since), None),
            statistics=described,
            probes=probes,
        )

    @property
    def is_current(self) -> bool:
        return self.evaluation is not None and self.evaluation.model == self.served

    def quality(self, *, in_detail: bool) -> Iterator[Table]:
        for one in filter(None, [self.evaluation, self.on_new_persons]):
            first, *others = evaluation.summary(one)
            if one.model != self.served:
                note = "These are not the weights in service: those have changed since."
                first = replace(first, notes=[note, *first.notes])
            yield from (first, *others)
            yield from evaluation.details(one) if in_detail else ()
        again, best = self.latest, self.evaluation
        if (
            in_detail
            and again
            and best
            and again != best
            and (again.model, again.on) == (best.model, best.on)
        ):
            first = next(evaluation.summary(again))
            yield replace(first, title=f"{first.title}, measured again")
        if in_detail and len(self.monitoring) > bool(self.on_new_persons):
            yield self._drift()
        if self.probes:
            yield self.probe_table()

    def tables(self, *, most_columns: int | None = None) -> Iterator[Table]:
        yield from self.quality(in_detail=True)
        if self.statistics:
            yield from statistics.tables(self.statistics, most_columns=most_columns)

    def _drift(self) -> Table:
        names = list(dict.fromkeys(name for one in self.monitoring for name in one.figures))
        return Table(
            title="Each evaluation on new persons, the oldest first",
            header=("weights", "count", *names),
            rows=[
                (one.model[:12], count(one.count), *(figure(one.figures.get(n)) for n in names))
                for one in self.monitoring
            ],
        )

    def probe_table(self) -> Table:
        models = list(dict.fromkeys(one.model for one in self.probes))[-_MOST_MODELS:]
        scores = {(one.model, one.score.name): one.score.value for one in self.probes}
        probes = {one.score.name: one.score for one in self.probes}
        return Table(
            title="Probe rows, by model, the oldest first",
            header=("weights", *probes),
            rows=[
                (
                    model[:12],
                    *(f"{scores[model, n]:.3f}" if (model, n) in scores else "" for n in probes),
                )
                for model in models
            ],
            notes=[f"{one.name}: the {one.what}, of {one.rows:,} rows." for one in probes.values()],
        )


def _best(evaluations: Sequence[Evaluated], model: str | None) -> Evaluated | None:
    """Return the holdout's evaluation of some weights with the least noise, or of equals the last.

    Only those with the latest calibration count.
    """
    own = [one for one in reversed(evaluations) if one.model == model and one.on == "holdout"]
    own = [one for one in own if one.decision == own[0].decision]
    return min(own, key=lambda one: one.count.margin if one.count else math.inf, default=None)
