"""Public names still work under their former paths."""

from tunefleet.tvm.failed_searches import FailedSearches
from tunefleet.tvm.troubles import Troubles


def test_failed_searches_keep_their_former_name() -> None:
    assert Troubles is FailedSearches
