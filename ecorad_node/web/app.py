"""Puts the routes together, behind the guard."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from ecorad_node import __version__
from ecorad_node.console.app import build_console
from ecorad_node.settings import Settings
from ecorad_node.store.folder import Folder
from ecorad_node.web.cases import case_routes, operation_routes
from ecorad_node.web.fhir import fhir_routes
from ecorad_node.web.guard import CONSOLE, Guard, Monitor
from ecorad_node.web.metrics import exposition
from ecorad_node.web.problems import PROBLEMS, problem
from ecorad_node.web.records import record_routes
from ecorad_node.web.stow import Keep, stow_routes

API = "/api/v1"


def build_app(
    folder: Folder,
    settings: Settings,
    keep: Keep,
    healthy: Callable[[], bool],
    ready: Callable[[], list[str]],
) -> FastAPI:
    app = FastAPI(
        title="EcoRad Node",
        version=__version__,
        description="For research use only. Not a medical device.",
        openapi_url=f"{API}/openapi.json",
        docs_url=None,  # these two pages load scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: problem, RequestValidationError: problem},  # type: ignore[dict-item]
    )
    app.state.folder = folder
    app.add_middleware(Guard, folder=folder, requests_per_minute=settings.requests_per_minute)
    app.include_router(_status_routes(folder, settings, healthy, ready))
    for routes in (record_routes, case_routes, operation_routes):
        app.include_router(routes(folder), prefix=API, responses=PROBLEMS)
    app.include_router(stow_routes(folder, settings, keep), responses=PROBLEMS)
    # FHIR describes itself, at /fhir/metadata.
    app.include_router(fhir_routes(folder, settings), include_in_schema=False)
    app.mount(CONSOLE, build_console(folder, settings, keep))
    for path in ("/", CONSOLE):
        app.add_route(path, lambda _: RedirectResponse(f"{CONSOLE}/", 303), include_in_schema=False)
    return app


def _status_routes(
    folder: Folder, settings: Settings, healthy: Callable[[], bool], ready: Callable[[], list[str]]
) -> APIRouter:
    router = APIRouter(tags=["Status"])
    failing: dict[int | str, Any] = {503: {"description": "It is not"}}
    text: dict[int | str, Any] = {200: {"content": {"text/plain": {}}}}

    @router.get("/health", responses=failing)
    async def health(response: Response) -> dict[str, str]:
        """Whether the background tasks are working."""
        ok = healthy()
        response.status_code = 200 if ok else 503
        return {"status": "ok" if ok else "failing", "version": __version__}

    @router.get("/ready", responses=failing)
    def readiness(response: Response) -> dict[str, Any]:
        """Whether the node can take images now."""
        causes = ready()
        response.status_code = 503 if causes else 200
        return {"ready": not causes, "not_ready": causes}

    @router.get("/metrics", response_class=Response, responses=text | PROBLEMS)
    def metrics(_: Monitor) -> Response:
        return Response(exposition(folder, settings), media_type=CONTENT_TYPE_LATEST)

    return router
