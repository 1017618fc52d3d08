"""The memory that reading a labelled file takes at its peak, up to the limits and past them.

python -m benchmarks.reading
"""

import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import ctc
from ctc.data.tables.labelled import read_labelled
from ctc.data.tables.table import MAX_CELLS, MAX_ROWS
from ctc.events import ignore

_SPARE = MAX_CELLS // MAX_ROWS - 2
# Rows, words in a text, and columns beside the text and the label.
FILES = {
    "A million short rows": (10**6, 2, 0),
    "At the limits of rows, cells and size": (MAX_ROWS, 38, _SPARE),
    "Five times too many short rows": (5 * MAX_ROWS, 2, 0),
}


def write(path: Path, rows: int, words: int, spare: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(["text", "label", *(f"c{column}" for column in range(spare))]) + "\n")
        file.writelines(f"{'word ' * words}{row},class{row % 4}{f',{row % 97:04}' * spare}\n" for row in range(rows))


def peak_megabytes(path: Path) -> tuple[int, str]:
    try:
        read_labelled(path, ctc.Reading(), ignore)
        outcome = "read"
    except ctc.CtcError:
        outcome = "refused"
    # In kilobytes, on Linux.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000, outcome


def main() -> None:
    print("| File | Size | Peak | |\n|---|--:|--:|---|")
    for name, shape in FILES.items():
        with TemporaryDirectory() as folder, ProcessPoolExecutor(1) as fresh:
            write(path := Path(folder, "rows.csv"), *shape)
            peak, outcome = fresh.submit(peak_megabytes, path).result()
            print(f"| {name} | {path.stat().st_size // 10**6} MB | {peak:,} MB | {outcome} |")


if __name__ == "__main__":
    main()
