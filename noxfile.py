"""`nox` lints, checks types and runs the tests. `nox -s benchmarks` measures speed."""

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
def lint(session: nox.Session) -> None:
    session.install("--constraint", "constraints.txt", "ruff")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session: nox.Session) -> None:
    install(session, "dev")
    session.run("mypy")


@nox.session
def benchmarks(session: nox.Session) -> None:
    install(session, "bench")
    session.run("pytest", "benchmarks", "--benchmark-columns=median,rounds", *session.posargs)
