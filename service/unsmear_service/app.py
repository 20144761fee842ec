"""The FastAPI application: its routers, its guard, its error bodies and its lifetime."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from unsmear import InputError, SnapshotError
from unsmear.protocol.invalid import describe_invalid
from unsmear_service import health, page, rest, streaming
from unsmear_service.guard import Guard
from unsmear_service.live import Resources
from unsmear_service.metrics import Metrics
from unsmear_service.refusals import Refusal, fault_response
from unsmear_service.sessions import Sessions
from unsmear_service.settings import Settings
from unsmear_service.store import Store
from unsmear_service.workers import Workers

log = logging.getLogger("unsmear")


def create_app(settings: Settings) -> FastAPI:
    """Raises UnusableDatabase if the store cannot be opened."""
    store = Store(settings.database_url.get_secret_value())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Sessions]]:
        sessions = Sessions(settings, Resources(store, Workers(), Metrics()))
        chores = (_announce_warm(sessions.workers), sessions.keep_saving(), sessions.keep_watching())
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(chore) for chore in chores]
            yield {"sessions": sessions}
            for task in tasks:
                task.cancel()
        await sessions.save_all()
        app.state.abandoned_work = not sessions.workers.close()
        store.close()
        log.info("stopped")

    # The stock /docs would run a script from elsewhere, in the origin where the page keeps the API key.
    app = FastAPIOffline(
        static_url="/static/docs",
        title="unsmear",
        summary="A streaming channel equalizer: samples in, decisions and posteriors out.",
        version=version("unsmear"),
        lifespan=lifespan,
        redoc_url=None,
        max_body_size=rest.MAX_SNAPSHOT_BYTES,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.abandoned_work = False
    for router in (rest.router, streaming.router, health.router, page.router):
        app.include_router(router)
    for kind in (Refusal, InputError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(CORSMiddleware, allow_origins=settings.allowed_origins, allow_methods=["*"], allow_headers=["*"])
    return app


async def _announce_warm(workers: Workers) -> None:
    if not (await asyncio.wait([workers.warm], timeout=3))[0]:
        log.info("loading the kernels; the first start after an install compiles them")
    try:
        await asyncio.shield(workers.warm)
    except Exception:
        log.exception("the kernels did not compile, so this server will never be ready")
        return
    # Numba leaves some hundred thousand objects; a full collection would walk them while every stream waits.
    gc.collect()
    gc.freeze()
    log.info("ready")


async def _explain(_: Request, error: Exception) -> Response:
    match error:
        case Refusal():
            return error.response()
        case RequestValidationError(body=bytes()):
            return fault_response(422, "bad_input", "send the body as JSON, with `Content-Type: application/json`")
        case RequestValidationError():
            return fault_response(422, "bad_input", describe_invalid(error.errors()))
        case InputError():
            return fault_response(422, "bad_snapshot" if isinstance(error, SnapshotError) else "bad_input", str(error))
        case HTTPException():
            return fault_response(
                error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail, error.headers
            )
        case _:
            return Refusal("the request ended before its body did").response()
