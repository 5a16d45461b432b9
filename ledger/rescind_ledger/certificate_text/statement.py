"""One thing that a certificate says."""

from typing import NamedTuple


class Statement(NamedTuple):
    name: str
    text: str
    plain: str | None = None
    """The same in the words of a receipt, which goes to the erased person.

    None for what a receipt leaves out: users' names, figures on other people's data, and sizes.
    """
