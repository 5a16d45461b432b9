"""Taking a model, a certificate or the export."""

from datetime import datetime
from typing import Annotated

import typer

from rescind.commands.operator.calling import JobArgument, call, find_job, look
from rescind.commands.options import COORDINATOR_DIR, OutOption, StateOption, require_new, write_out
from rescind.output.terminal import errors_explained, say
from rescind_core.errors import InputError, RescindError

Day = Annotated[
    datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="In UTC.")
]


def download(job: JobArgument, out: OutOption, folder: StateOption = COORDINATOR_DIR) -> None:
    """Take a job's current model. The log records it, and later certificates name you."""
    with errors_explained():
        require_new(out)
        if not (files := call(folder, lambda operator: operator.download_model(job))):
            raise RescindError(
                f"{job} has no model: it is withdrawn, or trained none.", "Submit a new job."
            )
        write_out(out, files)
    say(f"Wrote {out}. No later erasure reaches this copy.")


def certificate(
    job: JobArgument,
    request: Annotated[str, typer.Argument(metavar="REQUEST", help="As `status JOB` shows it.")],
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Show an erasure's certificate. The export holds it with its signature."""
    from rescind.output import summary

    with errors_explained():
        requests = find_job(look(folder), job).requests
        if not (found := [r.certificate for r in requests if r.id == request and r.certificate]):
            raise InputError(
                f"{job} has no certificate for {request}.", f"`status {job}` lists its requests."
            )
    summary.show_certificate(found[0])


def export(
    out: OutOption,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="By default, all.")] = None,
    since: Day = None,
    until: Day = None,
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Write the compliance export, for a job or a period."""
    from rescind_proto import pb

    first, last = (day.date().isoformat() if day else None for day in (since, until))
    with errors_explained():
        require_new(out)
        selection = pb.Selection(job_digest=job, since=first, until=last)
        write_out(out, call(folder, lambda operator: operator.export_audit(selection)))
    say(f"Wrote {out}. Its report is report.pdf, and `rescind verify` checks it all.")
