"""Data sets from the Hugging Face Hub."""

from typing import Any

from ctc.core.quiet import quiet_datasets
from ctc.data.downloads import reported_download
from ctc.errors import CtcError, first_line
from ctc.events import Listener, ignore, warn


def from_hub(
    hub_id: str,
    config: str | None,
    split: str | None = None,
    *,
    instead: str = "give the path of a file",
    notify: Listener = ignore,
) -> Any:
    """The data set, or one split. `instead` is what the user can do without the Hub."""
    import datasets  # Slow to import, and absent from machines that only train.

    try:
        with quiet_datasets():
            # Asking for the size costs requests, which are wasted if nobody listens.
            if notify in (ignore, warn):
                return datasets.load_dataset(hub_id, config, split=split)
            with reported_download(hub_id, datasets.load_dataset_builder(hub_id, config), instead, notify):
                return datasets.load_dataset(hub_id, config, split=split)
    except Exception as error:  # The Hub's clients share no base class.
        raise CtcError(
            f"Cannot load '{hub_id}' from the Hugging Face Hub ({first_line(error)}). "
            f"Check the id and the connection, or {instead}."
        ) from error
