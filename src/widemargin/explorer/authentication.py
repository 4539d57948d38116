"""Token authentication, which keeps other accounts on the machine from using the server.

No cookie is set: a browser sends a cookie to every port of the host, including other accounts' servers.
"""

import html
import secrets
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

STATIC_PREFIX = "/static"
_FORBIDDEN = "The token is missing or invalid. Open the full URL that `widemargin explore` printed."


class TokenMiddleware:
    """Requires the token on every path except the package's scripts and stylesheet."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    def _is_authorized(self, connection: HTTPConnection) -> bool:
        header_token = connection.headers.get("authorization", "").removeprefix("Bearer ")
        token = header_token or connection.query_params.get("token", "")
        return secrets.compare_digest(token.encode(errors="replace"), self._token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(f"{STATIC_PREFIX}/") or self._is_authorized(HTTPConnection(scope)):
            await self._app(scope, receive, send)
        else:
            await PlainTextResponse(_FORBIDDEN, 403)(scope, receive, send)


@contextmanager
def open_in_browser(url: str) -> Iterator[None]:
    """Open `url` through a private redirect file, since any account can read the browser's command line."""
    with tempfile.TemporaryDirectory(prefix="widemargin-", ignore_cleanup_errors=True) as directory:  # Mode 0o700.
        path = Path(directory, "explorer.html")
        path.touch(0o600)
        escaped_url = html.escape(url)
        path.write_text(
            f'<!DOCTYPE html><meta http-equiv="refresh" content="0; url={escaped_url}">'
            f'<title>widemargin explorer</title><a href="{escaped_url}">Open the explorer</a>',
            encoding="utf-8",
        )
        threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
        yield
