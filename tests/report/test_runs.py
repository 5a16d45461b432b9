from datetime import UTC, datetime, timedelta

from rescind_ledger import certificate_text, wording
from rescind_ledger.entries.certificate import Certificate, Check, Download, one_month_after
from rescind_report import pdf, runs
from tests.support.exports import report_text


def day(number):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=number - 1)


def certificate(filed, silo="bern", *, sealed=None, **changes):
    fields = {
        "request": f"{filed:032x}",
        "job_digest": "job",
        "scope": "person",
        "unit": "person",
        **dict.fromkeys(["erased_class", "bound", "repair"]),
        "signed_requests": {silo: None},
        "confirmations": {"bern": None},
        "pending": (),
        "method": "none",
        "guarantee": "certified",
        "check": Check(),
        "earlier_downloads": (),
        "model_before": "old",
        "model_after": "old",
        "sealed_at": day(sealed or filed),
        "requested_at": day(filed),
        "deadline": one_month_after(day(filed)),
    }
    return Certificate.model_construct(**fields | changes)


def made_exact(first, sealed):
    exact = {"method": "retrain", "guarantee": "exact", "refresh": 1, "model_after": "new"}
    dates = {"sealed_at": day(sealed), "first_sealed_at": first.sealed_at, "exact_by": None}
    return runs.Erasure(first.model_copy(update=exact | dates), first, overdue=False)


def rows(*erasures):
    whole = (
        one if type(one) is runs.Erasure else runs.Erasure(one, None, False) for one in erasures
    )
    return runs.table(list(whole))["rows"][1:]


def test_a_refresh_has_one_row_whatever_the_days_and_silos_of_its_requests():
    firsts = [certificate(3, "zug"), certificate(2, method="fused"), certificate(9)]
    erasures = [made_exact(one, sealed=20) for one in firsts]
    assert rows(*erasures) == [
        (
            "3 persons (2 at bern, 1 at zug)",
            "2030-01-02 to 2030-01-09",
            "2030-01-20",
            "Refresh 1: exact",
            "2030-02-02, met",
            "First sealed 2030-01-02 to 2030-01-09: 1 certified (FUSED), 2 certified (no repair).",
        )
    ]
    (group,) = wording.by_run(one.latest for one in erasures)
    facts = dict(certificate_text.facts(*group))
    assert facts["requested"] == "2030-01-02 to 2030-01-09, by bern, zug"
    assert facts["deadline"] == "2030-02-02 to 2030-02-09"


def test_no_fault_is_hidden_in_a_group():
    late, timely, others, pending, overdue = rows(
        certificate(1, sealed=40),
        certificate(39, sealed=40),
        certificate(41, unit="row"),
        certificate(42, unit="row"),
        certificate(43, pending=("zug",)),
        runs.Erasure(certificate(44, exact_by=day(50)), None, overdue=True),
    )
    assert late[4:] == (
        "2030-02-01, missed",
        f"LATE: sealed after the deadline. Request: {1:032x}.",
    )
    assert timely[4:] == ("2030-03-08, met", "")
    assert others[:3] == ("2 rows at bern", *["2030-02-10 to 2030-02-11"] * 2)
    assert pending[5] == "YET TO CONFIRM: zug. Confirmed by bern."
    assert overdue[5].startswith("OVERDUE: due to be exact by 2030-02-19")


def test_a_refresh_that_came_too_late_says_so():
    slow, timely = rows(
        made_exact(certificate(1, exact_by=day(32)), sealed=40),
        made_exact(certificate(30, exact_by=day(50)), sealed=40),
    )
    assert "exact only after the deadline" in slow[5]
    assert "Due to be exact by 2030-02-01, which was missed" in slow[5]
    assert timely[5] == "First sealed 2030-01-30: certified (no repair)."


def test_a_lost_model_is_not_called_exact():
    lost = certificate(1, first_sealed_at=day(1), guarantee="withdrawn", model_after=None)
    assert dict(certificate_text.facts(lost)).keys() & {"made exact", "model destroyed"} == {
        "model destroyed"
    }


def test_each_download_is_listed_once():
    taken = [Download.model_construct(by=by, model="", at=day(1)) for by in ("ann", "silo:zug")]
    first, second = rows(
        certificate(2, earlier_downloads=taken[:1]),
        certificate(3, earlier_downloads=taken, model_after="new"),
    )
    assert first[5] == "Downloaded by ann on 2030-01-01."
    assert second[5] == "Downloaded by the silo zug on 2030-01-01."


def test_a_row_that_is_longer_than_a_page_keeps_its_end():
    table = {"kind": "table", "rows": [("Name",), ("word " * 2000, "The note")], "widths": (1,)}
    text = report_text(pdf.typeset([table], day(1)))
    assert (text.count("word"), "The note" in text, "2 of " in text) == (2000, True, True)
