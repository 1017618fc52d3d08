"""The examples of release 0dd2030's docs, and ways to run them."""

import inspect
import json
import re
import shlex
from pathlib import Path

from tests.command import invoke

RELEASE = Path(__file__).parent / "0dd2030"
_, *_PARTS = re.split(r"(?m)^=== (.+)$", (RELEASE / "blocks.txt").read_text(encoding="utf-8"))
PAGES = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(*scripts):
    """What follows `ctc` in each of the scripts' commands, among those of other programs."""
    lines = re.sub(r"\\\n", " ", "".join(scripts)).splitlines()
    found = (re.search(r"(?:^| )ctc (.*)", part) for line in lines for part in line.split("&&"))
    return [shlex.join(shlex.split(each[1], comments=True)) for each in found if each]


def printed(capsys, command):
    """The output of a command that must succeed."""
    outcome = invoke(capsys, *shlex.split(command))
    assert outcome.code == 0, f"ctc {command}: {outcome.err}"
    return outcome.out


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def lacking(thing, names):
    """Those of the names that are not among a mapping's keys, or an object's attributes."""
    return [name for name in names.split() if not (name in thing if isinstance(thing, dict) else hasattr(thing, name))]


def accepts(function, *arguments, **keywords):
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True
