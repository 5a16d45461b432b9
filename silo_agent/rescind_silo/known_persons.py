"""The persons whom a silo knows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Person:
    positions: dict[str, float]
    """By the tag of each spelling of their id."""

    @property
    def tags(self) -> list[str]:
        return list(self.positions)

    @property
    def tag(self) -> str:
        return next(iter(self.positions))

    def by_position(self) -> list[tuple[list[str], float]]:
        """Group the tags. Only a dataset of format 1 or 2 can have a person in several places."""
        return [
            ([tag for tag, own in self.positions.items() if own == position], position)
            for position in dict.fromkeys(self.positions.values())
        ]
