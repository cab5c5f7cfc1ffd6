"""The HTTP interface: /predict, /health and /metrics."""

import codecs
import re
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from streamlearn.formats.chunks import NOT_TEXT
from streamlearn.formats.json_text import without_nan
from streamlearn.limits import MAX_BODY_BYTES, MAX_BODY_RECORDS
from streamlearn.serve.access import Access
from streamlearn.serve.figures import Figures
from streamlearn.serve.following import Follower
from streamlearn.serve.gathering import Gatherer

_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[")
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class _BadItem(HTTPException):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(400, f"The record at index {index}: {cause}")
        self.index = index


class Api:
    def __init__(self, follower: Follower, access: Access) -> None:
        self._follower, self._access = follower, access
        self._gatherer, self._figures = Gatherer(), Figures(follower)
        self.app = Starlette(
            routes=[
                Route("/predict", self._predict, methods=["POST"]),
                Route("/health", self._health),
                Route("/metrics", self._metrics),
            ],
            exception_handlers={HTTPException: self._refuse},
        )
        self.app.router.redirect_slashes = False  # it would send callers to any Host they name

    async def _predict(self, request: Request) -> Response:
        began = time.perf_counter()
        if refusal := self._access.refusal(request.headers):
            raise refusal
        body = await _body(request)
        if (predictor := self._follower.predictor) is None:
            raise HTTPException(503, self._follower.problem, {"Retry-After": "1"})
        is_array = _ARRAY.match(body)
        messages = _items(body) if is_array else [body]
        predictions, faults = await self._gatherer.answer(predictor, messages)
        for row, cause in sorted(faults.items()):
            if cause == NOT_TEXT:  # whose advice is for files
                cause = "it is not UTF-8 text; send UTF-8"
            raise _BadItem(row, cause) if is_array else HTTPException(400, f"The record: {cause}")
        response = _json(predictions if is_array else predictions[0])
        self._figures.answered(len(predictions), time.perf_counter() - began)
        return response

    async def _health(self, request: Request) -> Response:
        """A probe has no token, and so is told the status alone."""
        predictor, problem = self._follower.predictor, self._follower.problem
        health: dict[str, Any] = {
            "status": "waiting" if predictor is None else "stale" if problem else "ok"
        }
        refusal = self._access.refusal(request.headers)
        if refusal is None:
            health |= {"problem": problem, "records": predictor and predictor.records}
            health["loaded_at"] = predictor and predictor.loaded_at
        elif refusal.status_code != 401:
            raise refusal
        return _json(health, 200 if predictor else 503)

    async def _metrics(self, request: Request) -> Response:
        if refusal := self._access.refusal(request.headers):
            raise refusal
        return Response(self._figures.page(), media_type="text/plain; version=0.0.4")

    async def _refuse(self, request: Request, error: Any) -> Response:
        if request.scope["path"] == "/predict":
            self._figures.refused(error.status_code)
        place = {"index": error.index} if isinstance(error, _BadItem) else {}
        return _json({"error": error.detail} | place, error.status_code, error.headers)


def run(app: Starlette, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, and then finish the requests in hand."""
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than load balancers keep an idle connection
        timeout_graceful_shutdown=3,
    )
    uvicorn.Server(config).run([listener])


def _json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")


async def _body(request: Request) -> bytes:
    parts, size, stated = [], 0, int(request.headers.get("content-length", 0))
    if stated <= MAX_BODY_BYTES:
        try:
            async for part in request.stream():
                parts.append(part)
                if (size := size + len(part)) > MAX_BODY_BYTES:
                    break
        except ClientDisconnect:
            raise HTTPException(400, "The body was cut short.") from None
    if max(size, stated) > MAX_BODY_BYTES:
        limit = f"{MAX_BODY_BYTES >> 20} MiB"
        raise HTTPException(413, f"The body is larger than {limit}. Send fewer records at a time.")
    return b"".join(parts)


def _items(array: bytes) -> list[bytes]:
    array, items = array.removeprefix(codecs.BOM_UTF8), None
    try:
        with suppress(msgspec.DecodeError):
            items = _split(array)
        items = _split(without_nan(array)) if items is None else items
    except (msgspec.DecodeError, RecursionError) as error:
        raise HTTPException(400, f"The body is not a valid JSON array ({error}).") from None
    if len(items) > MAX_BODY_RECORDS:
        raise HTTPException(
            413, f"The array has more than {MAX_BODY_RECORDS:,} records. Send fewer at a time."
        )
    return list(map(bytes, items))
