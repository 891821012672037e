"""The errors that the client raises."""

from .types import Code, ErrorDetails


class Error(Exception):
    """The base of the client's errors."""


class Refusal(Error):
    """The journal said no. The code is stable, and the message says what to do."""

    def __init__(self, details: ErrorDetails) -> None:
        super().__init__(details)
        self.code: Code = details["code"]
        self.message = details["message"]
        self.details = details

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]"


class Unreachable(Error):
    """The journal gave no answer in time.

    If key is set, the write may have been stored. Repeat the call with that key to settle it.
    """

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


class SetupError(Error):
    """Something that trying again cannot mend, such as a jctl that is missing or too old."""


class Canceled(Error):
    """A job has been told to stop."""


def is_transient(error: Error) -> bool:
    """Report whether the same request may succeed later."""
    if not isinstance(error, Refusal):
        return isinstance(error, Unreachable)
    passing = ("unavailable", "lock_timeout", "outcome_unknown", "canceled", "closed")
    return error.code in passing or error.details.get("temporary", False)
