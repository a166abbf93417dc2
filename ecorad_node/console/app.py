"""Puts the console's routes together, behind its gate."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ecorad_node.console import (
    administration,
    calculator,
    case,
    decisions,
    destinations,
    downloads,
    login,
    model,
    review,
    stage,
    table,
    uploads,
    worklist,
)
from ecorad_node.console.gate import Gate
from ecorad_node.console.visit import Console, fault
from ecorad_node.errors import NodeError
from ecorad_node.settings import Settings
from ecorad_node.store.folder import Folder
from ecorad_node.web.stow import Keep
from nomogram import NomogramError

ROUTERS = (
    login.router,
    worklist.router,
    case.router,
    stage.router,
    decisions.router,
    review.router,
    downloads.router,
    uploads.router,
    table.router,
    calculator.router,
    model.router,
    destinations.router,
    administration.router,
)


def build_console(folder: Folder, settings: Settings, keep: Keep) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)  # such a redirect would quote the Host
    # After the handler for Exception, the guard still sees the error and logs its place.
    for kind in (HTTPException, RequestValidationError, NodeError, NomogramError, Exception):
        app.add_exception_handler(kind, fault)
    app.add_middleware(Gate, console=Console(folder, settings, keep))
    for router in ROUTERS:
        app.include_router(router)
    return app
