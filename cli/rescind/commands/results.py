"""`rescind results`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import ThresholdsOption
from rescind.output.terminal import JsonOption, errors_explained
from rescind_core.errors import InputError


def results(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...", help="A simulation's folder, or an export's folder or ZIP file."
        ),
    ],
    names: Annotated[
        list[str] | None,
        typer.Option("--job", metavar="NAME", help="Show only this job. Repeat it for several."),
    ] = None,
    thresholds: ThresholdsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a job's quality and statistics, or compare several jobs.

    For one job it shows every table and plot. For several, it puts their figures side by side,
    and says which differences are within the noise. It verifies each export first.
    """
    from rescind.output.results import report
    from rescind_learning.job.job import Job
    from rescind_ledger.export.reader import read_export
    from rescind_ledger.verify.verifier import verify
    from rescind_ledger.wording import job_labels
    from rescind_report.results import results_of

    with errors_explained(as_json=as_json):
        found, known = [], set[str]()
        for folder in folders:
            is_a_simulation = (folder / "coordinator").is_dir()
            evidence = verify(read_export(folder / "audit" if is_a_simulation else folder)).evidence
            if evidence.log is None or not evidence.jobs:
                raise InputError(
                    f"{folder} has no job's results: those are in the coordinator's log.",
                    "Name an export from `rescind operator export`, or a simulation's folder.",
                )
            jobs = {digest: Job.model_validate_json(one) for digest, one in evidence.jobs.items()}
            labels = job_labels({digest: job.spec.name for digest, job in jobs.items()})
            for digest, job in jobs.items():
                label = labels[digest]
                if len(folders) > 1:
                    label = f"{folder}: {label}" if len(jobs) > 1 else str(folder)
                known.add(job.spec.name)
                if not names or job.spec.name in names:
                    found.append(results_of(evidence, digest, job, label))
        if unknown := set(names or ()) - known:
            raise InputError(
                f"No job is named {min(unknown)!r}.", f"Choose from {', '.join(sorted(known))}."
            )
        report(found, thresholds or (), as_json=as_json)
