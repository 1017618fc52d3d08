"""Findings and plots as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from itertools import zip_longest

from jinja2 import Environment

from ctc.core.escaping import printable
from ctc.experiments.report.findings import Findings
from ctc.experiments.report.paper_tables import sections
from ctc.experiments.report.plots import Plot


def as_html(findings: Sequence[Findings], plots: Sequence[Sequence[Plot]]) -> str:
    environment = Environment(autoescape=True, finalize=lambda text: printable(str(text)), trim_blocks=True)
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    template = environment.from_string((files("ctc.experiments.report") / "page.html").read_text(encoding="utf-8"))
    return template.render(studies=[*zip_longest(sections(findings), plots, fillvalue=())])
