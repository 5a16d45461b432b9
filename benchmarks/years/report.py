"""The figures on erasures and on growth, and the chart."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from benchmarks.years.accuracy import TARGET
from benchmarks.years.consortium import COORDINATOR, Month
from benchmarks.years.scenario import JOINS_IN, LEAVER, LEAVES_IN, start_of
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.coordinator import RefreshBegun, RefreshStopped
from rescind_ledger.verify.verifier import Verified

_DAY = timedelta(days=1)
_EARLY, _LATE = slice(14, 20), slice(30, 36)  # Months 15 to 20, and 31 to 36.
_MONTH = (start_of(37) - start_of(1)) / 36


def erasures(audit: Verified) -> dict[str, Any]:
    exact, first = _exact(audit), dict[str, Certificate]()
    for _, certificate in audit.evidence.logged(Certificate):
        first.setdefault(certificate.request, certificate)
    days = [(one.sealed_at - one.requested_at) / _DAY for one in exact]
    return {
        "requests": len(first) + audit.open_requests,
        "exact": len(exact),
        "exact_by_the_deadline": sum(one.sealed_at <= one.deadline for one in exact),
        "unconfirmed": sum(bool(one.pending) for one in exact),
        "median_days": statistics.median(days),
        "most_days": max(days),
        "fewest_days_to_spare": min((one.deadline - one.sealed_at) / _DAY for one in exact),
        "first_served_by": Counter(one.method for one in first.values()),
        "refreshes": Counter(entry.cause for _, entry in audit.evidence.logged(RefreshBegun)),
        "stopped": Counter(entry.outcome for _, entry in audit.evidence.logged(RefreshStopped)),
    }


def growth(months: Sequence[Month]) -> dict[str, Any] | None:
    """Compare the medians of two spans of months. A mean would count a month with two refreshes."""
    if not months[_LATE]:
        return None

    def compared(figure: Callable[[Month], float]) -> dict[str, float]:
        early, late = (statistics.median(map(figure, months[span])) for span in (_EARLY, _LATE))
        return {"early": early, "late": late, "ratio": late / early}

    names = list(months[-1].megabytes)
    return {
        "wall_seconds": compared(lambda month: month.wall_seconds),
        "cpu_seconds": compared(lambda month: sum(month.cpu_seconds.values())),
        "cpu_seconds_of": {n: compared(lambda month, n=n: month.cpu_seconds[n]) for n in names},
        "megabytes_of": {n: compared(lambda month, n=n: month.megabytes[n]) for n in names},
    }


def chart(
    audit: Verified, months: Sequence[Month], scores: Sequence[dict[str, float]], path: Path
) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "font.size": 9}
    figure, ((auroc, days), (cpu, memory)) = plt.subplots(
        2, 2, figsize=(11, 6.5), sharex=True, layout="constrained"
    )
    ends, single = range(1, len(months) + 1), [row["single"] for row in scores]
    auroc.plot(ends, [row["auroc"] for row in scores], ".-", label="the model in service")
    auroc.plot(ends, single, label="a single training with the whole ε")
    band = [score - TARGET for score in single]
    auroc.fill_between(ends, band, single, color="C1", alpha=0.15, lw=0, label=f"within {TARGET}")
    auroc.set_title("AUROC on the test set")

    exact = _exact(audit)
    filed = [(one.requested_at - start_of(1)) / _MONTH for one in exact]
    taken = [(one.sealed_at - one.requested_at) / _DAY for one in exact]
    days.plot(filed, taken, ".", markersize=3, label="a request")
    allowed = [(one.deadline - one.requested_at) / _DAY for one in exact]
    days.plot(filed, allowed, drawstyle="steps-post", label="its deadline")
    days.set(title="Days from an erasure request to its exact certificate", ylim=(0, 38))

    for axis, title, by_month in (
        (cpu, "CPU seconds in the month", [month.cpu_seconds for month in months]),
        (memory, "Resident memory, in MB", [month.megabytes for month in months]),
    ):
        axis.plot(ends, [used[COORDINATOR] for used in by_month], label="the coordinator")
        agents = [[used[n] for n in used.keys() - {COORDINATOR, LEAVER}] for used in by_month]
        axis.plot(ends, list(map(max, agents)), label="the highest of the agents")
        axis.set(title=title, xlabel="month", ylim=(0, 1.25 * axis.get_ylim()[1]))

    for axis in figure.axes:
        for month in (JOINS_IN, LEAVES_IN):
            axis.axvline(month, color="0.8", linewidth=0.8, zorder=0)
        axis.legend(loc="upper right" if axis is days else "lower right", ncols=1 + (axis is days))
        axis.spines[["top", "right"]].set_visible(False)
    for month, text in ((JOINS_IN, " a silo joins"), (LEAVES_IN, " a silo leaves")):
        memory.text(month, 0.96, text, color="0.4", transform=memory.get_xaxis_transform())
    figure.savefig(path, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def _exact(audit: Verified) -> list[Certificate]:
    exact = (one for one in audit.certificates.values() if one.guarantee == "exact")
    return sorted(exact, key=lambda one: one.requested_at)
