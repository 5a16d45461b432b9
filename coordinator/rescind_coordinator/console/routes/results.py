"""A job's quality and statistics, jobs side by side, and asking for more evidence."""

from collections.abc import Iterable

from fastapi import APIRouter
from markupsafe import Markup
from starlette.responses import Response

from rescind_coordinator.console.access import AsAuditor, AsOperator, job_in
from rescind_ledger.figures import comparison, evaluation
from rescind_ledger.figures.table import Table
from rescind_report import plots
from rescind_report.results import MOST_COLUMNS

router = APIRouter()


@router.get("/jobs/compare")
async def compare(visit: AsAuditor) -> Response:
    federation = await visit.operations.look()
    measured = [job for job in federation.jobs if job.results.evaluation]
    chosen = [job_in(federation, one) for one in visit.request.query_params.getlist("job")]
    chosen = chosen or [job for job in measured if job.has_model][:4]
    tables = [comparison.table([job.results for job in chosen])] if chosen else []
    return visit.page("compare", jobs=measured, chosen=chosen, tables=_with_plots(tables))


@router.get("/jobs/{digest}/results")
async def results(visit: AsAuditor, digest: str, threshold: float | None = None) -> Response:
    job = await visit.job(digest)
    tables = list(job.results.tables(most_columns=MOST_COLUMNS))
    if threshold is not None and 0 <= threshold <= 1 and job.results.evaluation:
        tables.insert(0, evaluation.at_thresholds(job.results.evaluation, [threshold], job.label))
    return visit.page("results", job=job, tables=_with_plots(tables), threshold=threshold)


@router.post("/jobs/{digest}/evaluate")
async def evaluate(visit: AsOperator, digest: str) -> Response:
    job, new_persons = await visit.job(digest), bool(visit.text("new_persons"))
    back = f"/jobs/{digest}/results"
    warning = "Each new person can be used for this once."
    if not new_persons:
        warning = f"That uses one of the {job.evaluations_left} evaluations that are left."
    if job.bound and (
        question := visit.ask_first(f"Evaluate {job.label}?", warning, "Evaluate", back)
    ):
        return question
    visit.operations.evaluate(digest, new_persons=new_persons)
    return visit.done("You have asked for an evaluation.", back)


@router.post("/jobs/{digest}/retrain")
async def retrain(visit: AsOperator, digest: str) -> Response:
    job, back = await visit.job(digest), f"/jobs/{digest}"
    warning = "The new model replaces the present one, which every party then destroys."
    if question := visit.ask_first(f"Train {job.label} again?", warning, "Retrain", back):
        return question
    visit.operations.retrain(digest)
    return visit.done(f"You have asked for {job.label} to be trained again.", back)


def _with_plots(tables: Iterable[Table]) -> list[tuple[Table, Markup | None]]:
    return [(one, Markup(plot) if (plot := plots.of(one)) else None) for one in tables]  # noqa: S704
