"""Runs the application under uvicorn, in one process."""

import logging
import os
import socket
import sys
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import ValidationError

from unsmear.protocol.invalid import describe_invalid
from unsmear.protocol.messages import MAX_FRAME_BYTES
from unsmear_service.app import create_app
from unsmear_service.connections import HttpProtocol, SocketProtocol
from unsmear_service.database import UnusableDatabase
from unsmear_service.settings import Settings, is_loopback

log = logging.getLogger("unsmear")

SWITCH_SECONDS = 0.0005  # the default lets a worker thread keep the event loop waiting for 5 ms at a time
PING_SECONDS = 1.5  # clients and docker/nginx.conf take 5 s of silence for a frozen server
STALLED_PEER_SECONDS = 60
SHUTDOWN_SECONDS = 3  # for peers to take their close frames; checkpoints are stored after that
MAX_HEAD_BYTES = 160 * 1024  # of a request; the longest name and labels take 126 KB in a query
SPARE_HTTP_CONNECTIONS = 1024


class CannotStart(Exception):
    """The message says what to change."""


def listen(host: str, port: int) -> socket.socket:
    """Port 0 picks a free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise CannotStart(f"cannot listen on {host} port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":  # frees the socket of a peer that has vanished or never reads
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * STALLED_PEER_SECONDS)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(host: str, port: int) -> None:
    """Serves until a signal, with the settings in the environment."""
    try:
        settings = Settings()
    except ValidationError as error:
        raise CannotStart(f"a setting is not valid: {describe_invalid(error.errors(include_input=False))}") from None
    except OSError as error:
        raise CannotStart(f"cannot make the data folder, so set UNSMEAR_DATABASE_URL: {error}") from None
    if not settings.keys and not is_loopback(host):
        raise CannotStart(
            f"listening on {host!r} would let anyone on the network use and delete sessions. Set a key first: "
            "export UNSMEAR_API_KEY=$(python -c 'import secrets; print(secrets.token_urlsafe())')"
        )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(settings.log_level.upper())
    try:
        app = create_app(settings)
    except UnusableDatabase as error:
        raise CannotStart(str(error)) from None
    listener = listen(host, port)
    print(f"unsmear is listening on {url_of(listener)}", flush=True)
    try:
        run(app, listener, limit_concurrency=settings.max_connections + SPARE_HTTP_CONNECTIONS)
    finally:
        if app.state.abandoned_work:  # Python would wait for its thread, and all that can be stored has been
            os._exit(0)


def run(app: FastAPI, listener: socket.socket, **options: Any) -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    config = uvicorn.Config(
        app,
        http=HttpProtocol,
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
        ws=SocketProtocol,
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,  # 80 times slower, to save 6%
        ws_ping_interval=PING_SECONDS,
        ws_ping_timeout=None,  # a busy client's pong waits behind its frames
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_keep_alive=30,  # longer than a client's, or it may reuse a connection just as it closes
        lifespan="on",
        log_config=None,
        log_level="warning",  # its own lines quote URLs, where a user may have put a key by mistake
        access_log=False,
        server_header=False,
        **options,
    )
    uvicorn.Server(config).run([listener])
