"""The former name of `failed_searches`, kept so that programs which import it still work."""

from .failed_searches import FailedSearches as Troubles

__all__ = ["Troubles"]
