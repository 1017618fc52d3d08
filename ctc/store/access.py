"""Who may read a file, so that the file that takes its place lets in nobody else."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import and_
from pathlib import Path


@dataclass(frozen=True)
class Access:
    mode: int
    owner: int
    group: int


def access_of(paths: Iterable[Path]) -> Access | None:
    """What all of those that exist allow, with the first one's owner and group. None if there are none."""
    found = [path.stat() for path in paths if path.exists()]
    if not found:
        return None
    return Access(reduce(and_, (stat.S_IMODE(each.st_mode) for each in found)), found[0].st_uid, found[0].st_gid)


def grant(path: Path, access: Access) -> None:
    """Give the file this access, as far as this user and this file system can."""
    # Only root can give a file away, and only a member can give it to a group.
    with suppress(OSError):
        if path.stat().st_gid != access.group:
            os.chown(path, -1, access.group)
        if path.stat().st_uid != access.owner:
            os.chown(path, access.owner, -1)
    # Another group gets no more than everybody has.
    withheld = 0 if path.stat().st_gid == access.group else stat.S_IRWXG & ~(access.mode << 3)
    with suppress(PermissionError):  # Some mounts have no modes.
        path.chmod(access.mode & ~withheld)
