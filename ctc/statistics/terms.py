"""A row as the set of its terms: its words and their pieces, each known only by a hash (the hashing trick)."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias
from zlib import crc32

import numpy as np
from jaxtyping import Float, Int
from numpy import ndarray

# The field that it is in, and its letters.
Word: TypeAlias = tuple[int, str]
# For each row, the buckets of its terms in ascending order.
Terms: TypeAlias = Sequence[Int[ndarray, " _terms"]]

# These define what a stored bucket means, so they cannot change.
BUCKETS = 2**18
PIECE = 4
# From here on, scripts have a character for each syllable or word, and often no spaces.
DENSE_SCRIPTS, _DENSE_PIECE = "\u2e80", 2
# Of a longer text, as many characters from each end.
_END = 10_000
_WORD = re.compile(r"\w+|[^\w\s]")


@dataclass(frozen=True)
class TokenWeights:
    """What `token_ridge` has learned."""

    # Buckets, in ascending order.
    terms: Int[ndarray, " terms"]
    weight: Float[ndarray, "terms classes"]
    bias: Float[ndarray, " classes"]
    # The rows of each group that have each term.
    occurrences: Float[ndarray, "terms groups"]
    # The sum and the number of the nonzero entries in the term vectors of all rows so far.
    entries: Float[ndarray, "2"]

    @property
    def mean_entry(self) -> float:
        return float(self.entries[0] / max(self.entries[1], 1))


def terms_of(rows: Iterable[Sequence[str]]) -> Terms:
    return hashed(map(words_in, rows))


def hashed(rows: Iterable[Collection[Word]]) -> Terms:
    of_word = cache(buckets)
    return [np.array(sorted({term for word in words for term in of_word(*word)}), np.int32) for words in rows]


def words_in(row: Sequence[str], screen: Callable[[str], str] = str) -> set[Word]:
    return {(field, word) for field, text in enumerate(row) for word in _WORD.findall(folded(text, screen))}


def listed_words(row: Sequence[str]) -> Iterable[Word]:
    """The same in the order of the text, so that a sum over them rounds alike in every process."""
    return dict.fromkeys((field, word) for field, text in enumerate(row) for word in _WORD.findall(folded(text)))


def folded(text: str, screen: Callable[[str], str] = str) -> str:
    """The text, or both ends of a huge one, in one Unicode form and one case. `screen` sees it in its own case."""
    ends = text if len(text) <= 2 * _END else f"{text[:_END]} {text[-_END:]}"
    return screen(unicodedata.normalize("NFKC", ends)).casefold()


def buckets(field: int, word: str) -> list[int]:
    padded, size = f" {word} ", _DENSE_PIECE if max(word) >= DENSE_SCRIPTS else PIECE
    pieces = (padded[start : start + size] for start in range(len(padded) - size + 1))
    return [crc32(term.encode(errors="replace"), field) % BUCKETS for term in (padded, *pieces)]
