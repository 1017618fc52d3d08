"""A program written against a release keeps working. Never edit a record: a new release adds one beside it."""

from pathlib import Path

import pytest

from tests.released.interface import facts


@pytest.mark.unchecked
def test_all_that_a_release_offered_is_still_there(tmp_path):
    records = Path(__file__).parent.glob("interface-*.txt")
    released = {line for path in records for line in path.read_text(encoding="utf-8").splitlines()}
    assert len(released) > 900
    now = facts(tmp_path)
    assert sorted(released - now - {line for line in released for fact in now if requires_no_more(fact, line)}) == []


def requires_no_more(now, released):
    """An argument that has become optional breaks no program."""
    name, word, arguments = now.partition(" requires:")
    return bool(word) and released.startswith(name + word) and {*arguments.split()} <= {*released.split()}
