"""The `ctc` command, in this process or in a new one."""

import os
import subprocess
import sys
from dataclasses import dataclass

import pytest

from ctc_cli.app import main


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str


def invoke(capsys, *arguments):
    capsys.readouterr()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["ctc", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
    return Outcome(stopped.value.code, *capsys.readouterr())


def spawn(*arguments, environment=(), **options):
    # Tests run side by side, and threads that compete for a core are very slow.
    options["env"] = {**os.environ, "OMP_NUM_THREADS": "1", **dict(environment)}
    command = [sys.executable, "-m", "ctc_cli", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
