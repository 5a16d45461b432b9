"""An erasure's certificate in the terminal."""

from rescind.output.terminal import say, say_paragraph, say_table
from rescind_ledger import certificate_text, wording
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.figures.table import Table


def show_certificate(
    certificate: Certificate, *others: Certificate, upload: int = 0, trained: bool = True
) -> None:
    """Print a certificate, or a group from `wording.by_run`.

    `upload` is the bytes that a silo sends in a round of training, to compare the erasure's with.
    """
    say(f"Erasure of {wording.subject_of_all([certificate, *others])}: {certificate.state}")
    say_table(*certificate_text.facts(certificate, *others, training_upload=upload))
    no_model = ["There was no model to take it out of.", *filter(None, [certificate.assumption])]
    for text in certificate_text.explanations(certificate) if trained else no_model:
        say_paragraph(text)


def certificate_table(certificate: Certificate, *others: Certificate) -> Table:
    """Return a certificate, or a group from `wording.by_run`, as a table for a notebook."""
    return Table(
        title=f"Erasure of {wording.subject_of_all([certificate, *others])}: {certificate.state}",
        header=("", ""),
        rows=list(certificate_text.facts(certificate, *others)),
        notes=list(certificate_text.explanations(certificate)),
    )
