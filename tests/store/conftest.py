import huggingface_hub
import pytest
from huggingface_hub.utils._http import default_client_factory

from tests.store.hub import Hub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", True)
    huggingface_hub.set_client_factory((mock := Hub()).client)
    yield mock
    huggingface_hub.set_client_factory(default_client_factory)
