"""The command in a process of its own, from this checkout or from another, with its time and its memory."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

HERE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Measured:
    seconds: float
    # Until its first line.
    first_seconds: float
    megabytes: int
    out: str


def measured(*arguments, checkout=HERE, given=""):
    command, pipe = [sys.executable, "-P", "-m", "ctc_cli", *map(str, arguments)], subprocess.PIPE
    started, variables = perf_counter(), os.environ | {"PYTHONPATH": str(checkout)}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, env=variables) as own:
        own.stdin.write(given)
        own.stdin.close()
        line, first = own.stdout.readline(), perf_counter() - started
        out, (_, status, usage) = line + own.stdout.read(), os.wait4(own.pid, 0)
    assert not status, f"ctc {' '.join(command[4:])} failed"
    # In units of 1,024 bytes, on Linux.
    return Measured(perf_counter() - started, first, usage.ru_maxrss * 1024 // 10**6, out)
