"""Turn the trials' results into a table for each scenario, a plot, and a summary for JSON."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib.pyplot as plt

from benchmarks.erasure import membership, traces
from benchmarks.erasure.trials import CONTROLS, RETRAINING

Figures = dict[str, Any]
Results = dict[tuple[str, str], dict[str, dict[bool, Figures]]]
"""By model and scenario, then by method, then by whether the job is private."""

_MEANS = ("retained", "forgotten", "repair_alone", "later", "seconds", "upload", "epsilon")
_COLUMNS = {
    "retained": ("Retained accuracy", "{:.3f}"),
    "forgotten": ("{measure}", "{:.3f}"),
    "repair_alone": ("Before closing", "{:.2f}"),
    "later": ("After 5 more rounds", "{:.3f}"),
    "rebuilt": ("Found: rebuilt row", "{:.2f}"),
    "unsure": ("Found: low confidence", "{:.2f}"),
    "first_row": ("Found: initial weights", "{:.2f}"),
    "attack": ("Members found", "{0[0]:.3f} ({0[1]:.3f} to {0[2]:.3f})"),
    "seconds": ("CPU time (s)", "{:.1f}"),
    "megabytes": ("Upload (MB)", "{:.2f}"),
    "epsilon": ("ε", "{:.2f}"),
}
_MEASURES = {
    "class": "Accuracy on the class",
    "backdoor": "Backdoor success",
    "shifted labels": "Shifted label predicted",
    "shared class": "Accuracy on the class",
    "persons": "Accuracy on the canaries",
}
"""By scenario: the heading of the column that shows how much of the erased data is left."""


def write(rows: list[Figures], folder: Path) -> Figures:
    """Write the tables and the plot into the folder, and return the summary."""
    results = _means(rows)
    (folder / "tables.md").write_text("\n".join(_tables(results)))
    if all(("mlp", scenario) in results for scenario in ("class", "backdoor", "persons")):
        _plot(results, folder / "erasure.svg")
    return {name: _summary(results, private) for name, private in (("no_dp", False), ("dp", True))}


def _means(rows: list[Figures]) -> Results:
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row["private"], row["seed"])):
        groups[row["model"], row["scenario"], row["method"], row["private"]].append(row)
    results: Results = defaultdict(lambda: defaultdict(dict))
    for (model, scenario, method, private), group in groups.items():
        measured = {
            key: [row[key] for row in group if row.get(key) is not None]
            for key in (*_MEANS, *traces.TESTS)
        }
        figures: Figures = {key: fmean(values) for key, values in measured.items() if values}
        figures["megabytes"] = figures["upload"] / 1e6
        if scenario == "persons":
            figures["attack"] = membership.attack([row["scores"] for row in group])
        results[model, scenario][method][private] = figures
    return results


def _tables(results: Results) -> Iterator[str]:
    for (model, scenario), methods in sorted(results.items()):
        found = {key for both in methods.values() for figures in both.values() for key in figures}
        keys = [key for key in _COLUMNS if key in found]
        yield f"### {model}: {scenario}\n"
        headings = (_COLUMNS[key][0].format(measure=_MEASURES.get(scenario)) for key in keys)
        yield _line(["Method", *headings])
        yield "|---" * (len(keys) + 1) + "|"
        for method, both in methods.items():
            cells = (
                " / ".join(
                    _COLUMNS[key][1].format(both[private][key])
                    if key in both.get(private, ())
                    else "-"
                    for private in ((True,) if key == "epsilon" else (False, True))
                )
                for key in keys
            )
            yield _line([f"*{method}*" if method in CONTROLS else f"`{method}`", *cells])
        yield ""


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _summary(results: Results, private: bool) -> Figures:
    """Compare `auto` with retraining: gaps in percentage points, and costs as ratios."""

    def beside_retraining(model: str, scenario: str) -> Figures:
        auto, anew = (results[model, scenario][name][private] for name in ("auto", RETRAINING))
        compared = ("retained", "forgotten", "later", *traces.TESTS)
        gaps = {f"{k}_gap": 100 * (auto[k] - anew[k]) for k in compared if k in auto}
        shares = {f"{key}_share": auto[key] / anew[key] for key in ("seconds", "upload")}
        return {key: round(value, 3) for key, value in (gaps | shares).items()}

    summary: Figures = {
        f"{model} {scenario}": beside_retraining(model, scenario)
        for model, scenario in sorted(results)
        if "person" not in scenario
    }
    if persons := results.get(("mlp", "persons")):
        bound = round(math.exp(4) * membership.FALSE_POSITIVES + 1e-5, 3)
        summary["members_found"] = {m: persons[m][private]["attack"] for m in ("nothing", "auto")}
        summary["members_found_bound"] = bound if private else None
    if one := results.get(("mlp", "one person")):
        sisa, whole = (one[name][private] for name in ("sisa", "retrain"))
        summary["sisa_share"] = {k: round(sisa[k] / whole[k], 3) for k in ("seconds", "upload")}
    return summary


def _plot(results: Results, path: Path) -> None:
    panels = {
        "Class: accuracy on it, before closing its output": (
            "class",
            lambda figures: figures.get("repair_alone", figures["forgotten"]),
        ),
        "Silo: success of its backdoor": ("backdoor", lambda figures: figures["forgotten"]),
        "Persons: found at 1% false positives": ("persons", lambda figures: figures["attack"][0]),
    }
    plt.rcParams |= {"svg.fonttype": "none", "font.size": 9}
    figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    for axis, (title, (scenario, value)) in zip(axes, panels.items(), strict=True):
        methods = results["mlp", scenario]
        for private, label, offset in ((False, "without DP", -0.2), (True, "ε = 4", 0.2)):
            bars = {
                n + offset: value(b[private])
                for n, b in enumerate(methods.values())
                if private in b
            }
            axis.bar_label(
                axis.barh(list(bars), bars.values(), 0.4, label=label),
                fmt="%.2f",
                padding=2,
                size=7,
            )
        axis.set(title=title, xlim=(0, 1.1), yticks=range(len(methods)), yticklabels=list(methods))
        axis.invert_yaxis()
        axis.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
