"""`nox` lints, checks types and runs the tests. `nox -s benchmarks` measures speed, and `durability` kills saves."""

import nox

nox.options.sessions = ["lint", "types", "tests"]
nox.options.reuse_venv = "yes"


def install(session: nox.Session, extra: str) -> None:
    session.install("--constraint", "constraints.txt", "--editable", f".[{extra}]")


@nox.session
def tests(session: nox.Session) -> None:
    install(session, "test")
    session.run("pytest", "--numprocesses=auto", "--maxprocesses=4", *session.posargs)


@nox.session
def durability(session: nox.Session) -> None:
    install(session, "test")
    session.run("pytest", "tests/store/test_durability.py", *session.posargs, env={"CTC_MISHAPS": "200"})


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
def benchmarks(session: nox.Session) -> None:
    install(session, "bench")
    # Contenders share one heap. If glibc gave memory back after each, the next would pay to fault it in again.
    keep_memory = {"MALLOC_TRIM_THRESHOLD_": str(2**33), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
    session.run("pytest", "benchmarks", "--benchmark-columns=median,rounds", *session.posargs, env=keep_memory)
