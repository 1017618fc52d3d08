"""Data sets from the Hugging Face Hub."""

from typing import Any

from ctc.core.quiet import quiet_datasets
from ctc.errors import CtcError, first_line


def from_hub(
    hub_id: str, config: str | None, split: str | None = None, *, instead: str = "give the path of a file"
) -> Any:
    import datasets  # Slow to import, and absent from machines that only train.

    try:
        with quiet_datasets():
            return datasets.load_dataset(hub_id, config, split=split)
    except Exception as error:  # The Hub's clients share no base class.
        raise CtcError(
            f"Cannot load '{hub_id}' from the Hugging Face Hub ({first_line(error)}). "
            f"Check the id and the connection, or {instead}."
        ) from error
