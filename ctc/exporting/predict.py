"""Label texts with the ctc model in this folder. It needs: pip install onnxruntime tokenizers numpy

As a command, it prints a line of JSON for each text:

    python predict.py texts.csv --task tickets
    echo "I was charged twice" | python predict.py

As a module, it gives the same as dictionaries:

    model = load()
    predict(model, ["I was charged twice"], task="tickets")
"""

import argparse
import csv
import json
import math
import os
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice, permutations
from pathlib import Path
from typing import Any
from zlib import crc32

# ONNX Runtime sends usage data to its makers unless it is told not to, before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

Array = np.ndarray
# One text for each of a task's fields.
Row = tuple[str, ...]
# A task's entry in tasks.json, with its arrays from tasks.npz. The router has such an entry too.
Task = dict[str, Any]

BATCH_TOKENS = 512
CHUNK_ROWS = 512
# An int8 encoder has this among its metadata, and gets batches of texts of one length. Padding can change the last
# digits of sums, and rounding to 8 bits would make much more of that.
UNPADDED = "ctc.unpadded"


@dataclass(frozen=True)
class Model:
    encoder: Any
    tokenizer: Callable[[list[str]], Any]
    # Plain tokens for the special ones that the tokenizer finds in a text, whatever it is told.
    spelled: dict[int, list[int]]
    tasks: dict[str, Task]
    router: Task
    unpadded: bool


@dataclass(frozen=True)
class Piece:
    """What the encoder reads at once. A negative id stands for a row of the prompt."""

    ids: list[int]
    # Where the second segment starts, the token that is read, and where each field lies.
    boundary: int
    readout: int
    fields: list[slice]
    # Whether its row lost tokens to the length limit.
    cut: bool


def load(folder: str | Path = Path(__file__).parent) -> Model:
    folder = Path(folder)
    about = json.loads((folder / "tasks.json").read_bytes())
    entries = [about["router"], *about["tasks"]]
    with np.load(folder / "tasks.npz") as arrays:
        for key, array in arrays.items():
            place, name = key.split(".")
            entries[int(place)][name] = array
    tokenizer = batch_tokenizer(Tokenizer.from_file(str(folder / "tokenizer.json")))
    encoder, tasks = session_of(folder / "encoder.onnx"), {task["name"]: task for task in entries[1:]}
    unpadded = UNPADDED in encoder.get_modelmeta().custom_metadata_map
    return Model(encoder, tokenizer, dict(about["spelled"]), tasks, entries[0], unpadded)


def session_of(path: Path) -> Any:
    return onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])


def predict(
    model: Model, texts: Iterable[str | Sequence[str]], task: str | None = None, flag_below: float | None = None
) -> list[dict[str, Any]]:
    """An answer for each text, or pair of texts, from the named task or else from the one that it looks like.

    Where that task cannot be told from others, each of them answers. `answers_to` keeps a text's answers together.
    `flag_below` marks texts that are out of scope. It is about the share of a task's own texts that it marks too.
    """
    return [*chain.from_iterable(answers_to(model, texts, task, flag_below))]


def answers_to(
    model: Model, texts: Iterable[str | Sequence[str]], task: str | None = None, flag_below: float | None = None
) -> list[list[dict[str, Any]]]:
    """As `predict`, with a list of answers for each text."""
    if isinstance(texts, str):
        raise ValueError("predict takes many texts. Put a single one in a list.")
    if flag_below is not None and not 0 <= flag_below <= 1:
        raise ValueError(f"flag_below is a share, from 0 to 1, and not {flag_below}. Try 0.05.")
    rows = [(text,) if isinstance(text, str) else tuple(text) for text in texts]
    if task and any(len(row) != len(named(model, task)["fields"]) for row in rows):
        raise ValueError(f"Task '{task}' reads {' and '.join(model.tasks[task]['fields'])}. Give one text for each.")
    ways = [{named(model, task)["name"]: 1.0}] * len(rows) if task else route(model, rows)
    answers: list[list[dict[str, Any]]] = [[] for _ in rows]
    wants_fit, foreign = flag_below is not None or not task, unreadable(model, rows)
    for name, own in model.tasks.items():
        if not (places := [place for place, way in enumerate(ways) if name in way]):
            continue
        read = [in_fields(own, rows[place]) for place in places]
        seen, cut = features(model, own, read)
        logits, fits = score(own, read, seen)
        if fits is None and wants_fit:
            fits = typicality(own, points(model, [rows[place] for place in places]))
        for number, place in enumerate(places):
            answer = verdict(own, logits[number].astype(np.float64))
            if not task:
                answer["task_confidence"] = ways[place][name]
            if fits is not None and wants_fit:
                answer["fit"] = float(fits[number])
            if flag_below is not None:
                answer["flagged"] = answer["fit"] < flag_below
            marks = {"cut": cut[number], "unreadable": foreign[place], "empty": not "".join(rows[place]).strip()}
            answers[place].append(answer | {mark: True for mark, holds in marks.items() if holds})
    return answers


def named(model: Model, name: str) -> Task:
    if name not in model.tasks:
        raise ValueError(f"Unknown task '{name}'. Choose from: {', '.join(model.tasks)}.")
    return model.tasks[name]


def in_fields(task: Task, row: Row) -> Row:
    """If the row has other fields than the task, all its text goes into the first."""
    return row if len(row) == len(task["fields"]) else (" ".join(row), *[""] * (len(task["fields"]) - 1))


def verdict(task: Task, logits: Array) -> dict[str, Any]:
    probabilities = np.exp(-np.logaddexp(0, -logits)) if task["multi_label"] else softmax(logits)
    answer = {"task": task["name"], "label": task["labels"][probabilities.argmax()]}
    if task["multi_label"]:
        likeliest = np.argsort(-probabilities, kind="stable")
        answer["labels"] = [task["labels"][i] for i in likeliest if probabilities[i] >= task["thresholds"][i]]
    return {**answer, "probabilities": dict(zip(task["labels"], probabilities.tolist(), strict=True))}


def softmax(logits: Array) -> Array:
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def project(rows: Array, directions: Array) -> Array:
    """`rows @ directions.T`. For a few rows, waking numpy's threads would only slow the encoder's."""
    return np.einsum("rw,dw->rd", rows, directions) if len(rows) < 32 else rows @ directions.T


# From texts to tokens.


def batch_tokenizer(tokenizer: Any) -> Callable[[list[str]], Any]:
    """With no special token added, and any in a text spelled out. tokenizers has another interface from 1.0 on."""
    if hasattr(tokenizer, "compile"):
        return partial(tokenizer.compile().encode_batch, add_special_tokens=False, encode_special_tokens=True)
    tokenizer.encode_special_tokens = True
    return partial(tokenizer.encode_batch, add_special_tokens=False)


def tokenize(model: Model, texts: list[str], lead: str, tokens: int) -> list[list[int]]:
    """Each text's ids. The middle of a huge text is dropped first, as it would only be cut."""
    end, stripped = 50 * tokens, map(str.strip, texts)
    trimmed = [lead + (text if len(text) <= 2 * end else f"{text[:end]} {text[-end:]}") for text in stripped]
    encoded = model.tokenizer(trimmed)
    return [[plain for token in each.ids for plain in model.spelled.get(token, (token,))] for each in encoded]


def pieces_of(template: dict[str, Any], texts: Sequence[list[int]], most: int) -> list[Piece]:
    """Short fields stay whole, and long ones keep both ends. The longest is divided among up to `most` pieces."""
    lengths, room = [len(text) for text in texts], template["room"]
    shares, longest = list(lengths), lengths.index(max(lengths))
    for rank, index in enumerate(sorted(range(len(lengths)), key=lengths.__getitem__)):
        shares[index] = min(lengths[index], room // (len(lengths) - rank))
        room -= shares[index]
    count = min(most, math.ceil(lengths[longest] / shares[longest])) if lengths[longest] else 1
    shares[longest] = size = min(lengths[longest], count * shares[longest])
    kept = [text[: n // 3] + text[len(text) - (n - n // 3) :] for text, n in zip(texts, shares, strict=True)]
    parts = (kept[longest][size * place // count : size * (place + 1) // count] for place in range(count))
    cut = shares != lengths
    return [assemble(template, iter([*kept[:longest], part, *kept[longest + 1 :]]), cut) for part in parts]


def assemble(template: dict[str, Any], texts: Iterator[list[int]], cut: bool) -> Piece:
    ids, ends, fields = list[int](), dict[str, int](), dict[int, slice]()
    for part in template["parts"]:
        start = len(ids)
        ids += part["ids"] if "ids" in part else next(texts)
        if "ids" in part:
            ends.setdefault(part["mark"], len(ids))
        else:
            fields[part["index"]] = slice(start, len(ids))
    return Piece(ids, ends.get("[SEP]", len(ids)), ends.get("[MASK]", 1) - 1, [*fields.values()], cut)


def unreadable(model: Model, rows: Sequence[Row]) -> list[bool]:
    """For each row, whether many of its words are unknown tokens, or fall to pieces as another language's do."""
    rule = model.router["legibility"]
    starts = [" ".join(text.lstrip()[: rule["characters"]] for text in row).lower() for row in rows]
    words = [re.findall(rule["word"], text) for text in starts]
    texts = [" ".join(own) or text for own, text in zip(words, starts, strict=True)]
    return [*map(partial(is_unreadable, rule), words, tokenize(model, texts, "", rule["characters"]))]


def is_unreadable(rule: dict[str, Any], words: list[str], ids: list[int]) -> bool:
    if ids.count(rule["unknown"]) > rule["most_unknown"] * (len(words) or len(ids)):
        return True
    if rule["many_languages"] or not words:
        return False
    letters, (each, root, besides) = "".join(words), rule["most_pieces"]
    if 2 * len(re.findall(rule["alphabets"], letters)) > len(letters):
        return len(ids) > rule["most_a_letter"] * len(letters)
    return len(ids) > each * len(words) + root * len(words) ** 0.5 + besides


# From tokens to features.


def features(model: Model, task: Task, rows: Sequence[Row], output: str = "features") -> tuple[Array, Array]:
    """Each row's mean over its pieces, and whether it was cut. Two templates give the first's less the second's."""
    means, cut, tokens = [], np.zeros(len(rows), dtype=bool), task["pieces"] * task["max_length"]
    for template in task["templates"]:
        slots = (part for part in template["parts"] if "index" in part)
        columns = [tokenize(model, [row[slot["index"]] for row in rows], slot["lead"], tokens) for slot in slots]
        by_row = [pieces_of(template, texts, task["pieces"]) for texts in zip(*columns, strict=True)]
        counts = np.array([len(pieces) for pieces in by_row])
        encoded = encode(model, task, [*chain.from_iterable(by_row)], output)
        means.append(np.add.reduceat(encoded, counts.cumsum() - counts) / counts[:, None].astype(np.float32))
        cut |= [pieces[0].cut for pieces in by_row]
    return means[0] if len(means) == 1 else means[0] - means[1], cut


def encode(model: Model, task: Task, pieces: Sequence[Piece], output: str) -> Array:
    """A vector for each piece. They are run in batches of like length, the longest first."""
    waiting, found = sorted(range(len(pieces)), key=lambda place: -len(pieces[place].ids)), dict[int, Array]()
    while waiting:
        width = len(pieces[waiting[0]].ids)
        size = max(1, BATCH_TOKENS // width)
        if model.unpadded:
            size = sum(len(pieces[place].ids) == width for place in waiting[:size])
        places, waiting = waiting[:size], waiting[size:]
        batch = [pieces[place] for place in places]
        inputs = {
            "ids": np.array([piece.ids + [0] * (width - len(piece.ids)) for piece in batch], dtype=np.int64),
            "marks": np.array([(len(p.ids), p.boundary, p.readout) for p in batch], dtype=np.int64),
            **({"prompt": task["prompt"]} if "prompt" in task else {}),
        }
        vectors, *words = model.encoder.run([output, "words"] if task["pairs"] else [output], inputs)
        if words:
            vectors = np.hstack([vectors, np.array([*map(overlap, batch, unit(words[0]))], dtype=np.float32)])
        found.update(zip(places, vectors, strict=True))
    return np.stack([found[place] for place in range(len(pieces))])


def overlap(piece: Piece, words: Array) -> list[float]:
    """For each ordered pair of fields, the mean cosine from a token of one to its nearest in the other."""
    cosines = (words[one] @ words[other].T for one, other in permutations(piece.fields, 2))
    return [float(each.max(axis=1).mean()) if each.size else 0.0 for each in cosines]


# From features to scores.


def score(task: Task, rows: Sequence[Row], seen: Array) -> tuple[Array, Array | None]:
    """The rows' calibrated logits from their features, and their fit if the task has class statistics."""
    if "whitening" not in task:
        seen = np.tanh(project(seen, task["hidden_weight"]) + task["hidden_bias"]) if "hidden_weight" in task else seen
        return project(seen, task["weight"]) + task["bias"], None

    states, overlaps = np.hsplit(seen, [seen.shape[1] - task["pairs"]])
    states = unit(states.reshape(len(rows), -1, task["state_width"]))
    seen = np.hstack([states.reshape(len(rows), -1) / states.shape[1] ** 0.5, task["overlap_gain"] * overlaps])
    density = log_density(task, project(seen, task["whitening"].T))
    # A multi-label task's last Gaussian is that of all its rows.
    lead = density[:, :-1] - density[:, -1:] if task["multi_label"] else density
    logits = project(seen, task["weight"]) + task["bias"] + lead * task["density_weight"]
    if "terms" in task:
        logits += np.stack([term_scores(task, row) for row in rows])
    closeness, usual = density.max(axis=1), task["usual"]
    inside = np.interp(closeness, usual, (np.arange(len(usual)) + 0.5) / len(usual))
    return logits, inside * np.exp(np.minimum(closeness - usual[0], 0) / task["tail"])


def log_density(task: Task, seen: Array) -> Array:
    """Under each class's Gaussian, which is a sphere but for a few axes of its own."""
    axes = task["axes"]
    along = project(seen, axes.reshape(-1, axes.shape[2])).reshape(len(seen), *axes.shape[:2]) - task["means_along"]
    squares = (along**2).sum(axis=2) - (seen**2).sum(axis=1, keepdims=True)
    return task["density_bias"] + project(seen, task["means"]) + squares / 2


def term_scores(task: Task, row: Row) -> Array:
    """The summed weights of the row's words and their pieces, each known only by a hash."""
    terms = set()
    for field, text in enumerate(row):
        ends = text if len(text) <= 20_000 else f"{text[:10_000]} {text[-10_000:]}"
        for word in set(re.findall(r"\w+|[^\w\s]", unicodedata.normalize("NFKC", ends).casefold())):
            # Scripts from there on have a character for each syllable or word.
            padded, size = f" {word} ", 2 if max(word) >= "\u2e80" else 4
            for term in (padded, *(padded[start : start + size] for start in range(len(padded) - size + 1))):
                terms.add(crc32(term.encode(errors="replace"), field) % len(task["terms"]))
    places = task["terms"][sorted(terms)]
    return task["term_weight"][places[places >= 0]].sum(axis=0) / max(len(terms), 1) ** 0.5


# Which task a text belongs to.


def route(model: Model, rows: Sequence[Row]) -> list[dict[str, float]]:
    """For each row, its likeliest task and those that cannot be told from that, with how likely each is."""
    names = list(model.tasks)
    if len(names) == 1 or not rows:
        return [{names[0]: 1.0}] * len(rows)
    chances = softmax(points(model, rows) @ model.router["weight"].T + model.router["bias"])
    return [{names[place]: float(own[place]) for place in model.router["twins"][own.argmax()]} for own in chances]


def points(model: Model, rows: Sequence[Row]) -> Array:
    return unit(features(model, model.router, [(" ".join(row),) for row in rows], "points")[0])


def typicality(task: Task, seen: Array) -> Array:
    """About what share of the task's own texts lie further from its centre."""
    offsets, (mean, deviation) = seen - task["centre"], task["log_distance"]
    distances = ((offsets**2).sum(axis=1) - ((offsets @ task["text_axes"].T) ** 2).sum(axis=1)) / task["sphere"]
    return np.array([math.erfc((math.log(max(each, 1e-6)) - mean) / deviation / 2**0.5) / 2 for each in distances])


# The command.


def table_rows(lines: Iterator[str]) -> Iterator[dict[str, str]]:
    """Each row's cells by their columns' names, in lower case."""
    first = next((line for line in lines if line.strip()), "")
    csv.field_size_limit(2**31 - 1)
    table = csv.reader(chain([first], lines), delimiter=max(",;\t|", key=first.count), strict=True)
    header = [name.strip().casefold() for name in next(table)]
    for cells in filter(None, table):
        if any(cells[len(header) :]):
            raise ValueError(
                f"Line {table.line_num} has more cells than the header. Quote its text, or remove any title."
            )
        yield dict(zip(header, cells + [""] * len(header), strict=False))


def questions(model: Model, lines: Iterator[str], options: Any) -> Iterator[tuple[int, str | None, Row]]:
    """For each row and each task asked of it: the row's place, the task and the texts."""
    tasks = [*model.tasks] if "all" in options.task else [*dict.fromkeys(options.task)] or [None]
    if not options.text and not options.file.lower().endswith((".csv", ".tsv")):
        yield from ((index, task, (line.rstrip("\r\n"),)) for index, line in enumerate(lines) for task in tasks)
        return
    rows = table_rows(lines)
    sample = list(islice(rows, CHUNK_ROWS))
    names_tasks = not options.task and any(row.get("task", "").strip() in model.tasks for row in sample)
    columns = cache(partial(text_columns, model, sample, options.text))
    for index, row in enumerate(chain(sample, rows)):
        for task in [row["task"].strip() or None] if names_tasks else tasks:
            yield index, task, tuple(row[name] for name in columns(task))


def text_columns(model: Model, sample: list[dict[str, str]], given: list[str] | None, task: str | None) -> list[str]:
    """Those given, or the task's own, or else for a task of one text the only column that holds sentences."""
    known = sorted((each["fields"] for each in ([named(model, task)] if task else model.tasks.values())), key=len)
    for choice in [given] if given else reversed(known):
        if set(names := [name.strip().casefold() for name in choice]) <= sample[0].keys():
            return names
    wordy = [name for name in sample[0] if sum(len(row[name].split()) - 2 for row in sample) > 0]
    if given or len(known[0]) > 1 or len(wordy) != 1:
        wanted, header = " and ".join(map(repr, given or known[0])), ", ".join(sample[0])
        raise ValueError(f"The header, which must come first, lacks {wanted}. Pass --text with: {header}.")
    sys.stderr.write(f"Note: text in {wordy[0]!r}.\n")
    return wordy


def main() -> None:
    parser = argparse.ArgumentParser(description="Label each row of a file, in order, as lines of JSON.")
    parser.add_argument("file", nargs="?", default="-", help="A .csv or .tsv with a header, or one text a line.")
    parser.add_argument("--task", action="append", default=[], help="Repeatable, or 'all'. Default: the likeliest.")
    parser.add_argument("--text", action="append", help="The text column. Twice for a pair.")
    parser.add_argument("--flag-below", type=float, metavar="SHARE", help="Flag texts that are out of scope.")
    parser.add_argument("--encoding", default="utf-8-sig", help="The file's, if it is not UTF-8.")
    options = parser.parse_args()
    model = load()
    twins = not options.task and any(len(own) > 1 for own in model.router["twins"])
    numbered = len(options.task) > 1 or options.task == ["all"] or twins
    source = sys.stdin.fileno() if options.file == "-" else options.file
    try:
        with open(source, encoding=options.encoding, newline="") as lines:  # noqa: PTH123
            asked = questions(model, lines, options)
            while chunk := list(islice(asked, CHUNK_ROWS)):
                by_task = {task: [row for _, its, row in chunk if its == task] for task in {q[1] for q in chunk}}
                answers = {
                    task: iter(answers_to(model, own, task, options.flag_below)) for task, own in by_task.items()
                }
                for index, task, _ in chunk:
                    for answer in next(answers[task]):
                        sys.stdout.write(json.dumps(({"index": index} if numbered else {}) | answer) + "\n")
                sys.stdout.flush()
    except UnicodeError:
        sys.exit(f"Error: {options.file} is not in this encoding. Save it as UTF-8, or pass --encoding.")
    except csv.Error as error:
        sys.exit(f"Error: {options.file} is not valid CSV ({error}). Check its quotes.")
    except (OSError, LookupError, ValueError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
