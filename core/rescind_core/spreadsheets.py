"""Keeping users' text from running as a formula when a CSV file is opened in a spreadsheet."""

import re

# Where a comma is the decimal mark, a spreadsheet also starts a cell after a semicolon or a tab.
_FORMULA = re.compile(r'(^|[;\t])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def escape_formulas(cell: str) -> str:
    """Put an apostrophe wherever a formula could start.

    The verifier rebuilds an export's tables with this, so its output is part of the format.
    """
    return _FORMULA.sub(r"\1'", re.sub("[\r\n]", " ", cell))
