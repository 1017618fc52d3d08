"""Which code made a result: ctc's own and its plug-ins', each by its version and a digest of its source.

A version alone does not tell, since a checkout or an editable install keeps its number through every edit.
"""

import platform
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, distribution, version
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from ctc.core.extras import DISTRIBUTION

LIBRARIES = ("python", "torch", "transformers", "tokenizers", "datasets", "numpy")
# No run executes these parts of ctc, so a change in them leaves results comparable.
_NOT_IN_A_RUN = ("estimator", "experiments", "exporting", "serving")


def versions_of(plugin_packages: Iterable[str]) -> dict[str, str]:
    """Of the libraries, of ctc and of these packages."""
    return {name: _version(name) for name in (*LIBRARIES, DISTRIBUTION, *plugin_packages)}


def sources_of(plugin_packages: Iterable[str]) -> dict[str, str]:
    """A digest of the Python files of ctc, and of each of these packages."""
    return {name: _source(name) for name in (DISTRIBUTION, *plugin_packages)}


def described(versions: Mapping[str, str], sources: Mapping[str, str]) -> dict[str, str]:
    """For ctc and each plug-in, a text that is equal for equal code."""
    return {
        name: f"{versions.get(name, 'of unknown version')} (source {sources.get(name, 'not recorded')})"
        for name in (DISTRIBUTION, *plugins_among(versions))
    }


def plugins_among(versions: Mapping[str, str]) -> list[str]:
    return [name for name in versions if name not in (*LIBRARIES, DISTRIBUTION)]


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Between two results of `described`, in words. Empty if there are none."""
    changed = (name for name in {**old, **new} if old.get(name) != new.get(name))
    return "; ".join(f"{name} was {old.get(name, 'unused')} and is {new.get(name, 'unused')}" for name in changed)


def _version(name: str) -> str:
    try:
        return platform.python_version() if name == "python" else version(name)
    except PackageNotFoundError:
        return "not installed"


def _source(package: str) -> str:
    modules = _top_modules(package)
    digests = (_as_imported(sys.modules[name]) if name in sys.modules else _on_disk(name) for name in modules)
    return sha256(b"".join(digests)).hexdigest()[:8]


def _top_modules(package: str) -> list[str]:
    if package == DISTRIBUTION:
        return ["ctc"]
    try:
        points = distribution(package).entry_points
    except PackageNotFoundError:
        return []
    return sorted({point.module.partition(".")[0] for point in points if point.group.startswith("ctc.")})


@cache
def _as_imported(module: ModuleType) -> bytes:
    """Read once, since a process goes on running what it imported when the files are edited."""
    return _on_disk(module.__name__)


def _on_disk(module: str) -> bytes:
    # Git may check the same source out with either line end.
    contents = (path.read_bytes().replace(b"\r\n", b"\n") for path in _python_files(module))
    return b"".join(sorted(sha256(content).digest() for content in contents))


def _python_files(module: str) -> Iterator[Path]:
    spec, unused = find_spec(module), _NOT_IN_A_RUN if module == "ctc" else ()
    if spec and spec.submodule_search_locations:
        for folder in map(Path, spec.submodule_search_locations):
            # An editor's lock file may be a link to nowhere.
            files = (path for path in folder.rglob("[!.]*.py") if path.is_file())
            yield from (path for path in files if path.relative_to(folder).parts[0] not in unused)
    elif spec and spec.origin and Path(spec.origin).is_file():
        yield Path(spec.origin)
