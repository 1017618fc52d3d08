"""Class statistics as parts for the store, each a set of named arrays. docs/format.md lists them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ctc.statistics.arrays import Arrays, flattened, nested
from ctc.statistics.cascade import no_margins
from ctc.statistics.density import Quantiles
from ctc.statistics.ledger import Ledger
from ctc.statistics.moments import Moments
from ctc.statistics.outcomes import no_outcomes
from ctc.statistics.record import Prompting, Start, Statistics, View, ViewName
from ctc.statistics.size_bias import SizeBias
from ctc.statistics.stacking import Stack
from ctc.statistics.summary import Names
from ctc.statistics.targets import Target
from ctc.statistics.terms import TokenWeights
from ctc.statistics.tuning import Tuning

# The large arrays, which are stored in half precision.
_HALVED = (".axes", ".directions", ".weight")
_ABOUT = ("tuning", "names", "prompting", "start", "screened", "surprise", "erasures", "mean_weights", "by_shares")
_VIEWS: tuple[ViewName, ...] = ("plain", "prompted")


def statistics_parts(statistics: Statistics) -> dict[str, Arrays]:
    ledger, partial = statistics.ledger, np.flatnonzero(statistics.ledger.shares != 1)
    records: dict[str, Any] = {
        "statistics": {name: getattr(statistics, name) for name in _ABOUT},
        # Only the few shares below 1 are stored, which leaves 8 bytes an entry.
        "ledger": {**vars(ledger), "partial": partial, "shares": ledger.shares[partial]},
        "tokens": statistics.tokens,
        **{str(name): view for name, view in statistics.views.items()},
    }
    return {part: _halved(flattened(record)) for part, record in records.items() if record}


def statistics_from(parts: Mapping[str, Arrays], target: Target) -> Statistics:
    about, ledger = nested(parts["statistics"]), nested(parts["ledger"])
    shares = np.ones(len(ledger["entries"]), np.float32)
    shares[ledger.pop("partial")] = ledger["shares"]
    return Statistics(
        target=target,
        tuning=Tuning(**about["tuning"]),
        names=Names(**about["names"]),
        views={name: _view(nested(parts[name])) for name in _VIEWS if name in parts},
        prompting=Prompting(**about["prompting"]) if "prompting" in about else None,
        tokens=TokenWeights(**nested(parts["tokens"])) if "tokens" in parts else None,
        ledger=Ledger(**{**ledger, "shares": shares}),
        mean_weights=about.get("mean_weights", np.ones_like(parts["plain"]["moments.counts"], np.float32)),
        start=Start(**about["start"]) if "start" in about else None,
        screened=about["screened"],
        surprise=about.get("surprise", 0.0),
        erasures=about.get("erasures", 0),
        by_shares=about.get("by_shares", False),
    )


def as_stored(statistics: Statistics) -> Statistics:
    """Rounded as a save would round them, so that a model answers the same before and after it is saved."""
    return statistics_from(statistics_parts(statistics), statistics.target)


def _view(tree: Mapping[str, Any]) -> View:
    records = Moments(**tree["moments"]), tree.get("fits", {}), Stack(**tree["stack"]), Quantiles(**tree["density"])
    outcomes, margins = tree.get("outcomes", no_outcomes()), tree.get("margins", no_margins())
    return View(*records, outcomes, SizeBias(**tree.get("size_bias", {})), margins)


def _halved(arrays: Arrays) -> Arrays:
    return {n: a.clip(-6e4, 6e4).astype(np.float16) if f".{n}".endswith(_HALVED) else a for n, a in arrays.items()}
