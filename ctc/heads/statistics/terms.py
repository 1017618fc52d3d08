"""A row as the set of its terms: its words and their pieces, each known only by a hash."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import chain
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array

from ctc.data.task import Row

BUCKETS = 2**18
PIECE = 4
# From here on, scripts have a character for each syllable or word, and often no spaces.
_DENSE_SCRIPTS, _DENSE_PIECE = "\u2e80", 2
# Of a longer text, as many characters from each end.
_END = 10_000
_WORD = re.compile(r"\w+|[^\w\s]")


def term_sets(rows: Sequence[Row]) -> csr_array:
    """A matrix with a column for each bucket, in which each row has unit length and equal entries."""
    of_word = cache(_terms)
    sets = [
        sorted({term for field, text in enumerate(row) for word in _words(text) for term in of_word(field, word)})
        for row in rows
    ]
    sizes = np.array([*map(len, sets)], dtype=np.int64)
    values = (np.maximum(sizes, 1) ** -0.5).astype(np.float32).repeat(sizes)
    terms = np.fromiter(chain.from_iterable(sets), dtype=np.int32)
    return csr_array((values, terms, np.pad(sizes.cumsum(), (1, 0))), shape=(len(rows), BUCKETS))


def _words(text: str) -> list[str]:
    ends = text if len(text) <= 2 * _END else f"{text[:_END]} {text[-_END:]}"
    return _WORD.findall(unicodedata.normalize("NFKC", ends).casefold())


def _terms(field: int, word: str) -> list[int]:
    padded, size = f" {word} ", _DENSE_PIECE if max(word) >= _DENSE_SCRIPTS else PIECE
    pieces = (padded[start : start + size] for start in range(len(padded) - size + 1))
    return [crc32(term.encode(errors="replace"), field) % BUCKETS for term in (padded, *pieces)]
