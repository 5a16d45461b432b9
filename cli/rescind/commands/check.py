"""`rescind check`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.output.terminal import JsonOption, errors_explained, note, say, say_json, say_table
from rescind.output.units import ROW_UNIT


def check(
    job: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job file.")],
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="The data, or a site file that says where and how to read it."
        ),
    ],
    as_json: JsonOption = False,
) -> None:
    """Check that a job can use a data file.

    For each column, it counts the cells that are missing, that hold a value which the job does not
    know, or that are outside the job's range. It sends and stores nothing. The exit status is 2 if
    the job cannot use the file.
    """
    from rescind_learning.spec.loader import read_job_file
    from rescind_silo.data.inspection import survey_file

    with errors_explained(as_json=as_json):
        survey = survey_file(file, read_job_file(job).data)
    figures = {
        name: {"missing": one.missing, "unknown": one.unknown, "out_of_range": one.outside}
        for name, one in survey.columns.items()
    }
    refusal = survey.refusal
    if as_json:
        problem = {"error": refusal.cause, "remedy": refusal.remedy} if refusal else {}
        counts = {"rows": survey.rows, "persons": survey.persons, "unit": survey.unit}
        say_json(
            {"ok": not refusal, **counts, "columns": figures, "notes": survey.notes, **problem}
        )
    else:
        whose = f" of {survey.persons:,} persons" if survey.unit == "person" else ""
        say(f"{file}: {survey.rows:,} rows{whose}")
        if survey.unit == "row":
            say(ROW_UNIT)
        say_table(
            ("column", "missing", "unknown", "out of range", "first unknown"),
            *(
                (name, *(f"{n:,}" for n in figures[name].values()), _short(one.example))
                for name, one in survey.columns.items()
            ),
        )
        say("These counts are exact and have no privacy protection, so keep them at this site.")
        for text in survey.notes:
            note(f"Note: {text}")
    if refusal:
        note(f"Error: {refusal}")
        raise typer.Exit(2)
    if not as_json:
        say("The job can use this file.")


def _short(cell: str | None) -> str:
    return "" if cell is None else repr(cell[:40])
