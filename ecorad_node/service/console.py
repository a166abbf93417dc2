"""The console port. It serves `/health`, which says nothing about any patient."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI, Response

from ecorad_node import __version__

HOST = "127.0.0.1"


@contextmanager
def console(port: int, healthy: Callable[[], bool]) -> Iterator[None]:
    app = FastAPI(openapi_url=None)

    @app.get("/health")
    def health(response: Response) -> dict[str, str]:
        ok = healthy()
        response.status_code = 200 if ok else 503
        return {"status": "ok" if ok else "failing", "version": __version__}

    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
    # Bound here, so that a port in use is this thread's error.
    with socket.create_server((HOST, port)) as listening:
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()
