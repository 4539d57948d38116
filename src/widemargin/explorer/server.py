"""The page's HTTP server, which listens on loopback only."""

import json
import mimetypes
import os
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from widemargin.explorer.authentication import STATIC_PREFIX, TokenMiddleware, open_in_browser
from widemargin.explorer.datasets import BUILT_IN_DATASETS, MAX_POINTS, generate_sample
from widemargin.explorer.request import ACTIVE_PARAMS, MODELS, FitRequest
from widemargin.explorer.worker import Worker
from widemargin.plots.style import PALETTE

if TYPE_CHECKING:
    from widemargin.explorer.files import FileDataset

HOST = "127.0.0.1"
MAX_BODY_BYTES = 2**20
_HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-cache"),
    ("Referrer-Policy", "same-origin"),  # The page's URL contains the token.
]


async def _read_message(request: Request) -> Any:
    # A browser sets Origin on every POST, and another site's page cannot forge it.
    if request.headers.get("origin") != f"http://{request.headers['host']}":
        raise HTTPException(403, "The Origin header must be the explorer's own.")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The request body exceeds {MAX_BODY_BYTES:,} bytes.")
    return json.loads(body)


def _build_api_route(name: str, handler: Callable[[Any], Awaitable[Any]]) -> Route:
    async def handle_request(request: Request) -> Response:
        try:
            return JSONResponse(await handler(await _read_message(request)))
        except ValueError as error:  # The estimators' messages are written for users.
            return JSONResponse({"error": str(error)}, 422)
        except (LookupError, TypeError, AttributeError, OverflowError, RecursionError, ClientDisconnect) as error:
            return JSONResponse({"error": f"Malformed request: {error!r}."}, 400)

    return Route(f"/api/{name}", handle_request, methods=["POST"])


def build_application(file_dataset: "FileDataset | None", worker: Worker, token: str) -> Starlette:
    async def get_page(_: Request) -> Response:
        return FileResponse(Path(__file__).with_name("index.html"))

    async def get_config(_: Any) -> Any:
        return {
            "datasets": ([file_dataset.describe_dataset()] if file_dataset else []) + BUILT_IN_DATASETS,
            "models": MODELS,
            "activeParams": ACTIVE_PARAMS,
            "maxPoints": MAX_POINTS,
            "palette": PALETTE,
        }

    async def get_sample(source: Any) -> Any:
        if file_dataset and source["dataset"] == "file":
            return await run_in_threadpool(file_dataset.draw_sample, source)
        return await run_in_threadpool(generate_sample, source)

    async def fit_model(message: Any) -> Any:
        picture = await worker.fit_model(
            str(message["clientId"]), int(message["serial"]), FitRequest.from_json(message)
        )
        return picture or {"stale": True}

    async def get_status(_: Any) -> Any:
        return {"compiling": worker.is_compiling}

    mimetypes.add_type("text/javascript", ".js")  # The Windows registry may map it to a type that modules cannot have.
    handlers = {"config": get_config, "data": get_sample, "fit": fit_model, "status": get_status}
    return Starlette(
        routes=[
            Route("/", get_page),
            *(_build_api_route(name, handler) for name, handler in handlers.items()),
            Mount(STATIC_PREFIX, StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]),
            Middleware(TokenMiddleware, token=token),
        ],
    )


def run_server(
    file_dataset: "FileDataset | None", port: int, use_browser: bool, print_url: Callable[[str], None]
) -> None:
    """Serve the page until interrupted."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise ValueError(f"Port {port}: {os.strerror(error.errno or 0)}. Give another, or leave --port out.") from None
    # Connections inherit this. Without it, a small response can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    token = secrets.token_hex(24)
    url = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
    with closing(Worker()) as worker, open_in_browser(url) if use_browser else nullcontext():
        application = build_application(file_dataset, worker, token)
        config = uvicorn.Config(application, log_level="warning", headers=_HEADERS, ws="none", lifespan="off")
        print_url(url)
        uvicorn.Server(config).run([listener])
