"""What differs in a silo's state of format 2 or 1.

Those formats kept no record of a dataset's persons. Their suppression lists hold a hash of each id
exactly as it was typed, so the only way to recognise such a person under another spelling is to
try the spellings that spreadsheets and databases produce.
"""

import re
from collections.abc import Sequence

from rescind_crypto.pseudonyms import Pseudonyms
from rescind_learning.data.sources.typed import Formatted
from rescind_learning.spec.cells import trim
from rescind_ledger.entries.silo import Spend
from rescind_silo.persons import ids
from rescind_silo.persons.known_persons import Person

_LAST_NUMBER = re.compile(r"(.*?)0*(\d+)(\D*)")
_WIDEST = 12
_NOISE_DEVIATIONS = 5

_FRACTIONS = (".0", ".00", ".000", ".0000", ".000000", ".0000000000", ",0", ",00")


def as_stored(cell: str) -> str:
    """Return the text from which those formats derived a person's position."""
    return trim(cell.unformatted if isinstance(cell, Formatted) else cell)


def guesses(id: str) -> list[str]:
    """Return other spellings of a canonical id."""
    found = [id]
    for text in dict.fromkeys(filter(None, [id, ids.loose(id), ids.bare(id)])):
        if parts := _LAST_NUMBER.fullmatch(text):
            before, digits, after = parts.groups()
            if text == id or not before + after:
                found += [before + digits.zfill(width) + after for width in range(1, _WIDEST + 1)]
    found = list(dict.fromkeys(found))
    numbers = [text for text in found if text.isdigit()]
    return [
        *dict.fromkeys(case(t) for t in found for case in (str, str.upper, str.lower, str.title)),
        *(marked for text in {id, *numbers} for marked in (f"'{text}", f'="{text}"')),
        *(text + end for text in numbers if text == id or text[0] != "0" for end in _FRACTIONS),
    ]


def migrated_settings(stored: object) -> object:
    """Return the content of silo.json in format 3. Format 2 wrote 1 as its format there."""
    if isinstance(stored, dict) and stored.get("format") == 1:
        return stored | {"format": 3, "placed_as_stored": list(stored.get("datasets", ()))}
    return stored


def fewest_persons(size: Spend, suppressed: int) -> float:
    """Return how many persons a dataset surely has, by the noised size that it released.

    With no record of its persons, this is all that the first extract can be compared with.
    """
    return (size.size or 0) - _NOISE_DEVIATIONS * size.noise_multiplier - suppressed


def missed_spellings(
    ids_typed: Sequence[str], persons: Sequence[Person], hashes: Pseudonyms
) -> list[str]:
    """Return the tags of the persons whom an old request may have missed.

    It knew one spelling alone, so they may have been trained on after it, or in another shard.
    """
    plain = ({hashes.tag(id): hashes.position(id)} for id in map(ids.canonical, ids_typed))
    odd = (one for one, own in zip(persons, plain, strict=True) if one.positions != own)
    return [tag for person in odd for tag in person.tags]
