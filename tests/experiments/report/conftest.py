import csv
import io
from itertools import count

import pytest

from tests.command import invoke
from tests.experiments.report.made_up import result_of


@pytest.fixture
def add(tmp_path):
    """Writes a made-up result, and gives its file."""
    numbers = count()

    def write(*given, **named):
        path = tmp_path / f"{next(numbers)}.json"
        path.write_text(result_of(*given, **named).to_json())
        return path

    return write


@pytest.fixture
def report(capsys, tmp_path):
    def outcome(*flags):
        return invoke(capsys, "report", tmp_path, *flags)

    return outcome


@pytest.fixture
def records(report):
    def read(*flags, order="all"):
        return [
            row for row in csv.DictReader(io.StringIO(report("--format", "csv", *flags).out)) if row["order"] == order
        ]

    return read
