from contextlib import nullcontext

import pytest

from tests.pretend_cuda import pretend_cuda


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.cuda)])
def card(request):
    """Makes "cuda" a pretend card, and then a real one if there is one."""
    with pretend_cuda() if request.param == "pretend" else nullcontext():
        yield
