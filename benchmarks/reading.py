"""The memory that reading a labelled file takes at its peak, up to the limits and past them.

python -m benchmarks.reading
"""

import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import ctc
from ctc.data.tables.labelled import read_labelled
from ctc.data.tables.table import MAX_CELLS, MAX_ROWS
from ctc.events import ignore

_SPARE = MAX_CELLS // MAX_ROWS - 2
# Rows, words in a text, and columns beside the text and the label.
FILES = {
    "At the limits of rows, cells and size": (MAX_ROWS, 68, _SPARE),
    "Twice too many short rows": (2 * MAX_ROWS, 2, 0),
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
    # In units of 1,024 bytes, on Linux.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // 10**6, outcome


def main() -> None:
    print("| File | Size | Peak | Seconds | |\n|---|--:|--:|--:|---|")
    for name, shape in FILES.items():
        with TemporaryDirectory() as folder, ProcessPoolExecutor(1) as fresh:
            write(path := Path(folder, "rows.csv"), *shape)
            started, (peak, outcome) = perf_counter(), fresh.submit(peak_megabytes, path).result()
            seconds = perf_counter() - started
            print(f"| {name} | {path.stat().st_size // 10**6} MB | {peak:,} MB | {seconds:.0f} | {outcome} |")


if __name__ == "__main__":
    main()
