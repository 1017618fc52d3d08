"""The `ctc` command: in this process, in one that is forked with the imports done, or in a new interpreter."""

import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unittest import mock

import pytest

from ctc_cli.app import main

# Importing these takes a new interpreter longer than almost any test's work.
PRELOADED = [
    __name__,
    "ctc.api.predict",
    "ctc.api.run",
    "ctc.serving.server",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.bert.modeling_bert",
]
UNPATCHED_ENVIRONMENT = dict(os.environ)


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


def spawn(*arguments, environment=(), setup=""):
    """The command in a process of its own, with its three streams piped, after it has run the Python in `setup`.

    A variable that a library reads on import has no effect in `environment`. For that, use `spawn_afresh`.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    # The server outlives the test that starts it, so it must not keep what that test has set.
    with mock.patch.dict(os.environ, UNPATCHED_ENVIRONMENT, clear=True):
        multiprocessing.forkserver.ensure_running()
    (stdin, feed), (out, stdout), (err, stderr) = (context.Pipe(duplex=False) for _ in range(3))
    given = [*map(str, arguments)], os.environ | dict(environment), setup, (stdin, stdout, stderr)
    process = context.Process(target=_command, args=given)
    with stdin, stdout, stderr, feed, out, err:
        process.start()
        return Forked(
            process, *(os.fdopen(os.dup(end.fileno()), "r" if end.readable else "w") for end in (feed, out, err))
        )


def spawn_afresh(*arguments, environment=()):
    """The command in a new interpreter."""
    command, pipe = [sys.executable, "-m", "ctc_cli", *map(str, arguments)], subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=os.environ | dict(environment))


def _command(arguments, environment, setup, streams):
    for number, stream in enumerate(streams):
        with stream:
            os.dup2(stream.fileno(), number)
    sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w", buffering=1)
    sys.argv = ["ctc", *arguments]
    os.environ.clear()
    os.environ.update(environment)
    # A shell starts a background job with interrupts ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    exec(setup, {})
    main()


class Forked:
    """A `multiprocessing.Process` with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, process, stdin, stdout, stderr):
        self.process, self.stdin, self.stdout, self.stderr = process, stdin, stdout, stderr
        self.pid, self.kill, self.terminate = process.pid, process.kill, process.terminate

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for stream in (self.stdout, self.stderr, self.stdin):
            stream.close()
        self.wait()

    @property
    def returncode(self):
        return self.process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.process.is_alive():
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        self.process.join(timeout)
        if self.process.is_alive():
            self.kill()
            raise subprocess.TimeoutExpired("ctc", timeout)
        return self.returncode

    def communicate(self, timeout=None):
        self.stdin.close()
        with ThreadPoolExecutor() as pool:
            out, err = pool.submit(self.stdout.read), pool.submit(self.stderr.read)
            self.wait(timeout)
        return out.result(), err.result()
