"""An audit's result in words."""

from typing import assert_never

from rescind.audit.guesses import Finding
from rescind.audit.result import Result
from rescind.output.terminal import say, say_paragraph, say_table

_PROVES_NOTHING = (
    "A low bound proves nothing: a stronger attack, or one on another kind of release, might "
    "find more. Only a high bound is evidence."
)


def show(result: Result) -> None:
    claimed, models = result.epsilon_claimed, result.models
    claim = "no privacy" if claimed is None else f"ε = {claimed:g}"
    say(
        f"Job {result.job}: ε is at least {result.epsilon_lower_bound:.2f}, with "
        f"{result.confidence:.0%} confidence at δ = {result.delta:g}. It claims {claim}.\n"
    )
    say_table(
        ("Attack on", "Canaries", "Right guesses", "ε at least", "If all were right"),
        _row("A silo's releases", result.releases.finding),
        _row("The model, before erasure", models.before),
        _row("The model, after erasure", models.after),
    )
    for text in (_verdict(result), _erasure(result), _PROVES_NOTHING):
        say()
        say_paragraph(text)


def _row(name: str, finding: Finding | None) -> tuple[str, ...]:
    if finding is None:
        return name, "", "there is no model", "", ""
    return (
        name,
        f"{finding.canaries:,}",
        f"{finding.right:,} of {finding.guesses:,}",
        f"{finding.epsilon_lower_bound:.2f}",
        f"{finding.ceiling:.2f}",
    )


def _verdict(result: Result) -> str:
    releases = result.releases
    charged = (
        f"The ledger charged ε = {releases.epsilon_charged or 0:.2f} for the {releases.rounds} "
        "rounds that were attacked."
    )
    match verdict := result.verdict:
        case "violated":
            return (
                f"VIOLATED. {charged} The attack learnt more than the job's privacy allows. Do "
                "not use this build on real data, and report it with this output."
            )
        case "not refuted":
            return f"Not refuted. {charged} No bound is above that, or above the job's ε."
        case "inconclusive":
            return (
                f"Inconclusive. {charged} Not even a build without noise would give a bound above "
                "that. Raise --canaries, or audit a copy of the job with a smaller privacy.epsilon."
            )
        case "no privacy":
            return "The job adds no noise, so nothing limits what it reveals about a person."
        case _:
            assert_never(verdict)


def _erasure(result: Result) -> str:
    models = result.models
    if models.guarantee is None:
        return "No erasure of the canaries was certified."
    how = f" by the method `{models.method}`" if models.method else ""
    text = f"The canaries were erased{how}, with the guarantee `{models.guarantee}`."
    if models.guarantee == "certified":
        return f"{text} That rests on the job's ε, so the bound need not fall."
    if not (models.before and models.before.epsilon_lower_bound):
        return f"{text} The attack found nothing before it, so it cannot show what was forgotten."
    return text
