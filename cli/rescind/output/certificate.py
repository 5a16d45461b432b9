"""An erasure's certificate in the terminal, and as a table for a notebook."""

from rescind.output.terminal import say, say_paragraph, say_table
from rescind_ledger import certificate_text
from rescind_ledger.certificate_text import CertificateView
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.figures.table import Table


def show_certificate(
    certificate: Certificate, *others: Certificate, upload: int = 0, trained: bool = True
) -> None:
    """Print a certificate, or a group from `wording.by_run`.

    `upload` is the bytes that a silo sends in a round of training, to compare the erasure's with.
    """
    view = certificate_text.view(certificate, *others, trained=trained, training_upload=upload)
    table = _table(view)
    say(table.title)
    say_table(*table.rows)
    for text in table.notes:
        say_paragraph(text)


def certificate_table(certificate: Certificate, *others: Certificate) -> Table:
    """Return a certificate, or a group from `wording.by_run`, as a table."""
    return _table(certificate_text.view(certificate, *others))


def _table(view: CertificateView) -> Table:
    return Table(
        title=f"{view.title}: {view.state}",
        header=("", ""),
        rows=[(one.name, one.text) for one in view.facts],
        notes=[one.text for one in (*view.warnings, *view.explanations)],
    )
