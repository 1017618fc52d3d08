"""Rows of the named tasks, from the Hub, from a folder laid out like it, or from the package."""

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from ctc.core.quiet import quiet_datasets
from ctc.core.seeds import numpy_stream
from ctc.data.catalogue import BENCHMARKS, DEMO, Benchmark
from ctc.data.hub_data import from_hub
from ctc.data.splits import Sizes, shuffled_classes, split, stratified
from ctc.data.task import Examples, Splits, Task, select
from ctc.errors import BadInput, arg, first_line
from ctc.events import Listener, ignore


def load_splits(
    name: str, data_dir: str | None, sizes: Sizes, test_size: int, *, seed: int, notify: Listener
) -> Splits:
    if name in DEMO:
        task, pool, test = DEMO[name], _demo(DEMO[name], "train"), _demo(DEMO[name], "test")
        test = select(test, stratified(test.labels, test_size, stream=numpy_stream(seed, name, "test")))
    else:
        task = BENCHMARKS[name].task
        pool, test = _sample(BENCHMARKS[name], data_dir, sizes, test_size, seed, notify)
    return split(task, pool, test, sizes, seed=seed, notify=notify)


def _demo(task: Task, part: str) -> Examples:
    text = (files("ctc.data") / "demo" / task.name / f"{part}.jsonl").read_text(encoding="utf-8")
    records = [json.loads(line) for line in text.splitlines()]
    labels = tuple(task.labels.index(record["label"]) for record in records)
    return Examples(tuple((record["text"],) for record in records), labels)


def _sample(
    entry: Benchmark, data_dir: str | None, sizes: Sizes, test_size: int, seed: int, notify: Listener
) -> tuple[Examples, Examples]:
    """Choose rows by their labels alone, so that millions of texts never enter memory."""
    name, classes = entry.task.name, len(entry.task.labels)
    with quiet_datasets():
        # Opening one split downloads them all.
        train, test = _open(entry, "train", data_dir, notify), _open(entry, "test", data_dir, ignore)
    train_labels, test_labels = _labels(entry, train), _labels(entry, test)
    members = shuffled_classes(train_labels, classes, stream=numpy_stream(seed, name, "pool"))
    # Twice what is wanted leaves room for the texts that turn out to be repeats.
    if sizes.shots:
        pool = [i for indices in members for i in indices[: 2 * (sizes.shots + sizes.validation_shots)].tolist()]
    else:
        wanted = 2 * ((sizes.train_size or len(train)) + classes * sizes.validation_shots)
        pool = stratified(train_labels, wanted, stream=numpy_stream(seed, name, "pool"))
    tested = stratified(test_labels, test_size, stream=numpy_stream(seed, name, "test"))
    return _examples(entry, train, pool), _examples(entry, test, tested)


def _open(entry: Benchmark, part: str, data_dir: str | None, notify: Listener) -> Any:
    if data_dir is None:
        instead = f"pass {arg('data_dir', 'DIR')} with DIR/{entry.task.name}/train.parquet and test.parquet"
        named = entry.test_split if part == "test" else part
        return from_hub(entry.hub_id, entry.hub_config, named, instead=instead, notify=notify)
    import datasets

    path = Path(data_dir, entry.task.name, f"{part}.parquet")
    if not path.is_file():
        raise BadInput(f"{path} does not exist. {arg('data_dir')} needs TASK/train.parquet and TASK/test.parquet.")
    try:
        return datasets.Dataset.from_parquet(str(path))
    except Exception as error:
        raise BadInput(f"{path} is not readable Parquet ({first_line(error)}). Replace it.") from error


def _labels(entry: Benchmark, dataset: Any) -> list[int]:
    name, column, classes = entry.task.name, entry.label_column, len(entry.task.labels)
    if column not in dataset.column_names:
        raise BadInput(f"The data for '{name}' has no column '{column}'. Lay it out as on the Hub.")
    labels = dataset.data.column(column).to_pylist()
    if not labels or not set(labels) <= set(range(classes)):
        raise BadInput(
            f"Column '{column}' of '{name}' must hold the numbers 0 to {classes - 1}. "
            "Where the test labels are hidden (-1), save the validation split as test.parquet."
        )
    return labels


def _examples(entry: Benchmark, dataset: Any, indices: Sequence[int]) -> Examples:
    records = dataset.select(indices).to_list()
    try:
        prepared = map(entry.prepare, records)
        rows = tuple(tuple(record[field] or "" for field in entry.task.fields) for record in prepared)
    except KeyError as error:
        raise BadInput(f"The data for '{entry.task.name}' has no column {error}. Lay it out as on the Hub.") from None
    return Examples(rows, tuple(record[entry.label_column] for record in records))
