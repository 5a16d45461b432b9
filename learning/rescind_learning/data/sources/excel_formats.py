"""A whole number as a cell's format shows it: 42 as `P-0042`, under the format `"P-"0000`."""

import re

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|(?P<digit>General|[0#])|(?P<plain>[-/ :()+])'
    r"|\[[A-Za-z]+\]"  # A colour.
)


def shown(digits: str, format: str) -> str:
    """Return the digits as the format shows them.

    If the format has anything but digits and fixed text, return them unchanged.
    """
    tokens = list(_TOKEN.finditer(format := format.partition(";")[0]))
    slots = sum(token.lastgroup == "digit" for token in tokens)
    if not slots or "".join(token[0] for token in tokens) != format:
        return digits
    text = ""
    for token in reversed(tokens):
        if token.lastgroup == "digit":
            slots -= 1
            digits, taken = (digits[:-1], digits[-1:]) if slots else ("", digits)
            text = (taken or "0" * (token[0] == "0")) + text
        elif token.lastgroup:
            text = token[token.lastgroup] + text
    return text
