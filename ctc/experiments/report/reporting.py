"""`ctc.report`: finished runs, compared, in each format."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

from ctc.core.extras import require_extra
from ctc.errors import CtcError
from ctc.events import Listener, warn
from ctc.experiments.report.collecting import collect
from ctc.experiments.report.findings import Findings, summarise
from ctc.experiments.report.formats import as_csv, as_latex, as_markdown
from ctc.experiments.report.studies import sort_into_studies
from ctc.store.outputs import write_outputs

_RECORD = ".ctc-report"


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """Tables of means, tests and costs. It prints as Markdown."""

    _findings: Sequence[Findings]

    def to_markdown(self) -> str:
        return as_markdown(self._findings)

    def to_latex(self) -> str:
        return as_latex(self._findings)

    def to_csv(self) -> str:
        return as_csv(self._findings)

    def to_html(self) -> str:
        """One page, with its plots inside. It needs the `plots` extra."""
        return self._illustrated["report.html"].decode()

    def save(self, folder: str | PathLike[str]) -> list[Path]:
        """Write every format and the plots, and give the files, the page first. It needs the `plots` extra.

        They replace an earlier report's. Raises `CtcError` if one would replace a file of the user's.
        """
        texts = {"report.md": self.to_markdown(), "report.tex": self.to_latex(), "report.csv": self.to_csv()}
        out, contents = Path(folder), self._illustrated | {name: text.encode() for name, text in texts.items()}
        try:
            write_outputs(out / _RECORD, contents)
        except OSError as error:
            raise CtcError(f"Cannot write to {out} ({error.strerror}). Choose another folder.") from None
        return [out / name for name in contents]

    __repr__ = _repr_markdown_ = to_markdown

    @cached_property
    def _illustrated(self) -> dict[str, bytes]:
        """The page and the plots, by their files' names."""
        require_extra("A report with plots", "plots", "matplotlib", "jinja2")
        from ctc.experiments.report.page import as_html
        from ctc.experiments.report.plots import plots

        drawn = [plots(each) for each in self._findings]
        images = {f"study{n}-{plot.name}.png": plot.png for n, own in enumerate(drawn, start=1) for plot in own}
        return {"report.html": as_html(self._findings, drawn).encode(), **images}


def report(
    folder: str | PathLike[str],
    *,
    baseline: str | None = None,
    choose: str | Sequence[str] = (),
    on_event: Listener = warn,
) -> Report:
    """Compare the finished runs of a sweep, a run or a folder of those. Rows are tested against `baseline`.

    Of runs that differ only in the settings named in `choose`, those with the best validation score are kept.
    """
    names = tuple(choose.replace(",", " ").split() if isinstance(choose, str) else choose)
    return Report(summarise(sort_into_studies(collect(Path(folder), on_event), names, on_event), baseline))
