"""Several jobs' figures side by side, with whether they differ by more than chance."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

from rescind_core.quality import MAIN_FIGURES, Measure
from rescind_core.schema import Document
from rescind_ledger.figures.evaluation import named
from rescind_ledger.figures.results import Results
from rescind_ledger.figures.table import Table
from rescind_ledger.wording import figure


class Difference(Document):
    """How far a job is behind the one with the best main figure."""

    job: str
    behind: str
    figure: str
    difference: Measure
    within_noise: bool


def differences(jobs: Sequence[Results]) -> list[Difference]:
    """Compare the jobs that predict the same label, and count the same unit.

    The best of many is partly lucky, so the margin allows for every pair that might be compared.
    """
    found = []
    for kind in dict.fromkeys(map(_kind, jobs)):
        alike = [(job.label, job.evaluation) for job in jobs if _kind(job) == kind]
        for key, name in MAIN_FIGURES.items():
            known: list[tuple[str, Measure]] = [
                (label, own) for label, one in alike if (own := getattr(one, key, None))
            ]
            if len(known) < 2:
                continue
            sign, pairs = -1 if key == "error" else 1, len(known) * (len(known) - 1) / 2
            (leader, best), *others = sorted(known, key=lambda one: -sign * one[1].value)
            margins = NormalDist().inv_cdf(1 - 0.025 / pairs) / NormalDist().inv_cdf(0.975)
            for label, own in others:
                gap = best.minus(own) if sign > 0 else own.minus(best)
                gap = gap.model_copy(update={"margin": round(margins * gap.margin, 6)})
                within = gap.value <= gap.margin
                found.append(
                    Difference(
                        job=label, behind=leader, figure=name, difference=gap, within_noise=within
                    )
                )
            break
    return found


def table(jobs: Sequence[Results]) -> Table:
    figures = [named(job.evaluation) if job.evaluation else {} for job in jobs]
    names = list(dict.fromkeys(name for own in figures for name in own))
    evaluations = [job.evaluation for job in jobs]
    return Table(
        title="Jobs side by side, on their holdouts",
        header=("", *(job.label for job in jobs)),
        rows=[
            ("weights", *(one.model[:12] if one else "not measured" for one in evaluations)),
            ("weights in service", *("yes" if job.is_current else "no" for job in jobs)),
            ("counts", *(one.unit if one else "" for one in evaluations)),
            *((n, *(figure(own[n]) if n in own else "" for own in figures)) for n in names),
        ],
        notes=list(_verdicts(jobs)),
    )


def _kind(job: Results) -> object:
    return job.predicts, job.evaluation and job.evaluation.unit


def _verdicts(jobs: Sequence[Results]) -> Iterator[str]:
    for one in differences(jobs):
        verdict = "That is within" if one.within_noise else "That is beyond"
        yield (
            f"{one.job} is behind {one.behind} by {figure(one.difference)} in {one.figure}. "
            f"{verdict} the noise and the sampling error."
        )
    measured = [(job, job.evaluation) for job in jobs if job.evaluation]
    if len({_kind(job) for job, _ in measured}) > 1:
        yield "Jobs that predict other labels, or count other units, are not compared."
    if len({one.silos for _, one in measured}) > 1:
        yield "They were measured at different silos, which may itself explain a difference."
