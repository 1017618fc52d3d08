"""The HTTP routes. No text is ever logged."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from secrets import compare_digest
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from ctc.errors import CtcError
from ctc.events import Listener, Notice
from ctc.prediction.answers import Options
from ctc.prediction.cascading import gate_of
from ctc.prediction.predictor import Predictor
from ctc.serving import limits, messages
from ctc.serving.batching import Batcher, QueueFull
from ctc.serving.local import local_only
from ctc.serving.prometheus import Metrics

_WATCH_SECONDS = 0.25


@dataclass(frozen=True)
class Served:
    """A predictor, and the way to its successors."""

    predictor: Predictor
    # `stamp` gives another value once there is a successor, which `reload` then loads.
    loaded_at: object
    stamp: Callable[[], object]
    reload: Callable[[], Predictor]
    # Turns the cascade on for requests that do not say.
    max_loss: float | None = None


@dataclass
class _Live:
    """What changes while the server runs. Only its event loop touches this."""

    served: Served
    batcher: Batcher
    reloading: asyncio.Lock
    metrics: Metrics
    open_requests: int = 0


def build_app(served: Served, token: str | None, notify: Listener, *, local_name: str | None = None) -> ASGIApp:
    """With `local_name`, it answers only requests for that host or for this machine."""
    live = _Live(served, Batcher(), asyncio.Lock(), Metrics())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        _describe_cascade(served, served.predictor, notify)
        workers = [asyncio.create_task(live.batcher.work()), asyncio.create_task(_watch(live, notify))]
        yield
        for worker in workers:
            worker.cancel()

    app = FastAPI(title="ctc", version="1", lifespan=lifespan, redoc_url=None)
    guards = [_bearer(token)] if token else []

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/tasks", dependencies=guards)
    async def tasks() -> dict[str, list[dict[str, Any]]]:
        return {"tasks": [*map(messages.described, (await _current(live, notify)).tasks)]}

    @app.get("/metrics", dependencies=guards, response_class=Response)
    async def metrics() -> Response:
        """Counts of texts, labels and flags, and the requests' times, in Prometheus's format."""
        return live.metrics.page(live.served.predictor.tasks)

    @app.post(
        "/predict",
        dependencies=guards,
        response_model=messages.PredictResponse,
        openapi_extra=messages.request_schema(),
    )
    async def predict(request: Request) -> JSONResponse:
        """One prediction for each text and each task that answers it, in order."""
        with _open(live):
            try:
                if live.open_requests > limits.OPEN_REQUESTS:
                    raise QueueFull
                asked = _parse(await _body(request))
                answering = _predict(live, await _current(live, notify), asked)
                return JSONResponse(await _while_connected(request, answering))
            except CtcError as error:
                raise HTTPException(422, error.message.for_command) from None
            except QueueFull:
                raise HTTPException(503, "The queue is full. Try again shortly.", {"Retry-After": "1"}) from None

    return live.metrics.timing(local_only(app, local_name) if local_name else app, "/predict")


@contextmanager
def _open(live: _Live) -> Iterator[None]:
    live.open_requests += 1
    try:
        yield
    finally:
        live.open_requests -= 1


def _bearer(token: str) -> Any:
    async def check(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if given is None or not compare_digest(given.credentials.encode(), token.encode()):
            raise HTTPException(401, "Send the token as 'Authorization: Bearer TOKEN'.", {"WWW-Authenticate": "Bearer"})

    return Depends(check)


async def _watch(live: _Live, notify: Listener) -> None:
    while True:
        await asyncio.sleep(_WATCH_SECONDS)
        await _current(live, notify)


async def _current(live: _Live, notify: Listener) -> Predictor:
    """The latest predictor that loads. Each request checks, so a task can be asked for the moment it is saved."""
    if live.served.stamp() != live.served.loaded_at:
        async with live.reloading:
            if (latest := live.served.stamp()) != live.served.loaded_at:
                live.served = replace(live.served, predictor=await _successor(live.served, notify), loaded_at=latest)
    return live.served.predictor


async def _successor(served: Served, notify: Listener) -> Predictor:
    try:
        predictor = await asyncio.to_thread(served.reload)
    except Exception as error:  # No state of the folder may stop the server.
        cause = error.message.marked if isinstance(error, CtcError) else error
        notify(Notice(f"Still serving the earlier model, as the new one will not load: {cause}", warning=True))
        return served.predictor
    notify(Notice(f"Now serving: {', '.join(predictor.names)}."))
    _describe_cascade(served, predictor, notify)
    return predictor


def _describe_cascade(served: Served, predictor: Predictor, notify: Listener) -> None:
    for place in range(len(predictor.tasks)):
        gate_of(predictor, place, Options(max_loss=served.max_loss), notify)


async def _body(request: Request) -> bytes:
    def too_large() -> HTTPException:
        reason = f"The body is over the limit of {limits.BODY_BYTES:,} bytes. Send fewer or shorter texts."
        return HTTPException(413, reason)

    if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
        raise too_large()
    body = bytearray()
    try:
        async with asyncio.timeout(limits.BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > limits.BODY_BYTES:
                    raise too_large()
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The whole body did not arrive within {limits.BODY_SECONDS} seconds.") from None
    return bytes(body)


def _parse(body: bytes) -> messages.PredictRequest:
    try:
        document = from_json(body)
    except ValueError as error:
        raise HTTPException(400, f"Invalid JSON: {error}.") from None
    texts = document.get("texts") if isinstance(document, dict) else None
    if isinstance(texts, list) and len(texts) > limits.REQUEST_TEXTS:
        raise HTTPException(413, f"The batch is over the limit of {limits.REQUEST_TEXTS} texts. Split it.")
    try:
        return messages.PredictRequest.model_validate(document)
    except ValidationError as error:
        # Of a union's complaints, the deepest is about what the client meant.
        problem = max(error.errors(include_input=False), key=lambda each: len(_place(each["loc"])))
        place = ".".join(_place(problem["loc"]))
        raise HTTPException(422, f"{place or 'The body'}: {problem['msg']}. See /docs.") from None


def _place(location: tuple[int | str, ...]) -> list[str]:
    """The keys and indices of pydantic's location, without its names for the members of a union."""
    return [
        str(part) for part in location if "[" not in str(part) and part not in ("str", "constrained-str", "int", "Row")
    ]


async def _while_connected(request: Request, work: Coroutine[Any, Any, dict[str, Any]]) -> dict[str, Any]:
    """The result of `work`, which is cancelled if the client leaves first. The body must have been read."""

    async def departure() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, leaving = asyncio.create_task(work), asyncio.create_task(departure())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(408, "The client has gone.")
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _predict(live: _Live, predictor: Predictor, asked: messages.PredictRequest) -> dict[str, Any]:
    questions = messages.questions_of(predictor, asked, live.served.max_loss)
    answers = await live.batcher.ask(predictor, [question for _, question in questions]) if questions else []
    live.metrics.count_answers(each for own in answers for each in own)
    return messages.response(asked, [index for index, _ in questions], answers, predictor.version)
