import shutil

import pytest
import transformers

from tests.released.manual import RELEASE
from tests.released.stored import FOLDER, SAVED
from tests.store.conftest import hub  # noqa: F401

BACKBONES = ("backbone", "bert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2")
ROOMY = ("bert-base-uncased", "sentence-transformers/all-mpnet-base-v2", "google/bert_uncased_L-2_H-128_A-2")


@pytest.fixture
def clone(tmp_path, monkeypatch, hub):  # noqa: F811
    """A working folder with the release's examples. The Hub is a stand-in, and each backbone's name a tiny one's."""
    shutil.copytree(RELEASE / "examples", tmp_path / "examples")
    for name in BACKBONES:
        shutil.copytree(SAVED / "backbone", tmp_path / name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def roomy_backbones(clone):
    """With the real ones' window, for the paper's prompts, and a width that slm can cut into its six parts."""
    config = transformers.AutoConfig.from_pretrained("backbone", hidden_size=12, max_position_embeddings=512)
    for name in ROOMY:
        shutil.copytree("backbone", name, dirs_exist_ok=True)
        transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(name)


@pytest.fixture
def stored_model(clone):
    """`stored/` has the tasks `prompted`, `borrowed`, `tags` and `updated`."""
    shutil.copytree(FOLDER / "tasks", "stored")
