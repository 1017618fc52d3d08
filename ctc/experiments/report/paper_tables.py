"""The paper's three tables, with every row and column, and our figures where there are any."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ctc.data.catalogue import LONG_ORDERS
from ctc.experiments.report import published
from ctc.experiments.report.findings import Findings, Summary, score_over
from ctc.experiments.report.published import ABLATED_ORDERS, ABLATIONS, RERUN, SHOTS, STANDARD_ORDERS, row_of
from ctc.experiments.report.tables import NOTHING, Section, Table, section

# Rows a class, or None for the standard benchmark's size; and the orders whose mean a cell holds.
_Column = tuple[int | None, tuple[int, ...]]


@dataclass(frozen=True)
class _Frame:
    title: str
    rows: Sequence[str]
    columns: Mapping[str, _Column]
    # The table is left out unless we have a figure in one of these rows.
    telling: Sequence[str]


def sections(findings: Sequence[Findings]) -> list[Section]:
    """Each study's own section, then the paper's tables for each backbone and recipe that has runs in them."""
    alike = defaultdict(list)
    for row in (row for each in findings for row in each.summaries):
        alike[f"{row.variant.spec.backbone}, {row.variant.spec.recipe} recipe"].append(row)
    filled = (_filled(frame, name, rows) for name, rows in alike.items() for frame in _frames())
    return [*map(section, findings), *filter(None, filled)]


def _frames() -> Iterator[_Frame]:
    def columns(orders: tuple[int, ...], sizes: Sequence[int | None], *, mean: bool) -> dict[str, _Column]:
        named = {**{f"Order {order}": (order,) for order in orders}, **({"Mean": orders} if mean else {})}
        return {f"{name}, {size}" if size else name: (size, own) for name, own in named.items() for size in sizes}

    standard, long = [*published.STANDARD], [row for row in published.LONG if row not in ABLATIONS]
    yield _Frame("standard benchmark", standard, columns(STANDARD_ORDERS, [None], mean=True), standard)
    yield _Frame("long benchmark, by rows a class", long, columns(LONG_ORDERS, SHOTS, mean=True), long)
    ablated = columns(ABLATED_ORDERS, SHOTS, mean=False)
    yield _Frame("ablations, by rows a class", ["infocomp", *ABLATIONS], ablated, [*ABLATIONS])


def _filled(frame: _Frame, name: str, summaries: Sequence[Summary]) -> Section | None:
    ours = {row: [_nearest(summaries, row, column) for column in frame.columns.values()] for row in frame.rows}
    if not any(cell for row in frame.telling for cell in ours[row]):
        return None
    lines = []
    for row, cells in ours.items():
        theirs = (published.figure(row, *column) for column in frame.columns.values())
        lines.append([f"{row}: paper", *(NOTHING if each is None else f"{each:.1f}" for each in theirs)])
        if row != RERUN:
            lines.append([f"{row}: ours", *(f"{c[0]:.1f}{'*' * bool(c[1])}" if c else NOTHING for c in cells)])
    departing = dict.fromkeys(setting for cells in ours.values() for c in filter(None, cells) for setting in c[1])
    notes = [f"{NOTHING} marks what was not run. Of several variants, ours is the one nearest the paper's protocol."]
    notes += [f"* Not comparable, as these are not the paper's: {', '.join(departing)}."] if departing else []
    return Section(f"The paper's {frame.title}, beside {name}", [Table(["Method", *frame.columns], lines)], notes)


def _nearest(summaries: Sequence[Summary], row: str, column: _Column) -> tuple[float, tuple[str, ...]] | None:
    """Our mean for the cell, and the settings in which it departs from the protocol."""
    shots, orders = column
    found = [
        (score.mean, each.off_protocol)
        for each in summaries
        if row_of(each.variant.spec) == row
        and shots in (None, each.variant.spec.shots)
        and (score := score_over(each.variant, [f"Order {order}" for order in orders]).ours)
    ]
    return min(found, key=lambda cell: len(cell[1]), default=None)
