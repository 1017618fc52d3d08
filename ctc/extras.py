"""The optional parts of ctc, and the line that installs one."""

import json
import shlex
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec

from ctc.errors import CtcError

DISTRIBUTION = "ctc-toolkit"


def require_extra(purpose: str, extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise CtcError(f"{purpose} needs the '{extra}' extra. Install it with: {install_line(extra)}")


def install_line(extra: str) -> str:
    """From wherever this copy came: a folder, a wheel or a git URL."""
    try:
        origin = json.loads(distribution(DISTRIBUTION).read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        origin = {}
    url, wanted = origin.get("url"), f"{DISTRIBUTION}[{extra}]"
    if not url:
        return f"pip install {shlex.quote(wanted)}"
    if origin.get("dir_info", {}).get("editable"):
        return f"pip install -e {shlex.quote(f'{wanted} @ {url}')}"
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"pip install {shlex.quote(f'{wanted} @ {url}')}"
