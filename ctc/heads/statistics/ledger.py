"""Which texts a task has learned, and under which labels, so that a repeat is skipped and a correction made.

An entry is 47 bits of a hash of the text, then 16 for one of its labels, from 1, or 0 if it has none.
"""

import json
from collections.abc import Sequence
from hashlib import blake2b
from typing import TypeAlias

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor
from torch.nn.functional import pad

from ctc.data.task import Row, identity
from ctc.heads.targets import Members

Ledger: TypeAlias = Int[Tensor, " _entries"]
Fingerprints: TypeAlias = Int[Tensor, " rows"]

# Past this, those with the lowest hashes are kept: a fair sample.
MOST_ENTRIES = 50_000
_LABEL_BITS = 16
_LABEL_MASK = 2**_LABEL_BITS - 1


def fingerprints(rows: Sequence[Row]) -> Fingerprints:
    """Equal for repeats of a text, even one that a spreadsheet's apostrophe has been put before."""
    keys = (json.dumps([text.lstrip("' ") for text in identity(row)]).encode() for row in rows)
    digests = [int.from_bytes(blake2b(key, digest_size=6).digest()) >> 1 for key in keys]
    return torch.from_numpy(np.array(digests, dtype=np.int64))


def look_up(ledger: Ledger, texts: Fingerprints, classes: int) -> tuple[Bool[Tensor, " rows"], Members]:
    """For distinct texts in ascending order: whether the ledger has each, and its labels there."""
    own = ledger[torch.isin(ledger >> _LABEL_BITS, texts)]
    found = torch.zeros(len(texts), classes + 1)
    found[torch.searchsorted(texts, own >> _LABEL_BITS), own & _LABEL_MASK] = 1
    return found.any(dim=1), found[:, 1:]


def beyond(ledger: Ledger, texts: Fingerprints) -> Bool[Tensor, " rows"]:
    """The texts that a full ledger has no room for, and so cannot tell of."""
    return texts > ledger[-1] >> _LABEL_BITS if len(ledger) >= MOST_ENTRIES else torch.zeros_like(texts).bool()


def entered(ledger: Ledger, texts: Fingerprints, members: Members) -> Ledger:
    """The ledger with these texts under these labels, and no others."""
    marks = pad(members, (1, 0)).bool()
    marks[:, 0] = ~marks.any(dim=1)
    rows, labels = marks.nonzero(as_tuple=True)
    others = ledger[~torch.isin(ledger >> _LABEL_BITS, texts)]
    entries = torch.cat([others, texts[rows] << _LABEL_BITS | labels]).unique()
    return entries[entries <= entries[MOST_ENTRIES - 1] | _LABEL_MASK] if len(entries) > MOST_ENTRIES else entries


def renumbered(ledger: Ledger, sources: Sequence[Sequence[int]], classes: int, *, keep_unlabelled: bool) -> Ledger:
    """The ledger under new labels, each made of the old ones, of `classes`, that it names."""
    numbers = torch.zeros(classes + 1, dtype=torch.int64)
    for number, old in enumerate(sources, start=1):
        numbers[[label + 1 for label in old]] = number
    entries = (ledger & ~_LABEL_MASK | numbers[ledger & _LABEL_MASK]).unique()
    return entries if keep_unlabelled else entries[entries & _LABEL_MASK > 0]
