"""Rows to features, through the ONNX graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, permutations
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from jaxtyping import Bool, Float

from ctc.data.pieces import Sequenced, Template, Tokenize, pieces_of
from ctc.data.task import Row
from ctc.statistics.arrays import unit

# An int8 graph has this among its metadata, and gets batches of texts of one length. Padding can change the last
# digits of sums, and rounding to 8 bits would make much more of that.
UNPADDED = "ctc.unpadded"
_BATCH_TOKENS = 512


@dataclass(frozen=True)
class Encoder:
    session: Any
    tokenize: Tokenize
    unpadded: bool


@dataclass(frozen=True)
class Reader:
    """How a task, or the router, reads a row."""

    # A negative id in a template stands for a row of the prompt.
    templates: Sequence[Template]
    pieces: int
    # How many ordered pairs of fields have their overlap among the features.
    pairs: int
    prompt: np.ndarray | None
    # Those of the graph's outputs that it reads, side by side.
    outputs: tuple[str, ...]


def session_of(path: Path, threads: int = 0) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def read(
    encoder: Encoder, reader: Reader, rows: Sequence[Row]
) -> tuple[Float[np.ndarray, "rows width"], Bool[np.ndarray, " rows"]]:
    """Each row's mean over its pieces, and whether it was cut. Two templates give the first's less the second's."""
    means, cut = [], np.zeros(len(rows), dtype=bool)
    for template in reader.templates:
        by_row = pieces_of(rows, template, encoder.tokenize, reader.pieces)
        counts = np.array([len(pieces) for pieces in by_row])
        encoded = _encode(encoder, reader, [*chain.from_iterable(by_row)])
        means.append(np.add.reduceat(encoded, counts.cumsum() - counts) / counts[:, None].astype(np.float32))
        cut |= [pieces[0].cut for pieces in by_row]
    return means[0] if len(means) == 1 else means[0] - means[1], cut


def _encode(encoder: Encoder, reader: Reader, pieces: Sequence[Sequenced]) -> Float[np.ndarray, "pieces width"]:
    """They are run in batches of like length, the longest first."""
    waiting, found = sorted(range(len(pieces)), key=lambda place: -len(pieces[place].ids)), dict[int, np.ndarray]()
    while waiting:
        width = len(pieces[waiting[0]].ids)
        size = max(1, _BATCH_TOKENS // width)
        if encoder.unpadded:
            size = sum(len(pieces[place].ids) == width for place in waiting[:size])
        places, waiting = waiting[:size], waiting[size:]
        found.update(zip(places, _run(encoder, reader, [pieces[place] for place in places]), strict=True))
    return np.stack([found[place] for place in range(len(pieces))])


def _run(encoder: Encoder, reader: Reader, batch: Sequence[Sequenced]) -> Float[np.ndarray, "batch width"]:
    inputs = {
        "ids": np.array([piece.ids + [0] * (len(batch[0].ids) - len(piece.ids)) for piece in batch], dtype=np.int64),
        "marks": np.array([(len(piece.ids), piece.boundary, piece.readout) for piece in batch], dtype=np.int64),
        **({} if reader.prompt is None else {"prompt": reader.prompt}),
    }
    if not reader.pairs:
        return np.hstack(encoder.session.run([*reader.outputs], inputs))
    vectors, words = encoder.session.run([*reader.outputs, "words"], inputs)
    return np.hstack([vectors, np.array([*map(_overlap, batch, unit(words))], dtype=np.float32)])


def _overlap(piece: Sequenced, words: Float[np.ndarray, "tokens dim"]) -> list[float]:
    """For each ordered pair of fields, the mean cosine from a token of one to its nearest in the other."""
    places = {token: place for place, token in enumerate(piece.ids)}
    fields = [words[[places[token] for token in field]] for field in piece.fields]
    cosines = (one @ other.T for one, other in permutations(fields, 2))
    return [float(each.max(axis=1).mean()) if each.size else 0.0 for each in cosines]
