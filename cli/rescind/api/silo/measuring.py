"""What a site measures by itself: whether joining helps it, and whether an erasure shows.

The figures have no privacy noise. Their code imports SciPy, and so is imported when it is used.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rescind.api.silo.base import Result, listing
from rescind.api.silo.models import Models
from rescind.output.terminal import live_progress
from rescind_core.file_errors import explaining
from rescind_ledger.figures.table import Table
from rescind_silo.storage.membership_findings import KEPT_FOR

if TYPE_CHECKING:
    from rescind_learning.local import comparison
    from rescind_learning.local.membership import Finding
    from rescind_learning.local.quality import Interval
    from rescind_silo.local.membership import Result as Test

_METRICS = {
    "auroc": ("AUROC", "guessing"),
    "accuracy": ("Accuracy", "always the commonest class"),
    "error": ("Mean absolute error", "always the median"),
    "c_index": ("C-index", "guessing"),
}
_JOINING = {
    "better": "Joining helps: the personalised model beats what this site gets alone, by more than "
    "chance.",
    "worse": "Joining does not help here: what this site gets alone beats the personalised model, "
    "by more than chance.",
    "within chance": "This holdout shows no gain from joining, and no loss: the difference between "
    "the personalised model and what this site gets alone is within chance.",
}
_FITS = {"too good": "flagged: too good", "too bad": "flagged: too bad", "ordinary": "not flagged"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Result):
    job: str
    silo: str
    figures: "comparison.Comparison"

    def tables(self) -> Iterator[Table]:
        from rescind_learning.local.serving import NOT_PRIVATE

        found = self.figures
        (metric, baseline), interval = _METRICS[found.metric], f"{found.confidence:.0%} interval"
        names = {name: name for name in ("federated", "own", "personalised")}
        names["baseline"] = baseline
        yield Table(
            title=f"{self.job}, on {self.silo}'s holdout: {found.rows:,} rows of "
            f"{found.persons:,} persons.{' Lower is better.' * (found.metric == 'error')}",
            header=("Model", metric, interval, "Weights"),
            rows=[
                (
                    names[name] + " (not private)" * (name in ("own", "personalised")),
                    *_figures(score, found.metric),
                    (score.weights or "")[:12],
                )
                for name, score in found.models.items()
            ],
        )
        yield Table(
            title="",
            header=("On the same persons", "Difference", interval, "Verdict"),
            rows=[
                (
                    f"{names[one.model]} against {names[one.against]}",
                    *_figures(one, found.metric, sign="+"),
                    one.verdict,
                )
                for one in found.differences
            ],
        )
        choosing = (
            f" {found.choosing_persons:,} other persons of the holdout chose that share, and are "
            "not scored."
        ) * bool(found.choosing_persons)
        for text in (
            _JOINING[found.joining],
            f"The site's own model is {found.own_model}, trained on {found.training_persons:,} "
            f"persons. The personalised one gives the federated model {found.federated_share:.0%} "
            f"of its weight.{choosing}",
            f"These figures have no privacy noise, so keep them at the site. {NOT_PRIVATE}",
        ):
            yield listing("", (), text)


@dataclass(frozen=True, kw_only=True, repr=False)
class Membership(Result):
    job: str
    silo: str
    false_alarm_rate: float
    tests: tuple["Test", ...]
    """One for the persons of each filing."""

    @property
    def failed(self) -> bool:
        return any(test.verdict == "failed" for test in self.tests)

    def tables(self) -> Iterator[Table]:
        if not self.tests:
            last = f"in the last {KEPT_FOR.days} days"
            yield listing(f"{self.silo} has erased no person from {self.job} {last}.")
            return
        yield from map(self._table, self.tests)
        yield listing(
            "",
            (),
            "The test flags persons whom a model never saw in at most "
            f"{self.false_alarm_rate:.0%} of cases, if they are like the holdout's. Passing it is "
            "no proof of erasure. The result is about these persons, so keep it at the site.",
        )

    def _table(self, test: "Test") -> Table:
        more = f" and {test.requests - 1:,} more" * (test.requests > 1)
        left_out = (
            " The others were never trained on, have no rows in the extract, or are beyond the "
            "sample of a large batch."
        ) * (test.tested_persons < test.requests)
        persons = (
            f"Persons tested: {test.tested_persons:,}, against {test.holdout_persons:,} of the "
            f"holdout.{left_out}"
        )
        rows = [self._row("before", test.before), self._row("after", test.after)]
        is_tested = bool(test.before or test.after)
        return Table(
            title=f"Request {test.request}{more}, filed on {test.filed:%Y-%m-%d}: {test.verdict}",
            header=("Model", "Fit", "p", "Weights") * is_tested,
            rows=rows * is_tested,
            notes=[test.reason, *[persons] * bool(test.after)],
        )

    def _row(self, name: str, found: "Finding | None") -> tuple[str, str, str, str]:
        if found is None:
            return name, "not tested", "", ""
        is_slight = found.fit == "ordinary" and found.p_value <= self.false_alarm_rate
        fit = _FITS[found.fit] + ": too slight" * is_slight
        return name, fit, f"{found.p_value:.3f}", found.weights[:12]


class Measuring(Models):
    @explaining()
    def compare(self, job: str) -> Comparison:
        """Score the federated, the site's own and the personalised model on the site's holdout."""
        from rescind_silo.local import personalising

        digest = self._digest(job)
        with live_progress(shown=self._shows_progress) as show:
            show("training the site's own model", 0, 0)
            found = personalising.compare(
                self._state_dir, digest, lambda: self._served(digest, job)
            )
        return Comparison(job=self._state_dir.job(digest).spec.name, silo=self.name, figures=found)

    @explaining()
    def membership(self, job: str) -> Membership:
        """Test whether a job's model still gives away the persons whom this silo erased."""
        from rescind_learning.local.membership import FALSE_ALARMS
        from rescind_silo.local import membership

        digest = self._digest(job)
        with live_progress(shown=self._shows_progress) as show:
            show("testing the model", 0, 0)
            tests = membership.results(self._state_dir, digest, lambda: self._served(digest, job))
        return Membership(
            job=self._state_dir.job(digest).spec.name,
            silo=self.name,
            false_alarm_rate=FALSE_ALARMS,
            tests=tuple(tests),
        )


def _figures(one: "Interval", metric: str, sign: str = "") -> tuple[str, str]:
    form = f"{sign}{'.4g' if metric == 'error' else '.3f'}"
    return f"{one.value:{form}}", f"{one.low:{form}} to {one.high:{form}}" * (one.low < one.high)
