"""Downloading a model, showing a certificate, and writing the compliance export."""

from datetime import datetime
from typing import Annotated

import typer

from rescind.commands.operator.calling import JobArgument, call, fetch_status, find_job
from rescind.commands.options import COORDINATOR_DIR, OutOption, StateOption, require_new, write_out
from rescind.output.terminal import errors_explained, say
from rescind_core.errors import InputError, RescindError


def _day(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help
    )
    return option


def download(job: JobArgument, out: OutOption, folder: StateOption = COORDINATOR_DIR) -> None:
    """Download a job's current model.

    A later erasure does not change your copy. So the coordinator logs the download, and later
    erasure certificates list it under your name.
    """
    with errors_explained():
        require_new(out)
        if not (files := call(folder, lambda operator: operator.download_model(job))):
            raise RescindError(
                f"{job} has no model: it is withdrawn, or trained none.",
                "To get a model, submit a new job with `rescind operator submit`.",
            )
        write_out(out, files)
    say(f"Wrote {out}. Later erasures do not change this copy.")


def certificate(
    job: JobArgument,
    request: Annotated[
        str,
        typer.Argument(
            metavar="REQUEST",
            help="The erasure request's id, as `rescind operator status JOB` shows it.",
        ),
    ],
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Show the certificate of one erasure.

    The signed original is in the compliance export, which `rescind operator export` writes.
    """
    from rescind.output.certificate import show_certificate

    with errors_explained():
        requests = find_job(fetch_status(folder), job).requests
        if not (found := [r.certificate for r in requests if r.id == request and r.certificate]):
            raise InputError(
                f"{job} has no certificate for {request}.",
                f"`rescind operator status {job}` lists its requests.",
            )
    show_certificate(found[0])


def export(
    out: OutOption,
    job: Annotated[
        str | None, typer.Option(metavar="NAME", help="Export only this job. By default, all jobs.")
    ] = None,
    since: Annotated[datetime | None, _day("The first day of the period, in UTC.")] = None,
    until: Annotated[datetime | None, _day("The last day of the period, in UTC.")] = None,
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Write the compliance export, for an auditor.

    It holds the silos' ledgers, the coordinator's log, the erasure certificates and a PDF report.
    `rescind verify` checks it.
    """
    from rescind_proto import pb

    first, last = (day.date().isoformat() if day else None for day in (since, until))
    with errors_explained():
        require_new(out)
        selection = pb.Selection(job_digest=job, since=first, until=last)
        write_out(out, call(folder, lambda operator: operator.export_audit(selection)))
    say(f"Wrote {out}. Its report is report.pdf, and `rescind verify` checks it all.")
