"""The errors that every package shares."""


class RescindError(Exception):
    """A failure that a person can act on: what went wrong, and what to do about it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}"


class InputError(RescindError):
    """A file, a setting or an argument is wrong."""


class ProtocolError(Exception):
    """The other party broke the protocol. The message holds nothing derived from data."""
