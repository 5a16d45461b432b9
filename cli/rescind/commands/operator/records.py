"""Downloading a model, showing a certificate, and writing the compliance export."""

from datetime import datetime
from typing import Annotated

import typer

from rescind.commands.operator.calling import AccessOption, JobArgument, operator_at
from rescind.commands.options import COORDINATOR_DIR, ExportOption, OutOption
from rescind.output.terminal import errors_explained, say


def _day(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help
    )
    return option


def download(job: JobArgument, out: OutOption, access: AccessOption = COORDINATOR_DIR) -> None:
    """Download a job's current model.

    A later erasure does not change your copy. So the coordinator logs the download, and later
    erasure certificates list it under your name.
    """
    with errors_explained():
        operator_at(access).download(job, out)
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
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Show the certificate of one erasure.

    The signed original is in the compliance export, which `rescind operator export` writes.
    """
    from rescind.output.certificate import show_certificate

    with errors_explained():
        show_certificate(operator_at(access).certificate(job, request))


def export(
    out: ExportOption = None,
    job: Annotated[
        str | None, typer.Option(metavar="NAME", help="Export only this job. By default, all jobs.")
    ] = None,
    since: Annotated[datetime | None, _day("The first day of the period, in UTC.")] = None,
    until: Annotated[datetime | None, _day("The last day of the period, in UTC.")] = None,
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Write the compliance export, for an auditor.

    It holds the silos' ledgers, the coordinator's log, the erasure certificates and a PDF report.
    `rescind verify` checks it.
    """
    with errors_explained():
        path = operator_at(access).export(out, job=job, since=since, until=until)
    say(f"Wrote {path}. Its report is report.pdf, and `rescind verify` checks it all.")
