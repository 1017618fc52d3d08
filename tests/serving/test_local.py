"""A server with no token. Requests go straight to the app that uvicorn would run."""

import signal

import pytest
import uvicorn
from starlette.testclient import TestClient

from ctc.serving import server
from tests.command import invoke

pytestmark = pytest.mark.unchecked


@pytest.fixture
def serve(model, capsys, monkeypatch):
    """From flags to the command's outcome, and the app if it got that far."""
    apps = []
    monkeypatch.delenv(server.TOKEN_VARIABLE, raising=False)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    monkeypatch.setattr(uvicorn.Server, "run", lambda self, sockets: apps.append(self.config.app))
    return lambda *flags: (invoke(capsys, "serve", model, "--port", 0, *flags), *apps)


def statuses(client, **headers):
    gets = (client.get(path, headers=headers) for path in ("/tasks", "/metrics", "/docs", "/openapi.json"))
    return {each.status_code for each in (*gets, client.post("/predict", content='{"text": "a"}', headers=headers))}


def test_only_this_machines_programs_and_the_servers_own_page_are_answered(serve):
    with TestClient(serve()[1], base_url="http://localhost:8000") as client:
        for host in ("localhost:8000", "LOCALHOST", "127.0.0.1:9", "[::1]:8000"):
            assert statuses(client, host=host) == statuses(client, host=host, origin=f"http://{host}") == {200}
        for host in ("shop.example:8000", "localhost.shop.example", "127.0.0.1.shop.example", "0.0.0.0:8000", "[", ""):
            assert statuses(client, host=host) == statuses(client, host=host, origin=f"http://{host}") == {403}
        for origin in ("https://shop.example", "null", "http://localhost:3000", "http://localhost:8000.shop.example"):
            assert statuses(client, origin=origin) == {403}
        assert "CTC_TOKEN" in client.get("/tasks", headers={"host": "shop.example"}).json()["detail"]


def test_an_open_address_needs_a_token_and_is_refused_before_it_is_bound(serve, monkeypatch):
    monkeypatch.setattr(server, "ListeningSocket", lambda *given: pytest.fail("It would have listened."))
    monkeypatch.setenv(server.TOKEN_VARIABLE, "")
    (outcome,) = serve("--host", "0.0.0.0")
    assert (outcome.code, "CTC_TOKEN" in outcome.err, "--no-token" in outcome.err) == (1, True, True)


def test_behind_a_proxy_any_host_will_do_if_the_user_says_so(serve):
    outcome, app = serve("--no-token")
    with TestClient(app, base_url="http://desk.example") as client:
        assert (statuses(client, origin="https://desk.example"), "Whoever can reach" in outcome.err) == ({200}, True)
