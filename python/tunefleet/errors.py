"""What can go wrong between a program and a scheduler."""

from collections.abc import Sequence


class TunefleetError(Exception):
    """The base of this package's errors."""


class Refused(TunefleetError):
    """The request is faulty, or its campaign is in no state for it. Nothing has changed."""

    def __init__(self, message: str, missing_files: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing_files = missing_files


class Unavailable(TunefleetError):
    """No scheduler answered. The request may have been carried out, and repeating it is harmless."""


class Replaced(TunefleetError):
    """The awaited campaign no longer has the tasks that this client submitted, so its winners are another's."""


class Blocked(TunefleetError):
    """The embedded measurers cannot run any of the campaign's remaining tasks, and no others can come to help."""


class DispatchError(TunefleetError, ValueError):
    """A dispatch file is damaged or too new, or a pick has a wrong family or size."""


class NoConfiguration(DispatchError):
    """No configuration of the family is valid for the shape."""
