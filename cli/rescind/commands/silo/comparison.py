"""`rescind silo compare`: does joining help this site?"""

from typing import TYPE_CHECKING

from rescind.commands.options import SILO_DIR, StateOption
from rescind.commands.silo import local_state, models
from rescind.commands.silo.jobs import JobArgument
from rescind.output.terminal import (
    JsonOption,
    errors_explained,
    say,
    say_json,
    say_paragraph,
    say_table,
)

if TYPE_CHECKING:
    from rescind_learning.local.comparison import Comparison
    from rescind_learning.local.quality import Interval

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


def compare(job: JobArgument, as_json: JsonOption = False, folder: StateOption = SILO_DIR) -> None:
    """Show whether joining a job helps this site.

    On the site's own holdout, it scores the federated model, a model trained on the site's rows
    alone, and the federated model personalised on them. It spends no budget, and no figure leaves
    the site. `rescind silo predict --personalised` uses the third model.
    """
    from rescind_silo.local import personalising

    with errors_explained(as_json=as_json):
        state_dir = local_state.administrator(folder).state_dir
        digest = models.digest_of(state_dir, job)
        found = personalising.compare(
            state_dir, digest, lambda: models.served(state_dir, digest, job)
        )
    name = state_dir.job(digest).spec.name
    if as_json:
        about = {"job": name, "silo": state_dir.name, "private": False}
        say_json(about | found.model_dump(mode="json"))
    else:
        _say(found, name, state_dir.name)


def _say(found: "Comparison", job: str, silo: str) -> None:
    from rescind_learning.local.serving import NOT_PRIVATE

    metric, baseline = _METRICS[found.metric]
    names = {"federated": "federated", "own": "own", "personalised": "personalised"}
    names["baseline"] = baseline
    lower = " Lower is better." * (found.metric == "error")
    interval = f"{found.confidence:.0%} interval"
    say(f"{job}, on {silo}'s holdout: {found.rows:,} rows of {found.persons:,} persons.{lower}\n")
    say_table(
        ("Model", metric, interval, "Weights"),
        *(
            (
                names[name] + " (not private)" * (name in ("own", "personalised")),
                *_figures(score, found.metric),
                (score.weights or "")[:12],
            )
            for name, score in found.models.items()
        ),
    )
    say()
    say_table(
        ("On the same persons", "Difference", interval, "Verdict"),
        *(
            (
                f"{names[one.model]} against {names[one.against]}",
                *_figures(one, found.metric, sign="+"),
                one.verdict,
            )
            for one in found.differences
        ),
    )
    choosing = (
        f" {found.choosing_persons:,} other persons of the holdout chose that share, and are not "
        "scored."
    ) * bool(found.choosing_persons)
    for text in (
        _JOINING[found.joining],
        f"The site's own model is {found.own_model}, trained on {found.training_persons:,} "
        f"persons. The personalised one gives the federated model {found.federated_share:.0%} of "
        f"its weight.{choosing}",
        f"These figures have no privacy noise, so keep them at the site. {NOT_PRIVATE}",
    ):
        say()
        say_paragraph(text)


def _figures(one: "Interval", metric: str, sign: str = "") -> tuple[str, str]:
    form = f"{sign}{'.4g' if metric == 'error' else '.3f'}"
    return f"{one.value:{form}}", f"{one.low:{form}} to {one.high:{form}}" * (one.low < one.high)
