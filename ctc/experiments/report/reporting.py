"""A report in one of its formats, or in all of them as files."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from ctc.core.extras import require_extra
from ctc.errors import CtcError
from ctc.experiments.report.findings import Findings
from ctc.experiments.report.formats import as_csv, as_latex, as_markdown


def _illustrated(findings: Sequence[Findings]) -> dict[str, bytes]:
    """The page and the plots, by their files' names."""
    require_extra("A report with plots", "plots", "matplotlib", "jinja2")
    from ctc.experiments.report.page import as_html
    from ctc.experiments.report.plots import plots

    drawn = [plots(each) for each in findings]
    images = {f"study{number}-{plot.name}.png": plot.png for number, own in enumerate(drawn, start=1) for plot in own}
    return {"report.html": as_html(findings, drawn).encode(), **images}


FORMATS: Mapping[str, Callable[[Sequence[Findings]], str]] = MappingProxyType(
    {
        "markdown": as_markdown,
        "latex": as_latex,
        "csv": as_csv,
        "html": lambda findings: _illustrated(findings)["report.html"].decode(),
    }
)


def write_report(findings: Sequence[Findings], out: Path) -> list[Path]:
    texts = {"report.md": as_markdown(findings), "report.tex": as_latex(findings), "report.csv": as_csv(findings)}
    contents = _illustrated(findings) | {name: text.encode() for name, text in texts.items()}
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (out / name).write_bytes(content)
    except OSError as error:
        raise CtcError(f"Cannot write to {out} ({error.strerror}). Choose another folder.") from None
    return [out / name for name in contents]
