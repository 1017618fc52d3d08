"""Put a model on the Hugging Face Hub."""

from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from ctc.errors import CtcError
from ctc.events import Listener, Notice, Progress, warn
from ctc.model.damage import require_whole
from ctc.model.model import Model
from ctc.state import kept_examples
from ctc.store.card import is_local, model_card
from ctc.store.folder import read_state, save_model, save_state
from ctc.store.hub import require_name, upload


def push(
    model: Model | str | PathLike[str],
    name: str,
    *,
    public: bool = False,
    with_examples: bool = False,
    on_event: Listener = warn,
) -> str:
    """Upload the model and a card to the Hub's repository `owner/name`, which is made if need be. Returns its address.

    Nothing becomes public without `public`. A model that keeps training texts is refused without `with_examples`.
    """
    require_name(name)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if isinstance(model, Model):
            save_model(folder, model)
        saved, state = read_state(folder if isinstance(model, Model) else Path(model), torch.device("cpu"))
        require_whole(saved.settings, state, "A damaged model cannot be pushed. ")
        if (kept := sum(map(kept_examples, state.tasks))) and not with_examples:
            raise CtcError(
                f"Under {saved.settings.method} this model keeps {kept:,} training texts, which anyone who has it can "
                "read. To push it all the same, pass --with-examples."
            )
        if is_local(saved.settings.backbone):
            problem = f"The backbone is the folder {saved.settings.backbone}, which the model names but does not hold."
            on_event(Notice(f"{problem} Others will need a copy of it, and --backbone.", warning=True))
        # Without the record of a run, which names the user's files.
        save_state(folder, saved.settings, saved.fingerprint, state, None, saved.plugins, saved.pins, saved.precision)
        (folder / "README.md").write_text(model_card(name, saved, state), encoding="utf-8")
        on_event(Progress("uploading", 0, 1))
        address, private = upload(folder, name, public=public)
    if private and public:
        on_event(Notice(f"{name} was private, and stays so. Change that in its settings on the Hub.", warning=True))
    return address
