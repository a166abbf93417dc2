"""Serves the HTTP port from a thread of the node."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI, Response

from ecorad_node import __version__
from ecorad_node.settings import Settings
from ecorad_node.store.folder import Folder


@contextmanager
def serve_http(
    folder: Folder,
    settings: Settings,
    keep: Callable[..., Any],
    healthy: Callable[[], bool],
    ready: Callable[[], list[str]],
) -> Iterator[None]:
    app = FastAPI(openapi_url=None)

    @app.get("/health")
    def health(response: Response) -> dict[str, str]:
        ok = healthy()
        response.status_code = 200 if ok else 503
        return {"status": "ok" if ok else "failing", "version": __version__}

    @app.get("/ready")
    def readiness(response: Response) -> dict[str, Any]:
        unready = ready()
        response.status_code = 503 if unready else 200
        return {"ready": not unready, "waiting_for": unready}

    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
    # Bound here, so that a port in use is this thread's error.
    with socket.create_server(("127.0.0.1", settings.console_port)) as listening:
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()
