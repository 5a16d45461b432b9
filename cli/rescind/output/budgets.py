"""The privacy budgets of datasets as a table, for the operator's status and for a silo's."""

from collections.abc import Iterator, Sequence

from rescind_ledger.accounting.budget import Budget
from rescind_ledger.figures.table import Table

_ABOUT = (
    "The percentages are parts of the budget as Rényi DP counts it, and ε is not proportional to "
    "them. What is reserved is set aside for approved jobs and their erasures."
)


def budget_table(
    header: Sequence[str], budgets: Sequence[tuple[Sequence[str], Budget]]
) -> Iterator[Table]:
    """Yield a table if there is a budget. Each comes after the cells that `header` names."""
    if budgets:
        yield Table(
            title="Privacy budgets",
            header=(*header, "ε", "spent", "reserved", "left"),
            rows=[(*cells, *_figures(one)) for cells, one in budgets],
            notes=[_ABOUT] * any(one.cap for _, one in budgets),
        )


def _figures(one: Budget) -> tuple[str, ...]:
    if one.cap is None:
        return "unbounded", "", "", ""
    worst = f", at worst over {len(one.intakes)} intakes" * (len(one.intakes) > 1)
    shares = (f"{share:.0%}" for share in (one.spent, one.reserved, one.left))
    return f"{one.epsilon:.2f} of {one.cap.epsilon:g}{worst}", *shares
