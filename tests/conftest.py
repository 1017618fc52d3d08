import gc
import os
import shutil
from functools import cache
from pathlib import Path

import pytest
import torch
from jaxtyping import config as jaxtyping_config
from jaxtyping import install_import_hook

# Tests run side by side, and threads that compete for a core are very slow. This is for the processes that they start.
os.environ["OMP_NUM_THREADS"] = "1"

# The tests' tolerances are for fp32. This keeps `auto` to it, here and in every process that a test starts.
if torch.cpu._is_avx512_bf16_supported():
    # oneDNN must agree, or on a CPU with AMX torch's bf16 attention asks for kernels that are switched off.
    os.environ.update(ATEN_CPU_CAPABILITY="avx2", ONEDNN_MAX_CPU_ISA="AVX2")

# Every annotation in ctc is checked here, shapes included. Real runs pay for none of it.
install_import_hook("ctc", "beartype.beartype")

import ctc  # noqa: E402
from tests import tiny  # noqa: E402

torch.set_num_threads(1)
# At the default threshold, a tenth of a test's time goes on collecting garbage.
gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A function from a family's name to the folder of its tiny checkpoint."""

    @cache
    def folder(family="bert", **options):
        return tiny.save_checkpoint(tmp_path_factory.mktemp(family), family, **options)

    return folder


@pytest.fixture(scope="session")
def data_dir():
    """The folder that holds `benchmark/` and `user/`."""
    folder = os.environ.get("CTC_DATA_DIR")
    if not folder:
        pytest.skip("CTC_DATA_DIR is not set")
    return Path(folder)


def pytest_collection_finish():
    """torch and transformers are millions of objects, which every full collection would walk again."""
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def _checks_off_where_marked(request, monkeypatch):
    """The compiler cannot trace the runtime checks."""
    if request.node.get_closest_marker("unchecked"):
        monkeypatch.setattr(jaxtyping_config, "jaxtyping_disable", True)


@pytest.fixture(autouse=True)
def _inspect_with_no_download(monkeypatch, checkpoint):
    monkeypatch.setattr("ctc.api.inspect.DEFAULT_BACKBONE", checkpoint())


@pytest.fixture(scope="session")
def quick(checkpoint):
    """Settings under which a toy task is learned at once."""
    return {"backbone": checkpoint(), "epochs": 1, "device": "cpu"}


@pytest.fixture(scope="session")
def _two_tasks(tmp_path_factory, quick):
    folder = tmp_path_factory.mktemp("model")
    ctc.learn(folder, tiny.toy_rows(), name="things", settings=quick)
    ctc.learn(folder, tiny.toy_rows(("pets", "sky")), name="nature", settings=quick)
    return folder


@pytest.fixture
def model(_two_tasks, tmp_path):
    """The folder of a model that knows `things` and `nature`, to do with as the test likes."""
    return shutil.copytree(_two_tasks, tmp_path / "model")
