"""Endpoints for whatever supervises the service."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from unsmear.protocol.messages import Fault
from unsmear_service.dependencies import AllSessions

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: str


@router.get("/healthz")
async def alive() -> Health:
    """The process answers."""
    return Health(status="alive")


@router.get("/readyz", responses={503: {"model": Fault, "description": "Not ready, and why"}})
async def ready(sessions: AllSessions) -> Health:
    """The kernels are compiled, and the store answers and takes checkpoints."""
    await sessions.check_ready()
    return Health(status="ready")


@router.get("/metrics", response_class=PlainTextResponse, responses={401: {"model": Fault}})
async def metrics(sessions: AllSessions) -> Response:
    """This replica's Prometheus metrics. Needs the API key, if there is one."""
    return Response(generate_latest(sessions.metrics.registry), media_type=CONTENT_TYPE_LATEST)
