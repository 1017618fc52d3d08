"""`nox` lints, checks types, builds the manual and runs the tests. CONTRIBUTING.md lists the other sessions."""

import sys
from pathlib import Path

import nox
from nox.command import CommandFailed

nox.options.sessions = ["lint", "types", "docs", "tests"]
nox.options.reuse_venv = "yes"

# Between them, these use every dependency.
TESTS_OF_DEPENDENCIES = [
    "tests/test_docs.py",
    "tests/cli/test_help.py",
    "tests/data",
    "tests/backbones/test_sentence.py",
    "tests/estimator/test_classifier.py",
    "tests/experiments/report/test_report.py",
    "tests/experiments/sweep/test_cluster.py",
    "tests/exporting/test_export.py",
    "tests/serving",
    "tests/store/test_hub.py",
    "tests/store/test_hub_failures.py",
    "tests/store/test_pins.py",
]


def install(session: nox.Session, extra: str) -> None:
    session.install("--constraint", "constraints.txt", "--editable", f".[{extra}]")


@nox.session
def tests(session: nox.Session) -> None:
    install(session, "test")
    session.run("pytest", "--numprocesses=auto", "--maxprocesses=4", "-m", "not machine_code", *session.posargs)


@nox.session(python="3.11", reuse_venv=False)
def lowest(session: nox.Session) -> None:
    """The lowest version of each dependency that pyproject.toml allows. `nox -s lowest -- tests` runs every test."""
    session.install("uv")
    session.run_install("uv", "pip", "install", "--resolution=lowest-direct", "--editable", ".[test]")
    session.run("pytest", "-m", "not machine_code", *(session.posargs or TESTS_OF_DEPENDENCIES))


@nox.session
def durability(session: nox.Session) -> None:
    install(session, "test")
    # The mishaps are marked as slow, which plain pytest leaves out.
    tests = ("tests/store/test_durability.py", "-m", "slow or not slow")
    session.run("pytest", *tests, *session.posargs, env={"CTC_MISHAPS": "200"})


@nox.session
def lint(session: nox.Session) -> None:
    session.install("--constraint", "constraints.txt", "ruff", "import-linter")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    install(session, "dev")
    session.run("mypy")


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into build/site, and fail on any warning. `nox -s docs -- serve` shows it as you edit."""
    install(session, "docs")
    session.run("python", "docs/reference/command.py")
    session.run("zensical", *(session.posargs or ["build", "--clean", "--strict"]))


@nox.session
def benchmarks(session: nox.Session) -> None:
    install(session, "bench")
    # Contenders share one heap. If glibc gave memory back after each, the next would pay to fault it in again.
    keep_memory = {"MALLOC_TRIM_THRESHOLD_": str(2**33), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
    session.run("pytest", "benchmarks", "--benchmark-columns=median,rounds", *session.posargs, env=keep_memory)
    session.run("pytest", "tests/training", "-m", "machine_code and not cuda")


@nox.session
def accuracy(session: nox.Session) -> None:
    """The tables of docs/classifier/results.md and docs/statistics.md. CTC_DATA_DIR must hold the data."""
    install(session, "bench")
    tasks = ("accuracy", "updates", "upkeep", "effort", "decisions")
    for name in (*tasks, "experts", "backbones", "long_texts", "scale"):
        session.run("python", "-m", f"benchmarks.{name}")


@nox.session(venv_backend="none")
def gpu(session: nox.Session) -> None:
    """The CUDA tests and benchmarks, offline, in the environment that runs nox. It needs the test and bench extras."""
    session.run(sys.executable, "-c", "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'")
    table, failed = Path("build/gpu.md"), []
    table.unlink(missing_ok=True)
    # Each part has a process of its own, so that a crash in one loses nothing of the others.
    parts = {
        "tests": ["tests/training", "-m", "cuda and not machine_code"],
        "benchmarks": ["benchmarks/test_gpu.py", "--device=cuda", f"--table={table}", *session.posargs],
        "--compile": ["tests/training", "-m", "cuda and machine_code"],
    }
    for name, arguments in parts.items():
        try:
            session.run(sys.executable, "-m", "pytest", *arguments, env={"HF_HUB_OFFLINE": "1"})
        except CommandFailed:
            failed.append(name)
    if table.exists():
        session.log(f"{table}:\n{table.read_text(encoding='utf-8')}")
    if failed:
        session.error(f"Failed: {', '.join(failed)}")
