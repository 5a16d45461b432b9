"""What a certificate's guarantee means, and what it rests on."""

from collections.abc import Iterator, Mapping, Sequence

from rescind_ledger import wording
from rescind_ledger.certificate_text.statement import Statement
from rescind_ledger.entries.certificate import Certificate, Guarantee
from rescind_ledger.entries.silo import Ending

_PLAINLY: Mapping[Guarantee, str] = {
    "exact": (
        "The model comes from training that never used the data, if the coordinator added up "
        "honestly. A rough count of all {unit}s, made earlier, still includes it."
    ),
    "certified": (
        "The model was trained with differential privacy (ε = {epsilon:g}, δ = {delta:g}). That "
        "limits how much anyone can learn from it about any one {unit}, but not to nothing."
    ),
    "approximate": "Nothing is proved. The model was repaired, but traces of the data may remain.",
    "withdrawn": "The model could not be repaired, so it was taken out of service and destroyed.",
}
_RETIRED = "The model was retired and destroyed, and with it all that it had learned from the data."
_MARGINS = (
    "Figures are from the holdout. A ± covers the privacy noise, and for the loss of quality the "
    "sampling too."
)


def explanations(
    one: Certificate, firsts: Sequence[Certificate], *, trained: bool, ending: Ending | None
) -> Iterator[Statement]:
    def for_all(name: str, text: str) -> Statement:
        return Statement(name, text, text)

    if trained:
        yield _meaning(one)
    if one.assumption:
        yield for_all("assumption", one.assumption)
    if one.trained_start:
        yield for_all("start", wording.trained_start(one.trained_start))
    if taken := "; ".join(one.carried_over):
        yield for_all("refresh", f"All that the refresh took from before it: {taken}.")
    for each in (*firsts, one) if trained else ():
        if each.scope == "class" and each.repair and not (each.supersedes or each.refresh):
            yield for_all("verdict", f"The check after unlearning: {wording.verdict(each.check)}")
    if ending:
        yield for_all("ending", f"The job has since been {ending}, which destroys its model.")
    if any(any(wording.checked(each.check)) for each in (*firsts, one)):
        yield Statement("figures", _MARGINS)
    yield Statement("limits", one.limits)  # A receipt says this once, for all of its models.


def _meaning(one: Certificate) -> Statement:
    unit = one.unit or "person"
    plain = _PLAINLY[one.guarantee].format(unit=unit, **dict(one.bound or {}))
    guess = f" {wording.best_guess(one.bound, unit)}" if one.bound else ""
    return Statement("meaning", one.meaning + guess, _RETIRED if one.retired else plain + guess)
