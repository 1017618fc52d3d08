"""A program written against a release keeps working. Never edit a record: a new release adds one beside it."""

from pathlib import Path

import pytest

from tests.released.interface import facts


@pytest.mark.unchecked
def test_all_that_a_release_offered_is_still_there(tmp_path):
    records = Path(__file__).parent.glob("interface-*.txt")
    released = {line for path in records for line in path.read_text(encoding="utf-8").splitlines()}
    assert len(released) > 900
    assert sorted(released - facts(tmp_path)) == []
