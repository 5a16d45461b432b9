"""The report, and the other views of a certificate, on a federation to which much happened."""

import html
import io
import re
from datetime import date, timedelta
from urllib.parse import unquote

import pytest
from pypdf import PdfReader

from rescind.output.certificate import certificate_table, show_certificate
from rescind_ledger.certificate_text import view
from rescind_ledger.verify.verifier import verify
from rescind_report import pdf
from rescind_report.contents import contents
from tests.support.console import console_of
from tests.support.data import SILOS
from tests.support.exports import report_text

LEFT_OUT_OF_RECEIPTS = ("operator", "FLAGGED", "±", "bytes", "loss of quality")


def blocks_of(story, export):
    audit = verify(story.exports[export])
    return list(contents(audit.evidence, audit.time))


def text_of(blocks):
    parts = ([b.get("text", ""), *(c for row in b.get("rows", ()) for c in row)] for b in blocks)
    return " ".join(" ".join(part for own in parts for part in own).split())


def findings(blocks):
    """Return the first page's rows by heading, each as one text."""
    (table,) = (block["rows"] for block in blocks if block["kind"] == "findings")
    found = {}
    for row in table[1:]:
        if len(row) == 2:
            found[row[0]] = own = []
        else:
            own.append(" ".join(" | ".join(row).split()))
    return found


def request(story, **fields):
    certificates = verify(story.exports["all"]).certificates.values()
    return next(c for c in certificates if all(getattr(c, k) == v for k, v in fields.items()))


def test_the_first_page_says_what_is_late_failed_revoked_and_destroyed(story):
    found, today = findings(blocks_of(story, "all")), story.last
    late, flagged = request(story, is_late=True), request(story, job="colours", is_flagged=True)
    lost = request(story, guarantee="withdrawn")
    (row,) = found["Late"]
    assert re.match(f"Erased after the deadline.*{late.request} . {today} . Record why", row)
    assert re.match(f"Repair flagged.*colours.*{flagged.request}.*--replaces", found["Failed"][0])
    opened = "\n".join(found["Open, and not late"])
    assert re.search("Restriction . the class 'blue'.*output is closed.*Job colours", opened)
    assert re.search("not yet carried out . the silo zug.*Ask chur, genf to sign", opened)
    gone = "\n".join(found["Revoked or destroyed"])
    assert re.search(f"Silo revoked . zug.*Job colours.*{today} . Its data stays", gone)
    assert re.search(f"Model destroyed . no repair.*'grey'.*fragile.*{lost.request}", gone)
    assert re.search(f"Model destroyed . the job was retired . Job old. . {story.first}", gone)
    assert "the credential bbbb" in gone


def test_the_first_page_is_a_page_of_its_own_under_the_exports_name(story):
    report = PdfReader(io.BytesIO(pdf.typeset(blocks_of(story, "colours"), story.now)))
    assert report.metadata.title == f"Privacy report on the job colours, until {story.last}"
    assert "Revoked or destroyed" in report.pages[0].extract_text()
    assert report.pages[1].extract_text().startswith("1 Signers")


@pytest.mark.parametrize("export", ["early", "between"])
def test_nothing_that_came_after_the_period_is_in_it(story, export):
    text = text_of(blocks_of(story, export))
    assert str(story.last) not in text
    for later in ("'grey'", "'blue'", "Revoked the silo", "Revoked on", "Destroyed on", "LATE"):
        assert later not in text
        assert later in text_of(blocks_of(story, "all"))


def test_a_request_is_shown_as_it_stood_at_the_end_of_the_period(story):
    late = request(story, is_late=True).request
    early, between = (findings(blocks_of(story, export)) for export in ("early", "between"))
    assert early["Late"] == []
    assert re.search(f"not yet carried out.*{late}", early["Open, and not late"][0])
    assert re.search(f"not yet carried out.*{late}.*settled after the period", between["Late"][0])


def test_of_what_came_before_the_period_only_what_still_held_is_shown_and_is_marked(story):
    blocks = blocks_of(story, "late")
    text = report_text(pdf.typeset(blocks, story.now))
    assert "Every section lists what happened in the period" in text
    assert f"In the period: nobody. Before it: operator on {story.first}†" in text
    assert "ended before the period, and are left out: old." in text
    assert ("credential aaaa" in text, "bbbb" in text) == (True, False)
    assert request(story, job="colours", is_flagged=True).request in text
    assert request(story, job="fragile", erased_class="red").request not in text
    for day, mark in re.findall(r"(\d{4}-\d\d-\d\d)(†?)", text):
        assert bool(mark) == (date.fromisoformat(day) < story.first + timedelta(days=2))


def test_the_export_of_one_job_says_nothing_of_the_others(story):
    text = text_of(blocks_of(story, "colours"))
    assert not re.search(r"fragile|job old|Model destroyed|None with a model", text, re.IGNORECASE)
    assert "Silo revoked" in text


def test_closed_outputs_and_the_job_of_each_restriction_are_shown(story):
    blocks = blocks_of(story, "all")
    assert re.search(r"never predicts 'red' \(erased.*'blue' \(restricted", text_of(blocks))
    (table,) = (b["rows"] for b in blocks if b.get("rows") and b["rows"][0][-1] == "State")
    assert [row[:2] for row in table[1:]] == [
        ("colours", "a person at bern"),
        ("colours", "the class 'blue'"),
    ]
    assert all(re.fullmatch("Request: [0-9a-f]{32}", row[-1]) for row in table[1:])


async def test_terminal_console_report_and_receipt_say_the_same(story, capsys):
    def plain(text):
        return " ".join(text.split())

    federation, report, seen = story.federation, text_of(blocks_of(story, "all")), set()
    async with federation.running(absent=SILOS), console_of(federation) as browser:
        client = await browser("auditor")
        for one in verify(story.exports["all"]).certificates.values():
            show_certificate(one)
            terminal, table = plain(capsys.readouterr().out), certificate_table(one)
            page = await client.read(f"/erasures/{one.job_digest}/{one.request}")
            console = plain(html.unescape(re.sub("<.*?>", "", page)))
            receipts = federation.folder / "silos" / min(one.signed_requests) / "receipts"
            receipt = plain((receipts / f"{one.request}.txt").read_text("utf-8"))
            own = view(one)
            for place in (terminal, console, report, plain(f"{table.title} {table.rows}")):
                assert own.title in place
                assert one.request in place
            for statement in own.statements:
                seen.add(statement.name)
                assert statement.text in terminal
                assert statement.text in console
                assert statement.text in report
                assert (statement.plain or one.request) in receipt
            assert not [word for word in LEFT_OUT_OF_RECEIPTS if word in receipt]

        fields = {"job_digest": story.jobs["colours"], "since": "2020-01-01", "until": "2020-03-31"}
        download = await client.send_form("/compliance/export", **fields)
    assert seen >= {"late", "flagged", "verdict", "the class's output", "loss of quality"}
    name = unquote(download.headers["content-disposition"])
    assert name.endswith("'rescind-colours-2020-01-01-to-2020-03-31.zip")
