"""How an id may have been spelt on a suppression list of format 1 or 2.

Those lists hold a hash of the id exactly as it was typed. The only way to recognise such a person
under another spelling is to try the spellings that spreadsheets and databases produce.
"""

import re

from rescind_learning.data.sources.typed import Formatted
from rescind_learning.spec.cells import trim
from rescind_silo.data import ids

_LAST_NUMBER = re.compile(r"(.*?)0*(\d+)(\D*)")
_WIDEST = 12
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
