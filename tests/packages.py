"""A plug-in's package, laid out as pip would install it."""

import sys
from importlib import invalidate_caches

PLAIN = 'METHOD = prompt_method("Plain.", bank=lambda options: [Part("prompt", 4)])'


def install(monkeypatch, site, source=PLAIN, version="1.0"):
    """Install or replace the package `mine`, whose method `mine` is `METHOD` in `source`, as for a new process."""
    (metadata := site / "mine.dist-info").mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: mine\nVersion: {version}\n")
    (metadata / "entry_points.txt").write_text("[ctc.methods]\nmine = my_method:METHOD\n")
    (site / "my_method.py").write_text(f"from dataclasses import replace\nfrom ctc.plugin import *\n{source}\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sys.modules.pop("my_method", None)
    invalidate_caches()
