"""A few model-written rows, and ways to save and read them."""

import csv
import io
import json

import ctc
from ctc.data.tables.labelled import read_labelled

TOPICS = {
    "bread": "The loaf was stale on day",
    "cake": "The icing had melted by hour",
    "tea": "The pot went cold at table",
}
ROWS = [(f"{text} {word}", label) for word in ("one", "two", "three", "four") for label, text in TOPICS.items()]
HEADER = ("text", "label")


def as_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return buffer.getvalue()


def as_jsonl(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def save(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def read(source, **reading):
    """The rows, each as its texts and then its labels; the table; and all warnings as one text."""
    events = []
    table = read_labelled(source, ctc.Reading(**reading), events.append)
    rows = [(*row, *labels) for row, labels in zip(table.rows, table.label_sets, strict=True)]
    return rows, table, "\n".join(event.text for event in events if event.warning)
