"""A real server process on loopback, and a real HTTP client."""

import asyncio
import json
import re
import select
import shutil
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

import ctc
from ctc.errors import Busy
from ctc.model.answering import predictor_of
from ctc.prediction.answers import Question
from ctc.prediction.asking import answer
from ctc.serving import batching, limits, messages, server
from tests.command import invoke, spawn
from tests.tiny import toy_rows

TOKEN = "a-token-for-tests"
TEXTS = [text for text, _ in toy_rows(("fruit", "tools", "pets", "sky"), 8, seed=9)]


@contextmanager
def serving(folder, *flags, **environment):
    with spawn("serve", folder, "--port", 0, *flags, environment=environment) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", next(line for line in process.stderr if "Serving" in line))[0]
            with httpx.Client(base_url=url, timeout=120, trust_env=False, limits=httpx.Limits()) as client:
                yield process, client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def client(_two_tasks, tmp_path_factory):
    with serving(shutil.copytree(_two_tasks, tmp_path_factory.mktemp("served") / "model"), CTC_TOKEN=TOKEN) as (
        _,
        client,
    ):
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        yield client


def predictions(client, **body):
    return client.post("/predict", json=body).raise_for_status().json()["predictions"]


def opened(client, headers):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=20)
    usual = f"Host: {client.base_url.netloc.decode()}\r\nAuthorization: Bearer {TOKEN}"
    connection.sendall(f"POST /predict HTTP/1.1\r\n{usual}\r\n{headers}\r\n\r\n".encode())
    return connection


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {(each.name, *sorted(each.labels.values())): each.value for one in families for each in one.samples}


def test_a_request_has_the_options_of_predict(client, model):
    options = {"min_accuracy": 0.6, "rates": {"fruit": 0.1}, "cost": {"fruit": 3}, "top": 2, "explain": True}
    found = predictions(client, texts=TEXTS[:16], task="things", **options)
    for given, own in zip(found, ctc.predict(model, TEXTS[:16], task="things", **options), strict=True):
        assert (given["label"], given["abstained"], (*given["top"],)) == (own.label, own.abstained, own.top)
        assert given["probabilities"] == pytest.approx(own.probabilities, abs=1e-4)
        assert [each["word"] for each in given["because"][:1]] == [each.word for each in own.because[:1]]
    for wrong, message in (({"cost": {"sky": 2}}, "Unknown label"), ({"explain": True}, "16 answers explained")):
        refusal = client.post("/predict", json={"texts": TEXTS, "task": "things", **wrong})
        assert (refusal.status_code, message in refusal.json()["detail"]) == (422, True)


def test_requests_in_one_batch_have_their_rates_estimated_apart(model):
    predictor = predictor_of(ctc.load(model))
    requests = [messages.PredictRequest(texts=own, task="things", rates="auto") for own in (TEXTS[:8], TEXTS[8:16])]
    first, second = ([question for _, question in messages.questions_of(predictor, each)] for each in requests)
    alone, together = (answer(predictor, own)[0].probabilities for own in (first, first + second))
    assert together == pytest.approx(alone, abs=1e-4)


def test_metrics_count_labels_flags_and_requests(client):
    before = samples(client)
    assert ("ctc_labels_total", "nature", "sky") in before
    given = predictions(client, texts=TEXTS, task="things", flag_below=0.2)
    assert client.post("/predict", json={"text": "a", "task": "none"}).status_code == 422
    rises = Counter(samples(client)) - Counter(before)
    flagged = sum(each["flagged"] for each in given)
    assert 0 < flagged < len(TEXTS)
    assert {key: value for key, value in rises.items() if key[0].endswith(("_total", "_count"))} == {
        ("ctc_texts_total", "things"): len(TEXTS),
        ("ctc_flagged_texts_total", "things"): flagged,
        ("ctc_request_seconds_count", "200"): 1,
        ("ctc_request_seconds_count", "422"): 1,
        **Counter(("ctc_labels_total", *sorted([each["label"], "things"])) for each in given),
    }
    assert client.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_health_tasks_and_documentation(client):
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/tasks").json()["tasks"][1] == {
        "name": "nature",
        "text_columns": ["1"],
        "labels": ["pets", "sky"],
    }
    body = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    assert "texts" in body["content"]["application/json"]["schema"]["properties"]
    assert "$ref" not in json.dumps(body)
    assert client.get("/docs").status_code == 200


def test_health_answers_a_probe_that_asks_for_no_body(client):
    assert client.head("/health", headers={"Authorization": ""}).status_code == 200


def test_requests_without_the_token_are_counted(client):
    before = samples(client)
    for header in ("", "Bearer wrong"):
        client.post("/predict", json={"text": "a"}, headers={"Authorization": header})
    assert (Counter(samples(client)) - Counter(before))["ctc_request_seconds_count", "401"] == 2


@pytest.mark.parametrize("upgrade", ["h2c", "websocket"])
@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_to_upgrade_is_declined_and_the_body_is_kept(client, upgrade, chunked):
    """`curl --http2` and Java's HttpClient make the offer with every request."""
    headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": upgrade, "HTTP2-Settings": "AAMAAABk"}
    for text in TEXTS[:2]:
        body = json.dumps({"text": text}).encode()
        response = client.post("/predict", content=iter([body[:5], body[5:]]) if chunked else body, headers=headers)
        assert response.json() == {"predictions": predictions(client, text=text), "version": 2}


def test_a_rows_id_comes_back_with_each_of_its_answers(client):
    rows = [{"text": "apple", "id": "007"}, "cat", {"text": "saw", "id": 0}]
    assert [each.get("id") for each in predictions(client, texts=rows, task="all")] == ["007", "007", None, None, 0, 0]
    assert predictions(client, text="apple", id=2**70, task="things")[0]["id"] == 2**70
    for body in ({"texts": ["apple"], "id": 1}, {"text": "apple", "id": "x" * 257}, {"text": "apple", "id": 1.5}):
        refused = client.post("/predict", json=body)
        assert (refused.status_code, "id" in refused.json()["detail"]) == (422, True)


@pytest.mark.slow
def test_the_version_that_answered_follows_an_undo(model):
    with serving(model) as (_, client):
        first = client.post("/predict", json={"text": "cat", "task": "nature"}).json()
        ctc.relabel(model, "nature", rename={"pets": "animals"})
        second = client.post("/predict", json={"text": "cat", "task": "nature"}).json()
        ctc.undo(model)
        assert client.post("/predict", json={"text": "cat", "task": "nature"}).json() == first | {"version": 4}
    assert (first["version"], second["version"], "animals" in second["predictions"][0]["probabilities"]) == (2, 3, True)


def test_an_empty_text_is_marked_for_each_task_that_answers(client):
    found = predictions(client, texts=["", "apple", " \n\u00a0"], task="all")
    assert [each.get("empty") for each in found] == [True, True, None, None, True, True]


def test_the_task_is_optional_and_can_be_set_for_each_row(client):
    found = predictions(client, texts=["apple", {"text": "cat", "task": "all"}, {"text": "saw"}], task="things")
    assert [(each["index"], each["task"]) for each in found] == [
        (0, "things"),
        (1, "things"),
        (1, "nature"),
        (2, "things"),
    ]
    assert {"task_confidence", "fit", "flagged"} <= predictions(client, text="apple", flag_below=0.1)[0].keys()
    assert predictions(client, texts=[]) == []


def test_concurrent_requests_get_the_answers_that_they_would_get_alone(client, model):
    loaded, asked = ctc.load(model), [(text, task) for text in TEXTS for task in ("things", "nature", None)]
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(lambda pair: predictions(client, text=pair[0], task=pair[1])[0], asked))
    alone = [next(ctc.predict(loaded, [text], task=task)) for text, task in asked]
    assert [each["probabilities"] for each in found] == [pytest.approx(each.probabilities, abs=1e-4) for each in alone]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"text": ', 400, "Invalid JSON"),
        (b"\xff", 400, "Invalid JSON"),
        ({"text": "a", "task": "thing"}, 422, "Unknown task 'thing'"),
        ({"text": ["a", "b"], "task": "things"}, 422, "reads 1 texts"),
        ({"text": 5}, 422, "text: Input should be"),
        ({"txt": "a"}, 422, "txt"),
        ({"text": "a", "task": ["all", "nope"]}, 422, "Unknown task 'nope'"),
        ({"texts": [{"text": "a", "task": ["all", "nope"]}]}, 422, "Unknown task 'nope'"),
        ({"text": ["a", "b", "c"]}, 422, "no task reads 3"),
        ({"text": "a", "task": "things", "flag_below": 5}, 422, "flag_below"),
        ({"texts": [{"text": "a", "task": None, "tsk": 1}]}, 422, "texts.0.tsk: Extra"),
        ({"texts": [{"text": 5}]}, 422, "texts.0.text: Input should be"),
        ([], 422, "The body: Input should be"),
        ({"texts": [1] * (limits.REQUEST_TEXTS + 1)}, 413, "limit of 256 texts"),
        ({}, 422, "either 'text'"),
        ({"texts": ["a"] * (limits.REQUEST_TEXTS + 1)}, 413, "limit of 256 texts"),
    ],
)
def test_a_bad_request_names_its_cause(client, body, status, cause):
    response = client.post("/predict", content=body if isinstance(body, bytes) else json.dumps(body))
    assert response.status_code == status
    assert cause in response.json()["detail"]


@pytest.mark.parametrize("many", [[1] * 1000, dict.fromkeys(map(str, range(1000)))], ids=["items", "keys"])
def test_validation_does_not_list_every_fault(many):
    rows = [many, {"text": many}, {"text": "a", "task": many}]
    for body in (*rows, {"texts": many}, {"cost": many}, {"rates": many}, *({"texts": [row] * 200} for row in rows)):
        with pytest.raises(ValidationError) as refusal:
            messages.PredictRequest.model_validate(body)
        assert refusal.value.error_count() <= len(messages.PredictRequest.model_fields) + 1


def test_a_large_body_is_refused_before_it_has_all_been_sent(client):
    with (
        opened(client, f"Content-Length: {10**9}") as declared,
        opened(client, "Transfer-Encoding: chunked") as chunked,
    ):
        chunked.sendall(f"{limits.BODY_BYTES + 1:x}\r\n".encode() + b" " * (limits.BODY_BYTES + 1) + b"\r\n")
        assert declared.recv(12) == chunked.recv(12) == b"HTTP/1.1 413"


def test_too_many_open_requests_get_503_and_the_server_recovers(client):
    with ExitStack() as stack:
        stalled = [stack.enter_context(opened(client, "Content-Length: 9")) for _ in range(limits.OPEN_REQUESTS + 1)]
        (refused,), _, _ = select.select(stalled, [], [], 25)
        assert refused.recv(12) == b"HTTP/1.1 503"
    assert any(client.post("/predict", json={"text": "a"}).status_code == 200 for _ in range(500))


@pytest.mark.parametrize("header", ["Basic x", "Bearer wrong"])
def test_the_token_guards_all_but_health(client, header):
    headers = {"Authorization": header}
    assert client.post("/predict", json={"text": "a"}, headers=headers).status_code == 401
    assert client.get("/tasks", headers=headers).status_code == 401
    assert client.get("/health", headers=headers).status_code == 200


def test_a_port_in_use_is_refused(capsys, client, model, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    assert "Choose another --host or --port" in invoke(capsys, "serve", model, "--port", client.base_url.port).err


def test_the_port_is_taken_while_the_model_loads():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def serve(load):
        server.serve(load, "127.0.0.1", port, token=None, notify=lambda event: None)

    with pytest.raises(Busy, match="Choose another host= or port="):
        serve(lambda: serve(lambda: pytest.fail("Both have the port.")))


def test_waiting_requests_share_a_pass_and_a_full_queue_refuses(model, monkeypatch):
    served, passes, answer = predictor_of(ctc.load(model)), [], batching.answers_to
    monkeypatch.setattr(batching, "answers_to", lambda *given: passes.append(len(given[1])) or answer(*given))
    monkeypatch.setattr(batching, "QUEUE_TEXTS", 10)

    async def scenario():
        batcher = batching.Batcher()
        worker = asyncio.create_task(batcher.work())
        asking = (batcher.ask(served, [Question(number % 2, ("apple",))]) for number in range(12))
        results = await asyncio.gather(*asking, return_exceptions=True)
        worker.cancel()
        return results

    results = asyncio.run(scenario())
    assert passes == [10]
    assert [each[0][0].task for each in results[:10]] == ["things", "nature"] * 5
    assert all(isinstance(each, batching.QueueFull) for each in results[10:])


@pytest.mark.slow
def test_a_server_follows_its_model_and_finishes_its_requests_on_sigterm(model):
    with serving(model) as (process, client), ThreadPoolExecutor(1) as pool:
        stop = threading.Event()

        def keep_asking():
            answers = []
            while not stop.wait(0.01):
                answers.append(predictions(client, text="a private apple", task="nature")[0]["probabilities"])
            return answers

        asking = pool.submit(keep_asking)
        try:
            ctc.learn(model, toy_rows(("sky", "tools")), name="third")
            assert predictions(client, text="saw", task="third")[0]["task"] == "third"
            ctc.forget(model, "things")
            assert len(client.get("/tasks").json()["tasks"]) == 2
            (model / "manifest.json").write_text("{")
            assert predictions(client, text="saw", task="third")[0]["task"] == "third"
        finally:
            stop.set()
        answers = asking.result()
        assert answers == [pytest.approx(answers[0], abs=1e-4)] * len(answers)

        body = b'{"text": "a private apple"}'
        with opened(client, f"Content-Length: {len(body)}\r\nExpect: 100-continue") as in_flight:
            assert b" 100 " in in_flight.recv(100)
            process.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            in_flight.sendall(body)
            assert in_flight.recv(12) == b"HTTP/1.1 200"
        log = process.stderr.read() + process.stdout.read()
        assert process.wait() == 0
    assert "manifest.json is damaged" in log
    assert "private" not in log
    assert "Traceback" not in log


@pytest.mark.slow
def test_an_update_and_a_multi_label_task_are_served_with_no_restart(model):
    with serving(model) as (_, client):
        asked = {"text": "cat dog parrot", "task": "things", "flag_below": 0.05}
        (before,) = predictions(client, **asked)
        ctc.learn(model, toy_rows(("pets",), 40), name="things", update=True)
        (after,) = predictions(client, **asked)
        assert (after["label"], after["flagged"], after["fit"] > before["fit"]) == ("pets", False, True)
        ctc.relabel(model, "things", rename={"pets": "animals"})
        assert predictions(client, **asked)[0]["label"] == "animals"
        ctc.learn(model, toy_rows(), name="tags", reading=ctc.Reading(multi_label=True))
        assert predictions(client, text="apple pear plum", task="tags")[0]["labels"] == ["fruit"]
        assert client.get("/tasks").json()["tasks"][-1]["multi_label"]
