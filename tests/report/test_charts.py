"""The charts as Chromium draws them, in the console's own styles."""

from itertools import combinations

from rescind_coordinator.console import pages
from rescind_core.quality import Estimate
from rescind_ledger.figures.table import Curves, Table
from rescind_report import charts, plots

LONG = (
    "Universitätsspital Zürich, Klinik für Kardiologie",
    "WM" * 30,
    "北京大学第一医院" * 5,
    "Щ" * 40,
)
MEASURE = """charts => charts.map(chart => ({
  box: chart.getBoundingClientRect().toJSON(),
  texts: [...chart.querySelectorAll("text")].map(text => ({
    words: text.textContent,
    size: parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a,
    box: text.getBoundingClientRect().toJSON(),
  })),
}))"""


def estimate(value):
    return Estimate(value=value, margin=value / 20)


def crowded_charts():
    names = [f"{LONG[n % 4]} {n}" for n in range(8)]
    falling = {
        name: [(900.0 * t, estimate(1 - t * n / 50)) for t in range(1, 7)]
        for n, name in enumerate(names)
    }
    rare = {"observed": [(x / 2000, estimate(x / 2000)) for x in range(1, 9)]}
    curves = (
        Curves(across="time", lines=falling, kind="survival"),
        Curves(across="predicted risk", lines=rare, kind="calibration"),
    )
    bars = [estimate(150_000 * n + 1) for n in range(8)]
    return [
        charts.spending([[(5, 0.001 * n), (123_456, 0.0022 * n)] for n in range(6)], cap=0.012),
        *(
            charts.quality(
                [(f"Erasure {n}", estimate(0.99 - n / 300)) for n in range(count)], "AUROC"
            )
            for count in (1, 6, 12, 100)
        ),
        charts.quality([(name, estimate(123_456)) for name in names[:3]], "mean absolute error"),
        *(plots.of(Table(title="", header=(), rows=(), curves=one)) for one in curves),
        plots.of(Table(title="", header=(), rows=[(name,) for name in names], bars=bars)),
    ]


def overlap(one, other):
    sides = (("left", "right"), ("top", "bottom"))
    return all(min(one[b], other[b]) - max(one[a], other[a]) > 1 for a, b in sides)


def test_charts_can_be_read_on_a_phone_and_are_not_blown_up_on_a_desktop(page):
    cards = "".join(f'<section class="card">{chart}</section>' for chart in crowded_charts())
    page.set_content(f"<style>{pages._STYLE}</style><main>{cards}</main>")
    for width in (375, 1100):
        page.set_viewport_size({"width": width, "height": 800})
        for chart in page.eval_on_selector_all("svg", MEASURE):
            for text in chart["texts"]:
                assert 11 <= text["size"] <= 15, text
                assert text["box"]["left"] >= chart["box"]["left"] - 1, text
                assert text["box"]["right"] <= chart["box"]["right"] + 1, text
                assert text["box"]["top"] >= chart["box"]["top"] - 1, text
                assert text["box"]["bottom"] <= chart["box"]["bottom"] + 1, text
            for one, other in combinations(chart["texts"], 2):
                assert not overlap(one["box"], other["box"]), (one["words"], other["words"])


def test_every_model_has_its_dot_and_the_last_its_name_and_figure():
    chart = charts.quality([(f"Erasure {n}", estimate(n / 200)) for n in range(100)], "AUROC")
    assert chart.count("<circle") == 100
    assert ">Erasure 99<" in chart
    assert "0.495<" in chart


def test_long_names_that_differ_at_the_end_can_be_told_apart():
    rows = [(f"{LONG[0]} {side}",) for side in ("Nord", "Süd")]
    plot = plots.of(Table(title="", header=(), rows=rows, bars=[estimate(1)] * 2))
    assert "Nord<" in plot
    assert "Süd<" in plot
