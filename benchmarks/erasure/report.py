"""Turn the trials' results into a table for each scenario, a plot, and a summary for JSON."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib.pyplot as plt

from benchmarks.erasure import membership, relearning, traces
from benchmarks.erasure.trials import CONTROLS, NOTHING, RETRAINING

Figures = dict[str, Any]
Results = dict[tuple[str, str], dict[str, dict[bool, Figures]]]
"""By model and scenario, then by method, then by whether the job is private."""

_COLUMNS = {
    "retained": ("Retained accuracy", "{:.3f}"),
    "class": ("Accuracy on the class", "{:.3f}"),
    "unclosed": ("Before closing", "{:.2f}"),
    "backdoor": ("Backdoor success", "{:.3f}"),
    "later": ("After 5 more rounds", "{:.3f}"),
    "shifted": ("Shifted label predicted", "{:.3f}"),
    "canaries": ("Accuracy on the canaries", "{:.3f}"),
    "relearning": ("Steps to relearn", "{:.0f}"),
    "rebuilt": ("Found: rebuilt row", "{:.2f}"),
    "unsure": ("Found: low confidence", "{:.2f}"),
    "first_row": ("Found: initial weights", "{:.2f}"),
    "attack": ("Members found", "{0[0]:.3f} ({0[1]:.3f} to {0[2]:.3f})"),
    "seconds": ("CPU time (s)", "{:.1f}"),
    "megabytes": ("Upload (MB)", "{:.2f}"),
    "epsilon": ("ε", "{:.2f}"),
}
_COMPARED = ("retained", "class", "backdoor", "later", *traces.TESTS)


def write(rows: list[Figures], folder: Path) -> Figures:
    """Write the tables and the plot into the folder, and return the summary."""
    results = _means(rows)
    (folder / "tables.md").write_text("\n".join(_tables(results)))
    if all(("mlp", scenario) in results for scenario in ("class", "silo", "persons")):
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
            for key in (*_COLUMNS, "upload")
        }
        figures: Figures = {key: fmean(values) for key, values in measured.items() if values}
        figures["megabytes"] = figures["upload"] / 1e6
        figures["ran"] = [row["ran"] for row in group]
        if scenario == "persons":
            figures["attack"] = membership.attack([row["scores"] for row in group])
        results[model, scenario][method][private] = figures
    return results


def _tables(results: Results) -> Iterator[str]:
    for (model, scenario), methods in sorted(results.items()):
        found = {key for both in methods.values() for figures in both.values() for key in figures}
        keys = [key for key in _COLUMNS if key in found]
        kinds = sorted({private for both in methods.values() for private in both})
        yield f"### {model}: {scenario}\n"
        yield _line(["Method", *(_COLUMNS[key][0] for key in keys)])
        yield "|---" * (len(keys) + 1) + "|"
        for method, both in methods.items():
            cells = (
                " / ".join(
                    _written(key, both.get(private, {}))
                    for private in ((True,) if key == "epsilon" else kinds)
                )
                for key in keys
            )
            yield _line([f"*{method}*" if method in CONTROLS else f"`{method}`", *cells])
        yield ""


def _written(key: str, figures: Figures) -> str:
    if key not in figures:
        return "-"
    if figures[key] == math.inf:
        return f"over {relearning.STEPS[-1]} with some seed"
    return _COLUMNS[key][1].format(figures[key])


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _summary(results: Results, private: bool) -> Figures:
    """Compare `auto` with retraining: gaps in percentage points, and costs as ratios."""
    summary: Figures = {}
    for (model, scenario), methods in sorted(results.items()):
        own = {method: both[private] for method, both in methods.items() if private in both}
        if RETRAINING in own:
            auto, anew = own["auto"], own[RETRAINING]
            gaps = {f"{k}_gap": 100 * (auto[k] - anew[k]) for k in _COMPARED if k in auto}
            rounded = {key: round(gap, 1) for key, gap in gaps.items()}
            summary[f"{model} {scenario}"] = rounded | _shares(auto, anew) | {"ran": auto["ran"]}
        elif scenario == "persons":
            summary[f"{model} members_found"] = {m: own[m]["attack"] for m in (NOTHING, "auto")}
        elif scenario == "one person":
            summary["sisa"] = _shares(own["sisa"], own["retrain"])
    if private:
        summary["members_found_bound"] = round(math.exp(4) * membership.FALSE_POSITIVES + 1e-5, 3)
    return summary


def _shares(part: Figures, whole: Figures) -> Figures:
    return {f"{key}_share": round(part[key] / whole[key], 3) for key in ("seconds", "upload")}


def _plot(results: Results, path: Path) -> None:
    panels = {
        "Class: steps to learn it again": ("class", "relearning", "%.0f"),
        "Silo: success of its backdoor": ("silo", "backdoor", "%.2f"),
        "Silo: accuracy on the class that it shared": ("silo", "class", "%.2f"),
        "Persons: share found at 1% false positives": ("persons", "attack", "%.2f"),
    }
    plt.rcParams |= {"svg.fonttype": "none", "font.size": 9}
    figure, grid = plt.subplots(2, 2, figsize=(10, 7.5), layout="constrained")
    for axis, (title, (scenario, key, style)) in zip(grid.flat, panels.items(), strict=True):
        methods = results["mlp", scenario]
        for private, label, offset in ((False, "without DP", -0.2), (True, "ε = 4", 0.2)):
            values = {
                place + offset: both[private][key][0] if key == "attack" else both[private][key]
                for place, both in enumerate(methods.values())
                if private in both
            }
            bars = {place: min(value, relearning.STEPS[-1]) for place, value in values.items()}
            drawn = axis.barh(list(bars), bars.values(), 0.4, label=label)
            axis.bar_label(drawn, fmt=style, padding=2, size=7)
        axis.set(title=title, yticks=range(len(methods)), yticklabels=list(methods), xmargin=0.1)
        axis.invert_yaxis()
        axis.spines[["top", "right"]].set_visible(False)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
