import io
from datetime import UTC, datetime

import pytest
import typst
from pypdf import PdfReader

from rescind_report import charts, pdf
from tests.support.exports import report_text


@pytest.fixture
def no_system_fonts(monkeypatch):
    fonts = typst.Fonts(include_system_fonts=False)
    monkeypatch.setattr(pdf, "_fonts", lambda: fonts)


def typeset(text, kind="text"):
    return pdf.typeset([{"kind": kind, "text": text}], datetime.now(UTC))


def test_a_character_that_no_font_has_is_spelt_out():
    assert report_text(typeset("a \U0010fffd \x00 \x1b é")).startswith(
        "a [U+10FFFD] \ufffd \ufffd é"
    )


def test_typsts_own_fonts_have_the_reports_symbols_and_european_names(no_system_fonts):
    text = "ε δ σ ± × ≤ Rényi Łódź Αθήνα Клиника"
    assert text in report_text(typeset(text))


def test_without_system_fonts_other_scripts_are_spelt_out_and_nothing_else(no_system_fonts):
    foreign = "北京서울โรงพยาบาล" + "".join(map(chr, range(0x4E00, 0x4E00 + 300)))
    shown = report_text(typeset(f"ε Клиника {' '.join(foreign)}")).replace(" ", "")
    assert shown.startswith("εКлиника" + "".join(f"[U+{ord(c):04X}]" for c in foreign))


def test_without_system_fonts_a_chart_keeps_its_labels(no_system_fonts):
    report = typeset(charts.spending([[(1, 2.0), (7, 3.5)]], cap=4), kind="chart")
    assert "ε = 4" in PdfReader(io.BytesIO(report)).pages[0].extract_text()
