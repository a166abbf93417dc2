"""Serves the HTTP port from a thread of the node."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from ecorad_node.settings import Settings
from ecorad_node.store.folder import Folder
from ecorad_node.web.app import build_app
from ecorad_node.web.stow import Keep


@contextmanager
def serve_http(
    folder: Folder,
    settings: Settings,
    keep: Keep,
    healthy: Callable[[], bool],
    ready: Callable[[], list[str]],
) -> Iterator[None]:
    """`ready` returns the names of whatever is not."""
    config = uvicorn.Config(
        build_app(folder, settings, keep, healthy, ready),
        access_log=False,  # addresses hold patient ids
        log_config=None,
        log_level="error",
        http="h11",
        ws="none",
        lifespan="off",
        proxy_headers=False,  # or a local caller could choose the address that rules and limits see
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    config.load()
    if settings.console_tls:
        config.ssl = settings.tls.credentials.server_context(client_certificates=False)
    # These quote the bytes that they dislike, and the addresses that they call.
    for library in ("python_multipart", "httpx"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    server, host = uvicorn.Server(config), settings.console_host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # Bound here, so that a port in use is this thread's error.
    with socket.create_server((host, settings.console_port), family=family) as listening:
        listening.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )  # or each answer waits 40 ms
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()
